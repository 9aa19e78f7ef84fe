# Kept in src/serve/, manifests/base/ and manifests/chart/files/. Tests keep the three equal.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configchanges.restamp.dev
  annotations:
    # Deleting the definition deletes the records of every installation, and the halts in them.
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: restamp.dev
  scope: Namespaced
  names:
    kind: ConfigChange
    listKind: ConfigChangeList
    plural: configchanges
    singular: configchange
    shortNames: [cfgchange]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Source, type: string, jsonPath: .spec.source}
        - {name: Keys, type: string, jsonPath: .spec.keys}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Readers, type: integer, jsonPath: .status.counts.readers}
        - {name: Succeeded, type: integer, jsonPath: .status.counts.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.counts.failed}
        - {name: Waiting, type: integer, jsonPath: .status.counts.waiting, priority: 1}
        - {name: Manager, type: string, jsonPath: .spec.manager, priority: 1}
        - {name: Group, type: string, jsonPath: .status.group, priority: 1}
        - {name: Age, type: date, jsonPath: .spec.time}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: One change to a ConfigMap or Secret, and how it went for its readers. It never holds a value.
          type: object
          required: [spec]
          properties:
            spec:
              description: What changed.
              type: object
              required: [source, time]
              properties:
                source: {type: string, description: "The source, such as configmap/app."}
                keys:
                  description: The keys that changed, or * where they are not known.
                  type: array
                  items: {type: string}
                time: {type: string, format: date-time, description: When the source was written.}
                manager: {type: string, description: The field manager that wrote it.}
                sourceVersion: {type: integer, format: int64, description: The source's resource version.}
            # It has no enums and keeps unknown fields, so that a later release can write under this definition.
            status:
              description: How far the change has come.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                phase:
                  description: Waiting, Canary, Spreading, Complete, Halted, Superseded or RolledBack.
                  type: string
                  example: Halted
                message: {type: string, description: One line for people.}
                conditions:
                  description: Progressing, Complete and Halted.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                observed: {type: string, format: date-time, description: When restamp first saw the change.}
                group: {type: string, description: The group whose namespaces share its canaries and halts.}
                unannounced: {type: boolean, description: "A notification of its halt, or of the halt's end, has yet to be sent."}
                counts:
                  description: All readers by outcome, as of the record's last write.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    readers: {type: integer}
                    waiting: {type: integer}
                    trying: {type: integer}
                    succeeded: {type: integer}
                    failed: {type: integer}
                    unproven: {type: integer}
                readers:
                  description: A bounded number of readers, those that failed first, then the canaries.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      workload: {type: string, description: Such as deployment/web.}
                      outcome:
                        description: Failed, Trying, Recovered, Cleared, Succeeded, Waiting or Unproven.
                        type: string
                        example: Failed
                      reason: {type: string, description: "Its pod's reason for failing, or its reason for waiting."}
                      time: {type: string, format: date-time, description: When its rollout began.}
                      canary: {type: boolean}
                      repair: {type: boolean, description: An earlier value of the same key had broken it.}
                      images: {type: string, description: Stands for the images that tried it.}
                      wave: {type: integer}
                      values:
                        description: The ids of the values that it took. Absent if it took them all.
                        type: array
                        items: {type: string}
                values:
                  description: The new value of each key, by an id that does not reveal it.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      key: {type: string}
                      id: {type: string, description: The same for every reader in the namespace.}
                      shared: {type: string, description: The same for an equal value in every namespace of a group.}
                      replaces: {type: string, description: The id of the value that it replaced.}
                      succeeded: {type: integer, description: How many readers have stayed healthy on it.}
                      halted: {type: boolean}
                      released: {type: boolean}
                      superseded: {type: boolean, description: The key has had another value since.}
                interventions:
                  description: The pauses and releases that touched the change.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      type: {type: string, description: "Pause, Release or Rollback."}
                      message: {type: string}
                      time: {type: string, format: date-time}
