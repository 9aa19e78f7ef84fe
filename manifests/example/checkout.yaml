# An application to break, in a namespace with the label restamp.dev/enabled=true.
# With pool set to 0, a pod turns ready and crashes 20 s later.
apiVersion: v1
kind: ConfigMap
metadata:
  name: checkout
data:
  pool: "10"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 12
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              [ "$pool" != 0 ] && exec sleep 2147483647
              sleep 20
              echo "no connection is left in a pool of $pool" >&2
              exit 1
          envFrom:
            - configMapRef: {name: checkout}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
