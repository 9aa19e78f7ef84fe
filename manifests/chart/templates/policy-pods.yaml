{{- if and .Values.admissionPolicy.enabled .Values.reload.namespaces (not .Values.observe) -}}
# A patch of a pod could swap its image, and an ephemeral container could be privileged.
{{ include "restamp.policy" (list . "-pods") }}
    resourceRules:
      {{ include "restamp.rule" (list "" "v1" "pods, pods/ephemeralcontainers" "UPDATE") }}
  variables:
    - name: levels
      expression: |-
        [dyn(object), dyn(oldObject)].map(o,
          {{- include "restamp.levels" "spec" | nindent 10 }})
    - name: allowed
      expression: |-
        [
          'metadata.annotations.restamp.dev/progress',
          'spec.ephemeralContainers',
          'metadata.generation',
          'metadata.managedFields',
          {{- range .Values.admissionPolicy.extraAnnotations }}
          'metadata.annotations.{{ . }}',
          {{- end }}
        ]
    {{- include "restamp.forbidden" . | nindent 4 }}
    - name: added
      expression: |-
        dyn(object).spec.?ephemeralContainers.orValue([]).filter(container,
          !dyn(oldObject).spec.?ephemeralContainers.orValue([]).exists(old, old.name == container.name))
  validations:
    - expression: variables.forbidden == []
      reason: Forbidden
      messageExpression: |-
        'restamp may change only its own annotations, but this write (or a mutating webhook) changes ' + variables.forbidden[0][0][0]
    - expression: |-
        variables.added.all(container,
          container.image == '{{ include "restamp.image" . }}' &&
          !container.?securityContext.?privileged.orValue(false) &&
          container.?securityContext.?capabilities.?add.orValue([]) == [])
      reason: Forbidden
      message: restamp may add only an unprivileged container of its own image
{{- end }}
