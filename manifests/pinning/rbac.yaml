# What pinning needs. RBAC cannot limit these writes to restamp's own copies; the admission policy does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restamp-pin
  labels:
    app.kubernetes.io/name: restamp
    app.kubernetes.io/instance: restamp
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [delete]
  # To see which copies older revisions still name.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list]
  # To see which of them would refuse a pod that reads a Secret's copy.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restamp-pin
  labels:
    app.kubernetes.io/name: restamp
    app.kubernetes.io/instance: restamp
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restamp-pin
subjects:
  - kind: ServiceAccount
    name: restamp
    namespace: restamp-system
