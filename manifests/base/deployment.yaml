apiVersion: apps/v1
kind: Deployment
metadata:
  name: restamp
  namespace: restamp-system
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: restamp
      app.kubernetes.io/instance: restamp
  template:
    metadata:
      # The API server is in no mesh, so a sidecar would only stand in its way.
      labels:
        app.kubernetes.io/instance: restamp
        app.kubernetes.io/name: restamp
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: restamp
      # The Service would otherwise set variables named RESTAMP_*, which are read as flags.
      enableServiceLinks: false
      # No runAsUser: the image names a numeric user, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: restamp
          image: "restamp:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --name=restamp
          ports:
            - name: webhook
              containerPort: 8443
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: restamp
              app.kubernetes.io/instance: restamp
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: restamp
              app.kubernetes.io/instance: restamp
      nodeSelector:
        kubernetes.io/os: linux
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: restamp
  namespace: restamp-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: restamp
      app.kubernetes.io/instance: restamp
