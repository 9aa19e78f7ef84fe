# The chart with its default values, plus the namespace. A test keeps the two equal.
#
# The admission policies spell out the account's name and namespace, where kustomize cannot rewrite
# them. For another name or namespace, render the chart instead.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: restamp
      app.kubernetes.io/instance: restamp
resources:
  - namespace.yaml
  - crd.yaml
  - rbac.yaml
  - policy-workloads.yaml
  - policy-own.yaml
  - policy-pods.yaml
  - policy-records.yaml
  - deployment.yaml
  - service.yaml
  - webhook.yaml
