# Serves the certificate in the Secret restamp-serving instead of making one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: restamp}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-cert-file=/etc/restamp/tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-key-file=/etc/restamp/tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: tls, mountPath: /etc/restamp/tls, readOnly: true}]
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: tls, secret: {secretName: restamp-serving}}]
  - target: {kind: Role, name: restamp-own}
    patch: |-
      - {op: test, path: /rules/2/resourceNames/0, value: restamp-tls}
      - {op: remove, path: /rules/2}
