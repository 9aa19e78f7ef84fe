# RBAC cannot limit a create to a name, a delete to broken pods, nor a patch of the webhook configuration to some fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: restamp-own
spec:
  policyName: restamp-own
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: restamp-own
spec:
  failurePolicy: Fail
  matchConditions:
    - name: restamps-account
      expression: request.userInfo.username == 'system:serviceaccount:restamp-system:restamp'
  matchConstraints:
    # This field is atomic, so a server-side apply would conflict over any default left out.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE], scope: "*"}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE], scope: "*"}
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE], scope: "*"}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: "*"}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: "*"}
  variables:
    - name: now
      expression: dyn(object)
    - name: was
      expression: dyn(oldObject)
  validations:
    # A Secret of the token type would be filled in with any account's credentials. Only the pinning
    # grant reaches other namespaces, and it has a policy of its own.
    - expression: |-
        request.resource.resource != 'secrets' || request.namespace != 'restamp-system' ||
        object.metadata.name in ["restamp-tls","restamp-key"] && variables.now.type in ['Opaque', 'kubernetes.io/tls']
      reason: Forbidden
      message: restamp may create only its own key and certificate Secrets
    - expression: request.resource.resource != 'leases' || object.metadata.name in ['restamp', 'status.restamp.dev']
      reason: Forbidden
      message: restamp may create only its own Leases
    - expression: |-
        request.resource.resource != 'pods' ||
        namespaceObject.metadata.?labels[?'restamp.dev/enabled'].orValue('false') != 'false'
      reason: Forbidden
      message: restamp may delete or evict only a pod in an enabled namespace
    - expression: |-
        request.operation != 'DELETE' ||
        variables.was.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && owner.kind != 'Job') &&
        !variables.was.?status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status == 'True')
      reason: Forbidden
      message: restamp may delete only a pod that is not ready, and that a workload will replace
    # The Service and its port stay, so no review can be sent elsewhere. The selector matches nothing.
    - expression: |-
        request.resource.resource != 'mutatingwebhookconfigurations' ||
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
          variables.now.metadata[?field] == variables.was.metadata[?field]) &&
        variables.now.webhooks.map(hook, hook.name) == variables.was.webhooks.map(hook, hook.name) &&
        variables.now.webhooks.all(now, variables.was.webhooks.exists(was,
          [now, was].all(side, side.all(field, field == 'clientConfig' || now[?field] == was[?field] ||
            field == 'objectSelector' && now.name.endsWith('-upgrade.restamp.dev') &&
            now.objectSelector == {'matchExpressions': [
              {'key': 'restamp.dev/upgrade', 'operator': 'Exists'},
              {'key': 'restamp.dev/upgrade', 'operator': 'DoesNotExist'}]})) &&
          now.clientConfig.?url == was.clientConfig.?url &&
          ['name', 'namespace', 'port'].all(field, now.clientConfig.?service[?field] == was.clientConfig.?service[?field]) &&
          (now.clientConfig.?service.?path == was.clientConfig.?service.?path ||
            now.clientConfig.?service.?path.orValue('').matches('^/mutate/[0-9a-fA-F]{32}$'))))
      reason: Forbidden
      message: restamp may change only the caBundle and the secret path of its webhooks, and switch off their upgrade entries
