# The outline of what the Secrets Store CSI driver reports for each mount. Its status is no subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io
spec:
  group: secrets-store.csi.x-k8s.io
  scope: Namespaced
  names: {kind: SecretProviderClassPodStatus, plural: secretproviderclasspodstatuses}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                mounted: {type: boolean}
                podName: {type: string}
                secretProviderClassName: {type: string}
                targetPath: {type: string}
                objects:
                  type: array
                  items:
                    type: object
                    properties:
                      id: {type: string}
                      version: {type: string}
