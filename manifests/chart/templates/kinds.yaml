{{- with .Values.kinds -}}
apiVersion: v1
kind: ConfigMap
{{ include "restamp.metadata" (list $ "-kinds" $.Release.Namespace) }}
data:
  kinds.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
