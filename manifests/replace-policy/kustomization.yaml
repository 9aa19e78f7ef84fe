# The base, with the chart's `replacePolicy.enabled`. A test keeps the two equal.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - policy.yaml
