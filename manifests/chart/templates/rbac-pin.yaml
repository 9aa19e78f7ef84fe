{{- with $allow := include "restamp.allowedPin" . }}
{{- range $namespace := $.Values.namespaces | default (list "") }}
---
# What pinning needs. RBAC cannot limit these writes to restamp's own copies; the admission policy does.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}Role{{ else }}ClusterRole{{ end }}
{{ include "restamp.metadata" (list $ "-pin" $namespace) }}
rules:
  - apiGroups: [""]
    resources: [configmaps{{ if eq $allow "all" }}, secrets{{ end }}]
    verbs: [create, delete]
  # To see which copies older revisions still name.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list]
---
{{ include "restamp.binding" (list $ "-pin" $namespace) }}
{{- end }}
{{- end }}
