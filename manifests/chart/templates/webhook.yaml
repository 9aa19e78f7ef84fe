{{- define "restamp.hook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: 3
clientConfig:
  service:
    name: {{ include "restamp.name" . }}
    namespace: {{ quote .Release.Namespace }}
    path: /mutate
{{- end }}

{{- define "restamp.workloadRules" -}}
reinvocationPolicy: IfNeeded
rules:
  {{- range include "restamp.workloads" . | fromYamlArray }}
  - apiGroups: [{{ .group }}]
    apiVersions: [{{ .version }}]
    resources: [{{ join ", " .resources }}]
    operations: [CREATE, UPDATE]
    scope: Namespaced
  {{- end }}
{{- end }}

{{- define "restamp.servedNamespaces" -}}
{{- with .Values.namespaces }}
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
{{- end }}
{{- end }}

{{- if not .Values.observe -}}
# No caBundle here: it is filled in at run time, and applying this again leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "restamp.metadata" (list . "" "") }}
  {{- if eq .Values.tls.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "restamp.mountedTLSSecret" . }}
  {{- else if eq .Values.tls.source "openshift" }}
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
  {{- end }}
webhooks:
  - name: workloads.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.workloadRules" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - key: restamp.dev/enabled
          operator: Exists
        - key: restamp.dev/enabled
          operator: NotIn
          values: ["false"]
        {{- include "restamp.servedNamespaces" . }}
  {{- if eq (toString .Values.unlabelled) "opt-in" }}
  - name: unlabelled.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.workloadRules" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - key: restamp.dev/enabled
          operator: DoesNotExist
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ quote .Release.Namespace }}]
        {{- include "restamp.servedNamespaces" . }}
  {{- end }}
{{- end }}
