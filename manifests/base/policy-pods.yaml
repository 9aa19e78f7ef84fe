# A patch of a pod could swap its image or its labels, and an ephemeral container could be privileged.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: restamp-pods
spec:
  policyName: restamp-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: restamp-pods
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
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/ephemeralcontainers], operations: [UPDATE], scope: "*"}
  variables:
    - name: levels
      expression: |-
        [dyn(object), dyn(oldObject)].map(o,
          {
            '': o,
            'metadata.': dyn(o[?'metadata'].orValue(null)),
            'metadata.annotations.': dyn(o[?'metadata'][?'annotations'].orValue(null)),
            'metadata.labels.': dyn(o[?'metadata'][?'labels'].orValue(null)),
            'spec.': dyn(o[?'spec'].orValue(null)),
          })
    - name: allowed
      expression: |-
        [
          'metadata.labels.pod-template-hash',
          'metadata.labels.restamp.dev/aside',
          'metadata.annotations.restamp.dev/aside',
          'metadata.annotations.controller.kubernetes.io/pod-deletion-cost',
          'metadata.ownerReferences',
          'metadata.generation',
          'metadata.resourceVersion',
          'metadata.uid',
          'metadata.managedFields',
        ]
    # The paths that differ between new and old, other than the allowed ones and the levels themselves.
    - name: forbidden
      expression: |-
        variables.levels.map(side, side.map(at, side[at] == null ? [] : side[at].filter(field,
          !(at + field + '.' in side) && !(at + field in variables.allowed) &&
          variables.levels[0][at][?field] != variables.levels[1][at][?field]
        ).map(field, at + field)).filter(paths, paths != [])).filter(found, found != [])
    - name: isGuarded
      expression: "false"
    # For the new pod and the old.
    - name: aside
      expression: "[object, oldObject].map(o, o.metadata.?labels[?'restamp.dev/aside'])"
    - name: hash
      expression: "[object, oldObject].map(o, o.metadata.?labels[?'pod-template-hash'])"
    - name: owners
      expression: "[object, oldObject].map(o, o.metadata.?ownerReferences.orValue([]))"
    - name: cost
      expression: "[object, oldObject].map(o, o.metadata.?annotations[?'controller.kubernetes.io/pod-deletion-cost'])"
  validations:
    # A later webhook may add metadata. A change of the spec would restart a container.
    - expression: |-
        variables.forbidden.all(found, found.all(paths, paths.all(path, variables.isGuarded && path.startsWith('metadata.'))))
      reason: Forbidden
      messageExpression: |-
        'restamp may change only its own annotations, but this write (or a mutating webhook) changes ' + variables.forbidden[0][0][0]
    # A pod that is aside can be given back after its namespace has lost the label.
    - expression: |-
        variables.aside[1].hasValue() && !variables.aside[0].hasValue() || variables.isGuarded ||
        namespaceObject.metadata.?labels[?'restamp.dev/enabled'].orValue('false') != 'false'
      reason: Forbidden
      message: restamp may change pods only in enabled namespaces
    - expression: |-
        variables.aside[0] == variables.aside[1] ?
        variables.hash[0] == variables.hash[1] && variables.owners[0] == variables.owners[1] :
        variables.aside[0] == variables.hash[1] && variables.hash[0] == variables.aside[1] &&
        variables.aside[0].hasValue() != variables.aside[1].hasValue() &&
        variables.owners[0].filter(owner, !owner.?controller.orValue(false)) ==
        variables.owners[1].filter(owner, !owner.?controller.orValue(false)) &&
        variables.owners[0].all(owner, !owner.?controller.orValue(false) ||
          owner.apiVersion == 'apps/v1' && owner.kind == (variables.aside[0].hasValue() ? 'Deployment' : 'ReplicaSet'))
      reason: Forbidden
      message: restamp may only move a pod from its ReplicaSet to its Deployment, and back
    - expression: variables.cost[0] == variables.cost[1] || variables.cost[0] == optional.of('-2147483648')
      reason: Forbidden
      message: restamp may give a pod only the lowest deletion cost
