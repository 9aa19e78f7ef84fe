{{- define "restamp.podsVariables" -}}
- name: levels
  expression: |-
    [dyn(object), dyn(oldObject)].map(o,
      {{- include "restamp.levels" "spec" | nindent 6 }})
- name: allowed
  expression: |-
    [
      'metadata.annotations.restamp.dev/progress',
      'spec.ephemeralContainers',
      'metadata.generation',
      'metadata.resourceVersion',
      'metadata.uid',
      'metadata.managedFields',
      {{- range .Values.admissionPolicy.extraAnnotations }}
      'metadata.annotations.{{ . }}',
      {{- end }}
    ]
{{- include "restamp.forbidden" . | nindent 0 }}
- name: added
  expression: |-
    dyn(object).spec.?ephemeralContainers.orValue([]).filter(container,
      !dyn(oldObject).spec.?ephemeralContainers.orValue([]).exists(old, old.name == container.name))
- name: addsOwnImage
  expression: variables.added.all(container, container.image == '{{ include "restamp.image" . }}')
{{- end }}

{{- if and .Values.admissionPolicy.enabled .Values.reload.namespaces (not .Values.observe) -}}
# A patch of a pod could swap its image, and an ephemeral container could be privileged.
{{ include "restamp.policy" (list . "-pods") }}
    resourceRules:
      {{ include "restamp.rule" (list "" "v1" "pods, pods/ephemeralcontainers" "UPDATE") }}
  variables:
    {{- include "restamp.podsVariables" . | nindent 4 }}
    {{- include "restamp.isGuarded" (list . .Values.reload.namespaces) | nindent 4 }}
  validations:
    # A later webhook may add metadata. A change of the spec would restart a container.
    - expression: |-
        variables.forbidden.all(found, found.all(paths, paths.all(path, variables.isGuarded && path.startsWith('metadata.'))))
      reason: Forbidden
      messageExpression: |-
        'restamp may change only its own annotations, but this write (or a mutating webhook) changes ' + variables.forbidden[0][0][0]
    - expression: |-
        (variables.isGuarded || variables.addsOwnImage) && variables.added.all(container,
          !container.?securityContext.?privileged.orValue(false) &&
          container.?securityContext.?capabilities.?add.orValue([]) == [])
      reason: Forbidden
      message: restamp may add only an unprivileged container of its own image
{{- end }}
