# The kinds that are built into restamp, in its order. Add your own with the value `kinds`.
- {group: apps, version: v1, plural: deployments}
- {group: apps, version: v1, plural: statefulsets}
- {group: apps, version: v1, plural: daemonsets}
- {group: apps.openshift.io, version: v1, plural: deploymentconfigs}
- {group: argoproj.io, version: v1alpha1, plural: rollouts}
- {group: apps.kruise.io, version: "v1alpha1, v1beta1", plural: clonesets}
- {group: serving.knative.dev, version: v1, plural: services}
