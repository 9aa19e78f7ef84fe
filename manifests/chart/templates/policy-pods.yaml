{{- define "restamp.podsVariables" -}}
- name: levels
  expression: |-
    [dyn(object), dyn(oldObject)].map(o,
      {{- include "restamp.levels" "metadata.labels,spec" | nindent 6 }})
- name: allowed
  expression: |-
    [
      {{- if .Values.reload.namespaces }}
      'metadata.annotations.restamp.dev/progress',
      'spec.ephemeralContainers',
      {{- end }}
      'metadata.labels.pod-template-hash',
      'metadata.labels.restamp.dev/aside',
      'metadata.annotations.restamp.dev/aside',
      'metadata.annotations.controller.kubernetes.io/pod-deletion-cost',
      'metadata.ownerReferences',
      'metadata.generation',
      'metadata.resourceVersion',
      'metadata.uid',
      'metadata.managedFields',
      {{- range .Values.admissionPolicy.extraAnnotations }}
      'metadata.annotations.{{ . }}',
      {{- end }}
    ]
{{- include "restamp.forbidden" . | nindent 0 }}
{{- if .Values.reload.namespaces }}
- name: added
  expression: |-
    dyn(object).spec.?ephemeralContainers.orValue([]).filter(container,
      !dyn(oldObject).spec.?ephemeralContainers.orValue([]).exists(old, old.name == container.name))
- name: addsOwnImage
  expression: variables.added.all(container, container.image == '{{ include "restamp.image" . }}')
{{- end }}
{{- end }}

{{- if and .Values.admissionPolicy.enabled (or .Values.reload.namespaces (include "restamp.hasFirstPods" .)) (not .Values.observe) -}}
# A patch of a pod could swap its image or its labels, and an ephemeral container could be privileged.
{{ include "restamp.policy" (list . "-pods") }}
    resourceRules:
      {{ include "restamp.rule" (list "" "v1" "pods, pods/ephemeralcontainers" "UPDATE") }}
  variables:
    {{- include "restamp.podsVariables" . | nindent 4 }}
    {{- if .Values.reload.namespaces }}
    {{- include "restamp.isGuarded" (list . .Values.reload.namespaces) | nindent 4 }}
    {{- else }}
    - name: isGuarded
      expression: "false"
    {{- end }}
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
        {{ include "restamp.isEnabled" . }}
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
    {{- if .Values.reload.namespaces }}
    - expression: |-
        (variables.isGuarded || variables.addsOwnImage) && variables.added.all(container,
          !container.?securityContext.?privileged.orValue(false) &&
          container.?securityContext.?capabilities.?add.orValue([]) == [])
      reason: Forbidden
      message: restamp may add only an unprivileged container of its own image
    {{- end }}
{{- end }}
