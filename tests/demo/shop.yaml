apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  theme: light
  level: info
  notes: no pod reads this key
---
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  password: one
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: shop/web:1
          env:
            - name: THEME
              valueFrom:
                configMapKeyRef: {name: settings, key: theme}
            - name: LOG_LEVEL
              valueFrom:
                configMapKeyRef: {name: settings, key: level}
          envFrom:
            - secretRef: {name: database}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  serviceName: worker
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: app
          image: shop/worker:1
          volumeMounts:
            - {name: database, mountPath: /etc/database}
      volumes:
        - name: database
          secret: {secretName: database}
