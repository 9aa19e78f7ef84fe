{{- $allow := include "restamp.allowedPin" . }}
{{- with $swept := include "restamp.sweptPin" . }}
{{- range $namespace := $.Values.namespaces | default (list "") }}
---
# What pinning needs. RBAC cannot limit these writes to restamp's own copies; the admission policy does.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}Role{{ else }}ClusterRole{{ end }}
{{ include "restamp.metadata" (list $ "-pin" $namespace) }}
rules:
  {{- if $allow }}
  - apiGroups: [""]
    resources: [configmaps{{ if eq $allow "all" }}, secrets{{ end }}]
    verbs: [create]
  {{- end }}
  - apiGroups: [""]
    resources: [configmaps{{ if eq $swept "all" }}, secrets{{ end }}]
    verbs: [delete]
  # To see which copies older revisions still name.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list]
  {{- if eq $allow "all" }}
  # To see which of them would refuse a pod that reads a Secret's copy.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
  {{- end }}
---
{{ include "restamp.binding" (list $ "-pin" $namespace) }}
{{- end }}
{{- end }}
