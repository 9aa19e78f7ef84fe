# RBAC cannot grant less than a patch of the whole workload. This narrows it to restamp's annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: restamp-workloads
spec:
  policyName: restamp-workloads
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: restamp-workloads
spec:
  failurePolicy: Fail
  matchConditions:
    - name: restamps-account
      expression: request.userInfo.username == 'system:serviceaccount:restamp-system:restamp'
  matchConstraints:
    # This field is atomic, so a server-side apply would conflict over any default left out.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps.openshift.io], apiVersions: [v1], resources: [deploymentconfigs], operations: [UPDATE], scope: "*"}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps.kruise.io], apiVersions: [v1alpha1, v1beta1], resources: [clonesets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], resources: [services], operations: [UPDATE], scope: "*"}
  variables:
    # For the new object and the old: each map on the way to an annotation, by its path.
    - name: levels
      expression: |-
        [dyn(object), dyn(oldObject)].map(o,
          {
            '': o,
            'metadata.': dyn(o[?'metadata'].orValue(null)),
            'metadata.annotations.': dyn(o[?'metadata'][?'annotations'].orValue(null)),
            'spec.': dyn(o[?'spec'].orValue(null)),
            'spec.template.': dyn(o[?'spec'][?'template'].orValue(null)),
            'spec.template.metadata.': dyn(o[?'spec'][?'template'][?'metadata'].orValue(null)),
            'spec.template.metadata.annotations.': dyn(o[?'spec'][?'template'][?'metadata'][?'annotations'].orValue(null)),
          })
    # After restamp's own come the fields that the API server, or Knative, changes or checks itself.
    - name: allowed
      expression: |-
        [
          'spec.template.metadata.annotations.restamp.dev/checksum',
          'spec.template.metadata.annotations.restamp.dev/pins',
          'spec.template.metadata.creationTimestamp',
          'metadata.annotations.restamp.dev/state',
          'metadata.annotations.restamp.dev/status',
          'metadata.generation',
          'metadata.resourceVersion',
          'metadata.managedFields',
          'metadata.annotations.deprecated.daemonset.template.generation',
          'metadata.annotations.serving.knative.dev/lastModifier',
        ]
    # The paths that differ between new and old, other than the allowed ones and the levels themselves.
    - name: forbidden
      expression: |-
        variables.levels.map(side, side.map(at, side[at] == null ? [] : side[at].filter(field,
          !(at + field + '.' in side) && !(at + field in variables.allowed) &&
          variables.levels[0][at][?field] != variables.levels[1][at][?field]
        ).map(field, at + field)).filter(paths, paths != [])).filter(found, found != [])
    # A guard has judged this write as it was sent, so any other change is a later webhook's.
    - name: isGuarded
      expression: |-
        dyn(request.options)[?'fieldManager'].orValue('') == 'restamp' &&
        'restamp.dev/enabled' in namespaceObject.metadata.labels
    # A later webhook may add anything, but may not make a rollout of a write that keeps the stamp.
    - name: keptTemplates
      expression: |-
        ["spec.template"].filter(template,
          variables.levels[0][?template + '.metadata.annotations.'][?'restamp.dev/checksum'] ==
          variables.levels[1][?template + '.metadata.annotations.'][?'restamp.dev/checksum'])
    - name: denied
      expression: |-
        variables.forbidden.map(found, found.map(paths, paths.filter(path,
          !variables.isGuarded || variables.keptTemplates.exists(template, path.startsWith(template + '.'))
        )).filter(paths, paths != [])).filter(found, found != [])
  validations:
    - expression: variables.denied == []
      reason: Forbidden
      messageExpression: |-
        'restamp may change only its own annotations, but this write (or a mutating webhook) changes ' + variables.denied[0][0][0]
---
# Judges restamp's write before other webhooks add to it. The API server calls webhooks in order of name.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 0--restamp-workloads
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: workloads.guard.restamp.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # There is no such Service, so a write that matches is refused.
    failurePolicy: Fail
    timeoutSeconds: 1
    clientConfig:
      service: {name: restamp-may-not-make-this-write, namespace: restamp-system}
    namespaceSelector:
      matchExpressions:
        - {key: restamp.dev/enabled, operator: Exists}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps.openshift.io], apiVersions: [v1], resources: [deploymentconfigs], operations: [UPDATE], scope: "*"}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apps.kruise.io], apiVersions: [v1alpha1, v1beta1], resources: [clonesets], operations: [UPDATE], scope: "*"}
      - {apiGroups: [serving.knative.dev], apiVersions: [v1], resources: [services], operations: [UPDATE], scope: "*"}
    matchConditions:
      # One condition, so that nothing past the first line is evaluated for anyone else's write.
      - name: not-allowed
        expression: |-
          request.userInfo.username == 'system:serviceaccount:restamp-system:restamp' &&
          dyn(request.options)[?'fieldManager'].orValue('') == 'restamp' && !
          [[dyn(object), dyn(oldObject)].map(o,
            {
              '': o,
              'metadata.': dyn(o[?'metadata'].orValue(null)),
              'metadata.annotations.': dyn(o[?'metadata'][?'annotations'].orValue(null)),
              'spec.': dyn(o[?'spec'].orValue(null)),
              'spec.template.': dyn(o[?'spec'][?'template'].orValue(null)),
              'spec.template.metadata.': dyn(o[?'spec'][?'template'][?'metadata'].orValue(null)),
              'spec.template.metadata.annotations.': dyn(o[?'spec'][?'template'][?'metadata'][?'annotations'].orValue(null)),
            })].all(levels,
          [[
            'spec.template.metadata.annotations.restamp.dev/checksum',
            'spec.template.metadata.annotations.restamp.dev/pins',
            'spec.template.metadata.creationTimestamp',
            'metadata.annotations.restamp.dev/state',
            'metadata.annotations.restamp.dev/status',
            'metadata.generation',
            'metadata.resourceVersion',
            'metadata.managedFields',
            'metadata.annotations.deprecated.daemonset.template.generation',
            'metadata.annotations.serving.knative.dev/lastModifier',
          ]].all(allowed,
          [levels.map(side, side.map(at, side[at] == null ? [] : side[at].filter(field,
            !(at + field + '.' in side) && !(at + field in allowed) &&
            levels[0][at][?field] != levels[1][at][?field]
          ).map(field, at + field)).filter(paths, paths != [])).filter(found, found != [])].all(forbidden,
          forbidden == [])))
