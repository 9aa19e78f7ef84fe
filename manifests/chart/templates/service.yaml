{{- $service := .Values.service | default dict }}
{{- $annotations := deepCopy ($service.annotations | default dict) }}
{{- if and (eq .Values.tls.source "openshift") (not .Values.observe) }}
{{- $_ := set $annotations "service.beta.openshift.io/serving-cert-secret-name" (include "restamp.mountedTLSSecret" .) }}
{{- end }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" (include "restamp.name" .)) ($service.labels | default dict) -}}
apiVersion: v1
kind: Service
{{ include "restamp.metadata" (list . "" .Release.Namespace (dict "labels" $labels "annotations" $annotations)) }}
spec:
  {{- with pick $service "ipFamilyPolicy" "ipFamilies" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector:
    {{- include "restamp.labels" . | nindent 4 }}
  ports:
    {{- if not .Values.observe }}
    - name: webhook
      port: 443
      targetPort: webhook
    {{- end }}
    - name: metrics
      port: 8080
      targetPort: metrics
