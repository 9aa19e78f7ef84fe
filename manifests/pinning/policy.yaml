# Confines the pinning grant to restamp's own immutable copies, and to broken pods of pinned StatefulSets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: restamp-pin
  labels:
    app.kubernetes.io/name: restamp
    app.kubernetes.io/instance: restamp
spec:
  policyName: restamp-pin
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: restamp-pin
  labels:
    app.kubernetes.io/name: restamp
    app.kubernetes.io/instance: restamp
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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: "*"}
  variables:
    - name: it
      expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"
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
    # A label or an annotation can make another controller act on it, and a token's type gets it filled in.
    - name: isInert
      expression: |-
        [variables.it.metadata.?labels.orValue({}), variables.it.metadata.?annotations.orValue({})].all(map, map.all(key,
          key in ["restamp.dev/copy","restamp.dev/copy-of","restamp.dev/copy-keys"])) &&
        !has(variables.it.metadata.ownerReferences) && !has(variables.it.metadata.finalizers) &&
        variables.it.?type.orValue('') != 'kubernetes.io/service-account-token'
  validations:
    - expression: |-
        request.resource.resource == 'pods' || variables.isOwnSecret ||
        variables.isCopy && (request.operation == 'DELETE' || variables.isInert)
      reason: Forbidden
      message: restamp may create and delete only its own immutable copies
    - expression: |-
        request.resource.resource != 'pods' ||
        'restamp.dev/pins' in variables.it.metadata.?annotations.orValue({}) &&
        variables.it.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'StatefulSet') &&
        !variables.it.?status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status == 'True')
      reason: Forbidden
      message: restamp may delete only a pinned pod of a StatefulSet that is not ready
