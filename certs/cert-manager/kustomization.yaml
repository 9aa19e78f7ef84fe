apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../manifests/base, certificates.yaml]
components: [../components/mounted]
patches:
  - patch: |-
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: restamp
        annotations:
          cert-manager.io/inject-ca-from: restamp-system/restamp-serving
