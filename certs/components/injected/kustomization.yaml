# Another controller fills in the caBundle, so restamp gives up the right to.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {name: restamp-ca-bundle}
    patch: |-
      $patch: delete
      kind: ClusterRole
      metadata: {name: restamp-ca-bundle}
