# Deleting the ConfigChange definition deletes every installation's records, and `kubectl delete --kustomize`
# does so. This refuses while any installation is registered but the one that applied the definition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: restamp-records
spec:
  policyName: restamp-records
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: restamp-records
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        resourceNames: [configchanges.restamp.dev]
        operations: [DELETE]
        scope: "*"
  validations:
    # Helm never deletes the definition, so where a release owns it, the request is someone else's.
    - expression: |-
        !params.?webhooks.orValue([]).exists(hook, hook.name == 'workloads.restamp.dev') ||
        params.metadata.name == dyn(oldObject).metadata.?labels[?'app.kubernetes.io/instance'].orValue('') &&
        !dyn(oldObject).metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()
      reason: Forbidden
      messageExpression: |-
        'the restamp installation ' + params.metadata.name + ' keeps its records here; leave the definition, or uninstall that one first'
