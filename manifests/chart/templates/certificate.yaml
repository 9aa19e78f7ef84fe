{{- if and (eq .Values.tls.source "cert-manager") (not .Values.observe) }}
{{- $name := include "restamp.name" . }}
{{- if not .Values.tls.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "restamp.metadata" (list . "-self-signed" .Release.Namespace) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "restamp.metadata" (list . "-ca" .Release.Namespace) }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  # Renewed under the same key, the CA still vouches for the certificate that is being served.
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: {{ $name }}-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "restamp.metadata" (list . "-ca" .Release.Namespace) }}
spec:
  ca:
    secretName: {{ $name }}-ca
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "restamp.metadata" (list . "-serving" .Release.Namespace) }}
spec:
  secretName: {{ include "restamp.mountedTLSSecret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- .Values.tls.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- end }}
