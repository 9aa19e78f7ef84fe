{{- if and .Values.admissionPolicy.enabled (not .Values.observe) }}
{{- $templates := list "spec.template" }}
{{- range .Values.kinds }}
{{- $templates = append $templates (.template | default "spec.template") }}
{{- end -}}
# RBAC cannot grant less than a patch of the whole workload. This narrows it to restamp's annotations.
{{ include "restamp.policy" (list . "-workloads") }}
    resourceRules:
      {{- range include "restamp.workloads" . | fromYamlArray }}
      {{ include "restamp.rule" (list .group .version .plural "UPDATE") }}
      {{- end }}
  variables:
    # For the new object and the old: each map on the way to an annotation, by its path.
    - name: levels
      expression: |-
        [dyn(object), dyn(oldObject)].map(o,
          {{- range .Values.kinds }}
          request.resource.group == '{{ .group }}' && request.resource.resource == '{{ .plural }}' ?
          {{- include "restamp.levels" (printf "%s.metadata.annotations" (.template | default "spec.template")) | nindent 10 }} :
          {{- end }}
          {{- include "restamp.levels" "spec.template.metadata.annotations" | nindent 10 }})
    # After restamp's own come the fields that the API server, or Knative, changes along with them.
    - name: allowed
      expression: |-
        [
          {{- range uniq $templates }}
          '{{ . }}.metadata.annotations.restamp.dev/checksum',
          '{{ . }}.metadata.annotations.restamp.dev/pins',
          {{- end }}
          'spec.template.metadata.creationTimestamp',
          'metadata.annotations.restamp.dev/state',
          'metadata.annotations.restamp.dev/status',
          'metadata.generation',
          'metadata.managedFields',
          'metadata.annotations.deprecated.daemonset.template.generation',
          'metadata.annotations.serving.knative.dev/lastModifier',
          {{- range .Values.admissionPolicy.extraAnnotations }}
          'metadata.annotations.{{ . }}',
          {{- $annotation := . }}
          {{- range uniq $templates }}
          '{{ . }}.metadata.annotations.{{ $annotation }}',
          {{- end }}
          {{- end }}
        ]
    {{- include "restamp.forbidden" . | nindent 4 }}
  validations:
    - expression: variables.forbidden == []
      reason: Forbidden
      messageExpression: |-
        'restamp may change only its own annotations, but this write (or a mutating webhook) changes ' + variables.forbidden[0][0][0]
{{- end }}
