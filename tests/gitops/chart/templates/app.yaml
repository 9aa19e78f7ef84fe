{{- /* The ConfigMap comes last: putting it first is left to Helm. */}}
{{- range .Values.workloads }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ . }}
spec:
  replicas: {{ $.Values.replicas }}
  selector:
    matchLabels: {app: {{ . }}}
  template:
    metadata:
      labels: {app: {{ . }}}
      {{- if $.Values.checksum }}
      annotations:
        checksum/config: {{ $.Values.level | toString | sha256sum }}
      {{- end }}
    spec:
      containers:
        - name: app
          image: {{ $.Values.image }}
          envFrom:
            - configMapRef: {name: app}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  level: {{ .Values.level | quote }}
