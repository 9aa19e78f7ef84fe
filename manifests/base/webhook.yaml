# No caBundle or secret path here: they are filled in at run time, and applying this again leaves them alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: restamp
webhooks:
  - name: workloads.restamp.dev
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
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps.openshift.io], apiVersions: [v1], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps.kruise.io], apiVersions: [v1alpha1, v1beta1], resources: [clonesets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: "*"}
    # Keeps restamp out of an UPDATE that it would leave alone, such as of a label or a replica count.
    matchConditions:
      - name: may-matter
        expression: >-
          oldObject == null || request.resource.group != 'apps' ||
          object.metadata.?annotations != oldObject.metadata.?annotations ||
          object.spec.template != oldObject.spec.template ||
          object.metadata.?annotations[?'restamp.dev/status'].orValue('').contains('"waiting"') ||
          object.metadata.?labels.orValue({}).exists(k, k.matches('(?i)^restamp[./]')) ||
          has(request.options.fieldManager) && (request.options.fieldManager in
          ['argocd-controller', 'helm', 'helm-controller', 'kubectl-client-side-apply', 'kubectl-replace'] ||
          object.metadata.?managedFields.orValue([]).exists(e, e.operation == 'Apply' &&
          e.manager == request.options.fieldManager))
  # The next two only warn, of settings that are misspelt or misplaced.
  - name: advice.restamp.dev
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
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets, pods], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE], scope: "*"}
    # These keep restamp out of the write path of every pod and source that has nothing to be warned of.
    objectSelector:
      matchExpressions:
        - {key: pod-template-hash, operator: DoesNotExist}
        - {key: controller-revision-hash, operator: DoesNotExist}
    matchConditions:
      - name: has-settings
        expression: >-
          !has(object.spec) ?
          [object.metadata.?annotations, object.metadata.?labels].exists(m, m.orValue({}).exists(k,
          k.matches('(?i)^restamp[./]') && !k.matches('/(checksum|state|status|pins|copy|copy-of|copy-keys)$'))) :
          !has(object.metadata.ownerReferences) &&
          [object.metadata.?annotations, object.?spec.?template.?metadata.?annotations,
          object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations].exists(m, m.orValue({}).exists(k,
          k.matches('(?i)^restamp[./]') && !k.matches('/(checksum|state|status|pins|copy|copy-of|copy-keys)$') ||
          k.contains('reloader.stakater.com/')))
  - name: namespaces.restamp.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    clientConfig:
      service: {name: restamp, namespace: restamp-system}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE], scope: "*"}
    matchConditions:
      - name: has-settings
        expression: >-
          [object.metadata.?annotations, object.metadata.?labels].exists(m, m.orValue({}).exists(k,
          k.matches('(?i)^restamp[./]') && !k.matches('/(checksum|state|status|pins|copy|copy-of|copy-keys)$')))
  # Answers the dry run by which the leader checks that the API server reaches it.
  - name: probe.restamp.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    clientConfig:
      service: {name: restamp, namespace: restamp-system}
    rules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE], scope: "*"}
    objectSelector:
      matchLabels: {restamp.dev/probe: restamp}
  # Replicas of earlier releases serve only /mutate. restamp switches this off once none is left.
  - name: workloads-upgrade.restamp.dev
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
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps.openshift.io], apiVersions: [v1], resources: [deploymentconfigs], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps.kruise.io], apiVersions: [v1alpha1, v1beta1], resources: [clonesets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: "*"}
    matchConditions:
      - name: may-matter
        expression: >-
          oldObject == null || request.resource.group != 'apps' ||
          object.metadata.?annotations != oldObject.metadata.?annotations ||
          object.spec.template != oldObject.spec.template ||
          object.metadata.?annotations[?'restamp.dev/status'].orValue('').contains('"waiting"') ||
          object.metadata.?labels.orValue({}).exists(k, k.matches('(?i)^restamp[./]')) ||
          has(request.options.fieldManager) && (request.options.fieldManager in
          ['argocd-controller', 'helm', 'helm-controller', 'kubectl-client-side-apply', 'kubectl-replace'] ||
          object.metadata.?managedFields.orValue([]).exists(e, e.operation == 'Apply' &&
          e.manager == request.options.fieldManager))
