apiVersion: v1
kind: ServiceAccount
metadata:
  name: restamp
  namespace: restamp-system
---
# What restamp needs of users' objects. It can write no ConfigMap or Secret of theirs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restamp
rules:
  - apiGroups: [""]
    resources: [namespaces, configmaps, secrets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps.openshift.io]
    resources: [deploymentconfigs]
    verbs: [get, list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps.kruise.io]
    resources: [clonesets]
    verbs: [get, list, watch, patch]
  - apiGroups: [serving.knative.dev]
    resources: [services]
    verbs: [get, list, watch, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [secrets-store.csi.x-k8s.io]
    resources: [secretproviderclasspodstatuses]
    verbs: [list, watch]
  - apiGroups: [restamp.dev]
    resources: [configchanges]
    verbs: [list, create, patch, delete]
  # To see new pods crash during a rollout, and to delete a broken one that holds its repair up.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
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
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The bulletin that `restamp status` and `wait` read. A server-side apply creates it by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [status.restamp.dev]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restamp
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restamp
subjects:
  - kind: ServiceAccount
    name: restamp
    namespace: restamp-system
---
# To fill in its webhooks' secret path, and their caBundle unless an injector does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restamp-ca-bundle
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [restamp]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restamp-ca-bundle
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restamp-ca-bundle
subjects:
  - kind: ServiceAccount
    name: restamp
    namespace: restamp-system
---
# To see which installation is the oldest, and so acts, where several serve one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restamp-installations
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch]
  # To check that its own policies confine it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [restamp-workloads, restamp-own, restamp-pin, restamp-pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restamp-installations
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restamp-installations
subjects:
  - kind: ServiceAccount
    name: restamp
    namespace: restamp-system
---
# Its own objects. RBAC cannot limit a create to a name; the admission policy does.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: restamp-own
  namespace: restamp-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [restamp-pause]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [restamp-key]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [restamp-tls]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [restamp]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # To see when the last replica of an earlier release has gone.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: restamp-own
  namespace: restamp-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: restamp-own
subjects:
  - kind: ServiceAccount
    name: restamp
    namespace: restamp-system
---
# Kubernetes adds this to view, and so to edit and admin. None of them can write a record.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restamp-view
  labels:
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
# The leader's own Lease, and every pause of the administrator's. Teams need neither, so it is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: restamp-status
  namespace: restamp-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [restamp]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [restamp-pause]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: restamp-status
  namespace: restamp-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: restamp-status
