{{- $given := list }}
{{- range .Values.kinds }}
{{- $kind := printf "%s.%s" .kind .group }}
{{- if has $kind $given }}
{{- fail (printf "kinds has two rows for %s; keep one" $kind) }}
{{- end }}
{{- $given = append $given $kind }}
{{- end }}
{{- with .Values.kinds -}}
apiVersion: v1
kind: ConfigMap
{{ include "restamp.metadata" (list $ "-kinds" $.Release.Namespace) }}
data:
  kinds.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
