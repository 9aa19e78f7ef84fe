{{/* The path of each kind's pod template, as a JSON list. */}}
{{- define "restamp.templates" -}}
{{- $templates := list "spec.template" }}
{{- range .Values.kinds }}
{{- $templates = append $templates (.template | default "spec.template") }}
{{- end -}}
{{ uniq $templates | toJson }}
{{- end }}

{{- define "restamp.workloadsVariables" -}}
{{- $templates := include "restamp.templates" . | fromJsonArray -}}
# For the new object and the old: each map on the way to an annotation, by its path.
- name: levels
  expression: |-
    [dyn(object), dyn(oldObject)].map(o,
      {{- range .Values.kinds }}
      request.resource.group == '{{ .group }}' && request.resource.resource == '{{ .plural }}' ?
      {{- include "restamp.levels" (printf "%s.metadata.annotations" (.template | default "spec.template")) | nindent 6 }} :
      {{- end }}
      {{- include "restamp.levels" "spec.template.metadata.annotations" | nindent 6 }})
# After restamp's own come the fields that the API server, or Knative, changes or checks itself.
- name: allowed
  expression: |-
    [
      {{- range $templates }}
      '{{ . }}.metadata.annotations.restamp.dev/checksum',
      '{{ . }}.metadata.annotations.restamp.dev/pins',
      {{- end }}
      'spec.template.metadata.creationTimestamp',
      'metadata.annotations.restamp.dev/state',
      'metadata.annotations.restamp.dev/status',
      'metadata.generation',
      'metadata.resourceVersion',
      'metadata.managedFields',
      'metadata.annotations.deprecated.daemonset.template.generation',
      'metadata.annotations.serving.knative.dev/lastModifier',
      {{- range .Values.admissionPolicy.extraAnnotations }}
      'metadata.annotations.{{ . }}',
      {{- $annotation := . }}
      {{- range $templates }}
      '{{ . }}.metadata.annotations.{{ $annotation }}',
      {{- end }}
      {{- end }}
    ]
{{- include "restamp.forbidden" . | nindent 0 }}
{{- end }}

{{- if and .Values.admissionPolicy.enabled (not .Values.observe) -}}
# RBAC cannot grant less than a patch of the whole workload. This narrows it to restamp's annotations.
{{ include "restamp.policy" (list . "-workloads") }}
    resourceRules:
      {{- range include "restamp.workloads" . | fromYamlArray }}
      {{ include "restamp.rule" (list .group .version .plural "UPDATE") }}
      {{- end }}
  variables:
    {{- include "restamp.workloadsVariables" . | nindent 4 }}
    {{- include "restamp.isGuarded" (list .) | nindent 4 }}
    # A later webhook may add anything, but may not make a rollout of a write that keeps the stamp.
    - name: keptTemplates
      expression: |-
        {{ include "restamp.templates" . }}.filter(template,
          variables.levels[0][?template + '.metadata.annotations.'][?'restamp.dev/checksum'] ==
          variables.levels[1][?template + '.metadata.annotations.'][?'restamp.dev/checksum'])
    - name: denied
      expression: |-
        variables.forbidden.map(found, found.map(paths, paths.filter(path,
          !variables.isGuarded || variables.keptTemplates.exists(template, path.startsWith(template + '.'))
        )).filter(paths, paths != [])).filter(found, found != [])
  validations:
    - expression: variables.denied == []
      reason: Forbidden
      messageExpression: |-
        'restamp may change only its own annotations, but this write (or a mutating webhook) changes ' + variables.denied[0][0][0]
{{- end }}
