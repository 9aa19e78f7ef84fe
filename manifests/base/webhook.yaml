# No caBundle here: it is filled in at run time, and applying this again leaves it alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: restamp
webhooks:
  - name: workloads.restamp.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: restamp
        namespace: restamp-system
        path: /mutate
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [apps.openshift.io]
        apiVersions: [v1]
        resources: [deploymentconfigs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [argoproj.io]
        apiVersions: [v1alpha1]
        resources: [rollouts]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [apps.kruise.io]
        apiVersions: [v1alpha1]
        resources: [clonesets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [serving.knative.dev]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: restamp.dev/enabled
          operator: Exists
        - key: restamp.dev/enabled
          operator: NotIn
          values: ["false"]
