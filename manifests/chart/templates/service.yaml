apiVersion: v1
kind: Service
{{ include "restamp.metadata" (list . "" .Release.Namespace) }}
  {{- if and (eq .Values.tls.source "openshift") (not .Values.observe) }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "restamp.mountedTLSSecret" . }}
  {{- end }}
spec:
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
