# ../replace-policy, for Kubernetes 1.36 and later. A test keeps it equal to the chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../replace-policy
patches:
  - target: {kind: MutatingAdmissionPolicy|MutatingAdmissionPolicyBinding}
    patch: |-
      - {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1}
