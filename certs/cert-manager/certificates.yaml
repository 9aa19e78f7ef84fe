apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: restamp-ca
  namespace: restamp-system
  labels: {app.kubernetes.io/name: restamp, app.kubernetes.io/instance: restamp}
spec:
  isCA: true
  commonName: restamp-ca
  secretName: restamp-ca
  duration: 87600h
  # Renewed under the same key, the CA still vouches for the certificate that is being served.
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: restamp-self-signed
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: restamp-serving
  namespace: restamp-system
  labels: {app.kubernetes.io/name: restamp, app.kubernetes.io/instance: restamp}
spec:
  secretName: restamp-serving
  dnsNames: [restamp.restamp-system.svc]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    name: restamp-ca
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: restamp-self-signed
  namespace: restamp-system
  labels: {app.kubernetes.io/name: restamp, app.kubernetes.io/instance: restamp}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: restamp-ca
  namespace: restamp-system
  labels: {app.kubernetes.io/name: restamp, app.kubernetes.io/instance: restamp}
spec:
  ca:
    secretName: restamp-ca
