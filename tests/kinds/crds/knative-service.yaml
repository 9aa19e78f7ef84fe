# The outline of a Knative Service. Its template's metadata may name the revision.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: services.serving.knative.dev
spec:
  group: serving.knative.dev
  scope: Namespaced
  names: {kind: Service, plural: services}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                traffic: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                template:
                  type: object
                  properties:
                    metadata:
                      type: object
                      properties:
                        name: {type: string}
                        annotations: {type: object, additionalProperties: {type: string}}
                        labels: {type: object, additionalProperties: {type: string}}
                    spec:
                      type: object
                      required: [containers]
                      x-kubernetes-preserve-unknown-fields: true
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
