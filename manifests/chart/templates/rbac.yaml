{{- define "restamp.binding" -}}
{{- $root := first . -}}
{{- $kind := ternary "ClusterRole" "Role" (empty (last .)) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "restamp.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "restamp.name" $root }}{{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "restamp.name" $root }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}

{{- $name := include "restamp.name" . }}
{{- $writes := not .Values.observe }}
{{- $selfManaged := eq .Values.tls.source "self-managed" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "restamp.metadata" (list . "" .Release.Namespace .Values.serviceAccount) }}
{{- range $namespace := .Values.namespaces | default (list "") }}
---
# What restamp needs of users' objects. It can change no ConfigMap or Secret of theirs.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}Role{{ else }}ClusterRole{{ end }}
{{ include "restamp.metadata" (list $ "" $namespace) }}
rules:
  - apiGroups: [""]
    resources: [namespaces, configmaps, secrets]
    verbs: [get, list, watch]
  {{- range include "restamp.workloads" $ | fromYamlArray }}
  - apiGroups: [{{ .group }}]
    resources: [{{ .plural }}]
    verbs: [get, list, watch{{ if $writes }}, patch{{ end }}]
  {{- end }}
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [secrets-store.csi.x-k8s.io]
    resources: [secretproviderclasspodstatuses]
    verbs: [list, watch]
  - apiGroups: [restamp.dev]
    resources: [configchanges]
    verbs: [list{{ if $writes }}, create, patch, delete{{ end }}]
  # To see new pods crash during a rollout, and to delete a broken one that holds its repair up.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list{{ if $writes }}, delete{{ end }}]
  {{- if include "restamp.hasFirstPods" $ }}
  # For a first pod: to set one aside or evict it, and to see what selects pods by pod-template-hash.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  {{- end }}
  {{- if $writes }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The bulletin that `restamp status` and `wait` read. A server-side apply creates it by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [status.restamp.dev]
    verbs: [create, patch, delete]
  {{- end }}
---
{{ include "restamp.binding" (list $ "" $namespace) }}
{{- end }}
---
# Its own objects. RBAC cannot limit a create to a name; the admission policy does.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "restamp.metadata" (list . "-own" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-pause]
    verbs: [get, list, watch]
  {{- if $writes }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "restamp.keySecret" . | quote }}]
    verbs: [get, list, watch]
  {{- if $selfManaged }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    verbs: [get, list, watch, update]
  {{- end }}
  {{- if or $selfManaged (not .Values.key.secretName) }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # To see when the last replica of an earlier release has gone.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- end }}
---
{{ include "restamp.binding" (list . "-own" .Release.Namespace) }}
{{- if $writes }}
---
# To fill in its webhooks' secret path, and their caBundle unless an injector does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "restamp.metadata" (list . "-ca-bundle" "") }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
---
{{ include "restamp.binding" (list . "-ca-bundle" "") }}
---
# To see which installation is the oldest, and so acts, where several serve one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "restamp.metadata" (list . "-installations" "") }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch]
  # To check that its own policies confine it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [{{ $name }}-workloads, {{ $name }}-own, {{ $name }}-pin, {{ $name }}-pods]
    verbs: [get]
---
{{ include "restamp.binding" (list . "-installations" "") }}
{{- range $namespace := .Values.reload.namespaces }}
{{- if and $.Values.namespaces (not (has $namespace $.Values.namespaces)) }}
{{- fail (printf "reload.namespaces has %s, which restamp does not serve: add it to namespaces too" $namespace) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "restamp.metadata" (list $ "-reload" $namespace) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  # A WebSocket exec is a GET, and from Kubernetes 1.35 needs create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To find a workload's pods by their chain of owners.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
---
{{ include "restamp.binding" (list $ "-reload" $namespace) }}
{{- end }}
{{- end }}
