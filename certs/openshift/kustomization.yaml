apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../manifests/base]
components: [../components/mounted]
patches:
  - patch: |-
      apiVersion: v1
      kind: Service
      metadata:
        name: restamp
        namespace: restamp-system
        annotations:
          service.beta.openshift.io/serving-cert-secret-name: restamp-serving
  - patch: |-
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: restamp
        annotations:
          service.beta.openshift.io/inject-cabundle: "true"
