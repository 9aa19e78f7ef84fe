{{- if not .Values.observe }}
{{- $name := include "restamp.name" . -}}
# Kubernetes adds this to view, and so to edit and admin. None of them can write a record.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "restamp.metadata" (list . "-view" "") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [restamp.dev]
    resources: [configchanges]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [status.restamp.dev]
    verbs: [get, list, watch]
---
# The leader's own Lease, and every pause of the administrator's. Teams need neither.
# The binding is there even with no subjects, so that applying it takes away those that it had.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "restamp.metadata" (list $ "-status" $.Release.Namespace) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-pause]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "restamp.metadata" (list $ "-status" $.Release.Namespace) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-status
{{- with .Values.statusReaders }}
subjects:
  {{- range . }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
