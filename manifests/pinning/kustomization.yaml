# The base, with the chart's `pin.allow=all`. A test keeps the two equal.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - rbac.yaml
  - policy.yaml
patches:
  - target: {kind: Deployment, name: restamp}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --allow-pin=all
  - target: {kind: MutatingWebhookConfiguration, name: restamp}
    patch: |-
      - {op: replace, path: /webhooks/0/sideEffects, value: NoneOnDryRun}
      - {op: replace, path: /webhooks/4/sideEffects, value: NoneOnDryRun}
      - op: add
        path: /webhooks/4
        value:
          name: pods.restamp.dev
          admissionReviewVersions: [v1]
          sideEffects: None
          failurePolicy: Ignore
          reinvocationPolicy: IfNeeded
          timeoutSeconds: 3
          clientConfig:
            service: {name: restamp, namespace: restamp-system}
          namespaceSelector:
            matchExpressions:
              - {key: restamp.dev/enabled, operator: Exists}
              - {key: restamp.dev/enabled, operator: NotIn, values: ["false"]}
          rules:
            - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
          matchConditions:
            - name: pins-all
              expression: "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind != 'Job') || 'restamp.dev/pins' in object.metadata.?annotations.orValue({})"
      - op: add
        path: /webhooks/-
        value:
          name: pods-upgrade.restamp.dev
          admissionReviewVersions: [v1]
          sideEffects: None
          failurePolicy: Ignore
          reinvocationPolicy: IfNeeded
          timeoutSeconds: 3
          clientConfig:
            service: {name: restamp, namespace: restamp-system, path: /mutate}
          namespaceSelector:
            matchExpressions:
              - {key: restamp.dev/enabled, operator: Exists}
              - {key: restamp.dev/enabled, operator: NotIn, values: ["false"]}
          rules:
            - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
          matchConditions:
            - name: pins-all
              expression: "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind != 'Job') || 'restamp.dev/pins' in object.metadata.?annotations.orValue({})"
