{{- define "restamp.name" -}}
{{ .Values.fullnameOverride | default "restamp" }}
{{- end }}

{{- define "restamp.labels" -}}
app.kubernetes.io/name: restamp
app.kubernetes.io/instance: {{ include "restamp.name" . | quote }}
{{- end }}

{{/*
Takes (list $ SUFFIX NAMESPACE [MORE]). A cluster-scoped object has the namespace "". MORE is a dict
with labels, annotations or both.
*/}}
{{- define "restamp.metadata" -}}
{{- $root := first . -}}
{{- $more := ternary (last .) dict (eq (len .) 4) | default dict -}}
metadata:
  name: {{ include "restamp.name" $root }}{{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- merge (include "restamp.labels" $root | fromYaml) ($more.labels | default dict) ($root.Values.commonLabels | default dict) | toYaml | nindent 4 }}
  {{- with merge dict ($more.annotations | default dict) ($root.Values.commonAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Takes (list DEFAULTS GIVEN), and lays the second over the first. */}}
{{- define "restamp.over" -}}
{{ mustMergeOverwrite (first .) (last . | default dict) | toYaml }}
{{- end }}

{{- define "restamp.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "restamp.keySecret" -}}
{{ .Values.key.secretName | default (printf "%s-key" (include "restamp.name" .)) }}
{{- end }}

{{/* The Secret to mount the certificate from. Empty if restamp makes its own, or serves none. */}}
{{- define "restamp.mountedTLSSecret" -}}
{{- if or .Values.observe (eq .Values.tls.source "self-managed") }}
{{- else if eq .Values.tls.source "own-files" -}}
{{ required "tls.source is own-files: set tls.secretName to a Secret with tls.crt, tls.key and ca.crt" .Values.tls.secretName }}
{{- else -}}
{{ include "restamp.name" . }}-serving
{{- end }}
{{- end }}

{{/* Every kind of workload, as a YAML list. A user's row for a built-in kind takes its place. */}}
{{- define "restamp.workloads" -}}
{{- $rows := concat (.Files.Get "files/kinds.yaml" | fromYamlArray) (.Values.kinds | default list) }}
{{- $order := list }}
{{- $latest := dict }}
{{- range $rows }}
{{- $resource := printf "%s.%s" .plural .group }}
{{- $order = append $order $resource }}
{{- $_ := set $latest $resource . }}
{{- end }}
{{- range uniq $order }}
- {{ get $latest . | toJson }}
{{- end }}
{{- end }}

{{/* Takes (list GROUP VERSION RESOURCES OPERATIONS). Rules are atomic: a default left out would conflict. */}}
{{- define "restamp.rule" -}}
- {apiGroups: [{{ first . | default `""` }}], apiVersions: [{{ index . 1 }}], resources: [{{ index . 2 }}], operations: [{{ last . }}], scope: "*"}
{{- end }}

{{/* Takes a value of `pin`, and gives it back unless it is off. YAML reads an unquoted off as false. */}}
{{- define "restamp.pinLevel" -}}
{{- if has (toString .) (list "configmaps" "all") }}{{ . }}{{ end }}
{{- end }}

{{/* configmaps, all, or nothing. `helm upgrade --reuse-values` from a release without `pin` leaves it unset. */}}
{{- define "restamp.allowedPin" -}}
{{- $allow := include "restamp.pinLevel" (.Values.pin).allow }}
{{- $default := include "restamp.pinLevel" (.Values.pin).default }}
{{- if and $default (ne $allow "all") (ne $allow $default) }}
{{- fail (printf "pin.default is %s, which needs a grant: set pin.allow to %s too" $default $default) }}
{{- end }}
{{- if not .Values.observe }}{{ $allow }}{{ end }}
{{- end }}

{{/* The copies that restamp may delete. That right outlasts a narrower grant, or the copies made under it would stay. */}}
{{- define "restamp.sweptPin" -}}
{{- $level := include "restamp.allowedPin" . }}
{{- $namespace := first (.Values.namespaces | default (list "")) }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- range (lookup "rbac.authorization.k8s.io/v1" $kind $namespace (print (include "restamp.name" .) "-pin")).rules }}
{{- if and (has "delete" .verbs) (ne $level "all") }}
{{- $level = ternary "all" "configmaps" (has "secrets" .resources) }}
{{- end }}
{{- end }}
{{- if not .Values.observe }}{{ $level }}{{ end }}
{{- end }}

{{/* Not empty if restamp may give workloads a first pod. */}}
{{- define "restamp.hasFirstPods" -}}
{{- if and (ne (toString (.Values.pacing).firstPod) "false") (not .Values.observe) }}true{{ end }}
{{- end }}
