{{/* The parts of an entry in webhook.yaml. A test keeps them equal to src/webhook/registration.rs. */}}

{{- define "restamp.hook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
reinvocationPolicy: IfNeeded
timeoutSeconds: 3
clientConfig:
  service: {name: {{ include "restamp.name" . }}, namespace: {{ quote .Release.Namespace }}, path: /mutate}
{{- end }}

{{/* Takes (list GROUP VERSION RESOURCES). Rules are an atomic list: a default left out would conflict. */}}
{{- define "restamp.rule" -}}
- {apiGroups: [{{ first . | default `""` }}], apiVersions: [{{ index . 1 }}], resources: [{{ last . }}], operations: [CREATE, UPDATE], scope: "*"}
{{- end }}

{{- define "restamp.workloadRules" -}}
rules:
  {{- range $row := include "restamp.workloads" . | fromYamlArray }}
  {{- range .resources }}
  {{ include "restamp.rule" (list $row.group $row.version .) }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* CEL: the key `k` is meant for restamp, however it is misspelt, and is not one of its records. */}}
{{- define "restamp.isSetting" -}}
k.matches('(?i)^restamp[./]') && !k.matches('/(checksum|state|status)$')
{{- end }}

{{- define "restamp.hasSettings" -}}
[object.metadata.?annotations, object.metadata.?labels].exists(m, m.orValue({}).exists(k,
{{ include "restamp.isSetting" . }}))
{{- end }}

{{- define "restamp.adviceRules" -}}
rules:
  {{ include "restamp.rule" (list "" "v1" "configmaps, secrets, pods") }}
  {{ include "restamp.rule" (list "apps" "v1" "replicasets") }}
  {{ include "restamp.rule" (list "batch" "v1" "jobs, cronjobs") }}
# Keeps restamp out of the write path of every pod and source that has nothing to be warned of.
matchConditions:
  - name: has-settings
    expression: >-
      !has(object.spec) ?
      {{- include "restamp.hasSettings" . | nindent 6 }} :
      !has(object.metadata.ownerReferences) &&
      [object.metadata.?annotations, object.?spec.?template.?metadata.?annotations,
      object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations].exists(m, m.orValue({}).exists(k,
      {{ include "restamp.isSetting" . }} ||
      k.contains('reloader.stakater.com/')))
{{- end }}

{{- define "restamp.labelled" -}}
namespaceSelector:
  matchExpressions:
    - {key: restamp.dev/enabled, operator: Exists}
    - {key: restamp.dev/enabled, operator: NotIn, values: ["false"]}
    {{- include "restamp.served" . }}
{{- end }}

{{- define "restamp.unlabelled" -}}
namespaceSelector:
  matchExpressions:
    - {key: restamp.dev/enabled, operator: DoesNotExist}
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote .Release.Namespace }}]}
    {{- include "restamp.served" . }}
{{- end }}

{{- define "restamp.served" -}}
{{- with .Values.namespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ sortAlpha . | toJson }}}
{{- end }}
{{- end }}
