# Confines the pinning grant to restamp's own immutable copies.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: restamp-pin
  labels:
    app.kubernetes.io/instance: restamp
    app.kubernetes.io/name: restamp
spec:
  policyName: restamp-pin
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: restamp-pin
  labels:
    app.kubernetes.io/instance: restamp
    app.kubernetes.io/name: restamp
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
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, DELETE], scope: "*"}
  variables:
    - name: it
      expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"
    # A label or an annotation can make another controller act on it.
    - name: isInert
      expression: |-
        [variables.it.metadata.?labels.orValue({}), variables.it.metadata.?annotations.orValue({})].all(map, map.all(key,
          key in ["restamp.dev/copy","restamp.dev/copy-of","restamp.dev/copy-keys","velero.io/exclude-from-backup"])) &&
        !has(variables.it.metadata.ownerReferences) && !has(variables.it.metadata.finalizers)
    # A guard has judged this write as it was sent, so any other change is a later webhook's.
    - name: isGuarded
      expression: |-
        dyn(request.options)[?'fieldManager'].orValue('') == 'restamp' &&
        'restamp.dev/enabled' in namespaceObject.metadata.labels
    - name: isOwnSecret
      expression: |-
        request.operation == 'CREATE' && request.resource.resource == 'secrets' &&
        request.namespace == 'restamp-system' && variables.it.metadata.name in ['restamp-tls', 'restamp-key']
    - name: isCopy
      expression: |-
        variables.it.?immutable.orValue(false) &&
        'restamp.dev/copy' in variables.it.metadata.?labels.orValue({}) &&
        'restamp.dev/copy-of' in variables.it.metadata.?annotations.orValue({}) &&
        variables.it.metadata.name.matches('-[0-9a-f]{10}$')
  validations:
    # A Secret of the token type would be filled in with an account's credentials.
    - expression: |-
        variables.isOwnSecret ||
        variables.isCopy && (request.operation == 'DELETE' ||
          (variables.isGuarded || variables.isInert) && variables.it.?type.orValue('') != 'kubernetes.io/service-account-token')
      reason: Forbidden
      message: restamp may create and delete only its own immutable copies
---
# Judges restamp's write before other webhooks add to it. The API server calls webhooks in order of name.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 0--restamp-pin
  labels:
    app.kubernetes.io/instance: restamp
    app.kubernetes.io/name: restamp
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pin.guard.restamp.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # There is no such Service, so a write that matches is refused.
    failurePolicy: Fail
    timeoutSeconds: 1
    clientConfig:
      service: {name: restamp-may-not-make-this-write, namespace: restamp-system}
    namespaceSelector:
      matchExpressions:
        - {key: restamp.dev/enabled, operator: Exists}
    objectSelector:
      matchExpressions:
        - {key: restamp.dev/copy, operator: Exists}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE], scope: "*"}
    matchConditions:
      # One condition, so that nothing past the first line is evaluated for anyone else's write.
      - name: not-allowed
        expression: |-
          request.userInfo.username == 'system:serviceaccount:restamp-system:restamp' &&
          dyn(request.options)[?'fieldManager'].orValue('') == 'restamp' && !
          [request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)].all(it,
          [[it.metadata.?labels.orValue({}), it.metadata.?annotations.orValue({})].all(map, map.all(key,
            key in ["restamp.dev/copy","restamp.dev/copy-of","restamp.dev/copy-keys","velero.io/exclude-from-backup"])) &&
          !has(it.metadata.ownerReferences) && !has(it.metadata.finalizers)].all(isInert,
          isInert))
