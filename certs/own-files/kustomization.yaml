# Needs the Secret restamp-serving, with tls.crt, tls.key and ca.crt.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../manifests/base]
components: [../components/mounted]
patches:
  - target: {kind: Deployment, name: restamp}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-ca-file=/etc/restamp/tls/ca.crt
