apiVersion: v1
kind: Service
metadata:
  name: restamp
  namespace: restamp-system
  labels:
    app.kubernetes.io/part-of: restamp
spec:
  selector:
    app.kubernetes.io/name: restamp
    app.kubernetes.io/instance: restamp
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: metrics
