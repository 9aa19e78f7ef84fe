# Add this to a Flux Kustomization. It is then not ready while a change is on trial, or has failed.
spec:
  wait: true
  healthCheckExprs:
    - &check
      apiVersion: apps/v1
      kind: Deployment
      inProgress: >-
        metadata.?annotations[?'restamp.dev/status'].orValue('').matches(
          '"waiting":."reason":"(first-pod|no-signal|canary|wave|reloading|max-rollouts|disruption-budget|cannot-start)"')
      failed: >-
        metadata.?annotations[?'restamp.dev/status'].orValue('').matches(
          '"waiting":."reason":"(first-pod-failed|halted|rolled-back)"|"stamp":"'
          + spec.template.metadata.?annotations[?'restamp.dev/checksum'].orValue('')
          + '","outcome":"(failed|timed-out)"')
        || status.?conditions.orValue([]).exists(it, it.?reason.orValue('') == 'ProgressDeadlineExceeded')
      # This replaces Flux's own check, so it has to judge the rollout too.
      current: >-
        has(status.observedGeneration)
        && !metadata.?annotations[?'restamp.dev/status'].orValue('').matches('"stamp":"'
          + spec.template.metadata.?annotations[?'restamp.dev/checksum'].orValue('')
          + '","outcome":"(running|crashing)"')
        && (spec.?updateStrategy.type.orValue('') == 'OnDelete' || [spec.?replicas.orValue(status.?desiredNumberScheduled.orValue(0))].all(wanted,
          status.?availableReplicas.orValue(status.?numberAvailable.orValue(0)) >= wanted
          && status.?replicas.orValue(0) <= wanted
          && status.?updatedReplicas.orValue(status.?updatedNumberScheduled.orValue(0))
            >= wanted - spec.?updateStrategy.rollingUpdate.partition.orValue(0)))
    - {<<: *check, kind: StatefulSet}
    - {<<: *check, kind: DaemonSet}
