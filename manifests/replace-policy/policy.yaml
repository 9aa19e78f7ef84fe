# Carries restamp's annotations across a full replace, as the webhook does when a replica answers.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: restamp-replace
  labels:
    app.kubernetes.io/instance: restamp
    app.kubernetes.io/name: restamp
spec:
  policyName: restamp-replace
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: restamp-replace
  labels:
    app.kubernetes.io/instance: restamp
    app.kubernetes.io/name: restamp
spec:
  failurePolicy: Ignore
  # The webhook comes later, and has the last word.
  reinvocationPolicy: Never
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps.openshift.io], apiVersions: [v1], resources: [deploymentconfigs], operations: [UPDATE], scope: "*"}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps.kruise.io], apiVersions: [v1alpha1, v1beta1], resources: [clonesets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], resources: [services], operations: [UPDATE], scope: "*"}
  matchConditions:
    # A rollback keeps a stamp or a ledger, and so does a patch of one annotation.
    - name: drops-stamp-and-ledger
      expression: |-
        dyn(oldObject).metadata[?'annotations'][?'restamp.dev/state'].hasValue() &&
        !dyn(object).metadata[?'annotations'][?'restamp.dev/state'].hasValue() &&
        !dyn(object)[?'spec'][?'template'][?'metadata'][?'annotations'][?'restamp.dev/checksum'].hasValue()
    - name: has-a-template
      expression: |-
        dyn(object)[?'spec'][?'template'].hasValue() && !dyn(object)[?'spec'][?'workloadRef'].hasValue()
    # restamp is the controller and `restamp uninstall`. Terraform fails if it reads back more than it wrote.
    - name: not-on-purpose
      expression: |-
        !(dyn(request.options)[?'fieldManager'].orValue('') in ['restamp', 'Terraform'])
    # `rollout undo` to a ReplicaSet from before restamp sends neither, but keeps the present revision
    # number. A manifest that was exported before the stamp has an earlier one.
    - name: not-an-undo
      expression: |-
        !(dyn(request.options)[?'fieldManager'].orValue('') in ['', 'kubectl-rollout'] &&
          dyn(object).metadata[?'annotations'][?'deployment.kubernetes.io/revision'].orValue('none') ==
          dyn(oldObject).metadata[?'annotations'][?'deployment.kubernetes.io/revision'].orValue(''))
  variables:
    - name: stamp
      expression: |-
        dyn(oldObject)[?'spec'][?'template'][?'metadata'][?'annotations'][?'restamp.dev/checksum'].orValue('')
    - name: pins
      expression: |-
        dyn(oldObject)[?'spec'][?'template'][?'metadata'][?'annotations'][?'restamp.dev/pins'].orValue('')
    - name: records
      expression: |-
        ['restamp.dev/state', 'restamp.dev/status'].filter(key, key in dyn(oldObject).metadata.annotations)
    # The bytes of annotations that were sent, on the workload and on its template. Each may have 256 KiB.
    - name: used
      expression: |-
        [dyn(object)[?'metadata'], dyn(object)[?'spec'][?'template'][?'metadata']].map(metadata,
          metadata[?'annotations'].orValue({})).map(all,
          all.map(key, size(bytes(string(key))) + size(bytes(string(all[key])))).sum())
    - name: stampFits
      expression: |-
        variables.used[1] + size('restamp.dev/checksum') + size(bytes(string(variables.stamp))) +
        (variables.pins == '' ? 0 : size('restamp.dev/pins') + size(bytes(string(variables.pins)))) <= 262144
    - name: recordsFit
      expression: |-
        variables.used[0] + 512 + variables.records.map(key,
          size(key) + size(bytes(string(dyn(oldObject).metadata.annotations[key])))).sum() <= 262144
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (variables.stamp == '' || !variables.stampFits ? [] :
            !dyn(object)[?'spec'][?'template'][?'metadata'].hasValue() ?
              [JSONPatch{op: 'add', path: '/spec/template/metadata', value: {'annotations': {'restamp.dev/checksum': variables.stamp} } }] :
            !dyn(object)[?'spec'][?'template'][?'metadata'][?'annotations'].hasValue() ?
              [JSONPatch{op: 'add', path: '/spec/template/metadata/annotations', value: {'restamp.dev/checksum': variables.stamp} }] :
              [JSONPatch{op: 'add', path: '/spec/template/metadata/annotations/restamp.dev~1checksum', value: variables.stamp}]
          ) + (variables.stamp == '' || variables.pins == '' || !variables.stampFits ? [] :
            [JSONPatch{op: 'add', path: '/spec/template/metadata/annotations/restamp.dev~1pins', value: variables.pins}]
          ) + (!variables.stampFits || !variables.recordsFit ? [] :
            (dyn(object).metadata[?'annotations'].hasValue() ? [] :
              [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'restamp.dev/state': ''} }]) +
            variables.records.map(key, JSONPatch{
              op: 'add',
              path: '/metadata/annotations/' + jsonpatch.escapeKey(key),
              value: dyn(oldObject).metadata.annotations[key],
            })
          )
    # Takes them out again if the object would be too large for etcd: 1.5 MiB, less 5 KiB for its key and status.
    # The text of an object is no smaller than its JSON. If it cannot be made, the first mutation stands.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          size(bytes('%s'.format([dyn(object)]))) -
          size('%s'.format([dyn(object).metadata[?'managedFields'].orValue([])])) <= 1567744 ? [] :
            ['checksum', 'pins'].filter(key, dyn(object)[?'spec'][?'template'][?'metadata'][?'annotations'][?'restamp.dev/' + key].hasValue())
              .map(key, JSONPatch{op: 'remove', path: '/spec/template/metadata/annotations/restamp.dev~1' + key}) +
            ['state', 'status'].filter(key, dyn(object).metadata[?'annotations'][?'restamp.dev/' + key].hasValue())
              .map(key, JSONPatch{op: 'remove', path: '/metadata/annotations/restamp.dev~1' + key})
