{{- $name := include "restamp.name" . }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "restamp.metadata" (list . "" .Release.Namespace .Values.serviceMonitor) }}
spec:
  selector:
    # Not by app.kubernetes.io/instance, which Argo CD's label tracking rewrites.
    matchLabels:
      app.kubernetes.io/name: restamp
      app.kubernetes.io/part-of: {{ $name }}
  endpoints:
    - port: metrics
      {{- pick .Values.serviceMonitor "interval" "scrapeTimeout" "relabelings" "metricRelabelings" | toYaml | nindent 6 }}
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $job := printf "job=%q, namespace=%q" $name .Release.Namespace }}
{{- $groups := (.Files.Get "files/alerts.yaml" | replace `job="restamp"` $job | fromYaml).groups }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "restamp.metadata" (list . "" .Release.Namespace .Values.alerts) }}
spec:
  groups:
    {{- ternary (slice $groups 0 1) $groups .Values.observe | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "restamp.metadata" (list . "-dashboard" .Release.Namespace .Values.dashboard) }}
data:
  restamp.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
