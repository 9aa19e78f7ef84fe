# A plain Prometheus rule file, for a scrape job named restamp. The chart fills in its own job.
#
# restamp fails open, so only what will take an application down is critical.
groups:
  - name: restamp.health
    rules:
      - alert: RestampDown
        expr: absent(up{job="restamp"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of restamp answers, so config changes are not rolled out.
          runbook: docs/operate.md#restampdown
      - alert: RestampWatchStale
        expr: |-
          max by (job, namespace, resource, scope) (
            time() - restamp_watch_last_contact_timestamp_seconds{job="restamp"}
          ) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: restamp cannot watch {{ $labels.resource }} ({{ $labels.scope }}) and misses their changes.
          runbook: docs/operate.md#restampwatchstale

  # The chart leaves the groups below out of an installation that only observes.
  - name: restamp.webhook
    rules:
      # The API server's own count, since restamp cannot see a call that never arrives.
      - alert: RestampWebhookUnreachable
        expr: |-
          sum by (name) (
            rate(apiserver_admission_webhook_fail_open_count{name=~".+\\.restamp\\.dev"}[10m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server's calls to {{ $labels.name }} fail, so workloads are written unstamped.
          runbook: docs/operate.md#restampwebhookunreachable
      # The leader's own dry run, since managed clusters may not show the API server's metrics.
      - alert: RestampProbeUnanswered
        expr: min by (job, namespace) (restamp_self_check{job="restamp", check="webhook"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server does not reach restamp's webhook, so workloads are written unstamped.
          runbook: docs/operate.md#restampprobeunanswered
      - alert: RestampNotConfined
        expr: min by (job, namespace) (restamp_self_check{job="restamp", check="policy"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: restamp's admission policies do not confine it, so its token can change what pods run.
          runbook: docs/operate.md#restampnotconfined
      - alert: RestampAdmissionsDegraded
        expr: |-
          sum by (job, namespace) (rate(restamp_admissions_total{job="restamp", outcome="degraded"}[10m]))
            / sum by (job, namespace) (rate(restamp_admissions_total{job="restamp"}[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: restamp cannot read config in time for {{ $value | humanizePercentage }} of admissions.
          runbook: docs/operate.md#restampadmissionsdegraded
      - alert: RestampCertificateExpiring
        expr: |-
          min by (job, namespace) (restamp_certificate_expiry_timestamp_seconds{job="restamp"})
            - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of restamp's webhook has less than a week left.
          runbook: docs/operate.md#restampcertificateexpiring

  - name: restamp.rollouts
    rules:
      # RestampWatchStale misses a watch that fails again after each list, since a list is contact.
      - alert: RestampViewStale
        expr: |-
          max by (job, namespace) (avg_over_time(restamp_stale_watches{job="restamp"}[10m])) > 0.5
            or max by (job, namespace) (increase(restamp_relists_total{job="restamp", cause="stalled"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: restamp's watches keep failing or stalling, so it sees config changes late.
          runbook: docs/operate.md#restampviewstale
      - alert: RestampNoLeader
        expr: max by (job, namespace) (restamp_leader{job="restamp"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of restamp holds the Lease, so config changes are not rolled out.
          runbook: docs/operate.md#restampnoleader
      # From here on, an alert has the label workload_namespace if restamp runs with --metrics-namespaces.
      # Otherwise the part after `or` gives one alert for the installation.
      - alert: RestampWritesFailing
        expr: |-
          max by (job, namespace, workload_namespace) (
            restamp_namespace_stale_workloads{job="restamp", reason="failing"}
          ) > 0
          or on (job, namespace) max by (job, namespace) (
            restamp_stale_workloads{job="restamp", reason="failing"}
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: restamp keeps failing to update {{ $value }} workloads.
          runbook: docs/operate.md#restampwritesfailing
      - alert: RestampWorkloadsBlocked
        expr: |-
          max by (job, namespace, workload_namespace, reason) (
            restamp_namespace_oldest_wait_seconds{job="restamp", reason=~"missing-source|bad-setting|cannot-start|first-pod-failed"}
          ) > 1800
          or on (job, namespace, reason) max by (job, namespace, reason) (
            restamp_oldest_wait_seconds{job="restamp", reason=~"missing-source|bad-setting|cannot-start|first-pod-failed"}
          ) > 1800
        labels: {severity: warning}
        annotations:
          summary: A workload has been blocked for over 30 minutes ({{ $labels.reason }}).
          runbook: docs/operate.md#restampworkloadsblocked
      - alert: RestampLongWait
        expr: |-
          max by (job, namespace, workload_namespace, reason) (
            restamp_namespace_oldest_wait_seconds{job="restamp", reason=~"quiet-period|max-rollouts|canary|first-pod|no-signal|wave|slowed|disruption-budget|reloading|other-release"}
          ) > 2 * 3600
          or on (job, namespace, reason) max by (job, namespace, reason) (
            restamp_oldest_wait_seconds{job="restamp", reason=~"quiet-period|max-rollouts|canary|first-pod|no-signal|wave|slowed|disruption-budget|reloading|other-release"}
          ) > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: A workload has waited its turn for over two hours ({{ $labels.reason }}).
          runbook: docs/operate.md#restamplongwait
      # Eight days, so that a weekly window gets its chance.
      - alert: RestampForgottenWait
        expr: |-
          max by (job, namespace, workload_namespace, reason) (
            restamp_namespace_oldest_wait_seconds{job="restamp", reason=~"hold|paused|window|min-interval|notify|cannot-move|rolled-back|stopped-release"}
          ) > 8 * 86400
          or on (job, namespace, reason) max by (job, namespace, reason) (
            restamp_oldest_wait_seconds{job="restamp", reason=~"hold|paused|window|min-interval|notify|cannot-move|rolled-back|stopped-release"}
          ) > 8 * 86400
        labels: {severity: info}
        annotations:
          summary: A workload has run on old config for over eight days ({{ $labels.reason }}).
          runbook: docs/operate.md#restampforgottenwait
      - alert: RestampChangeHalted
        expr: |-
          max by (job, namespace, workload_namespace) (
            restamp_namespace_halted_changes{job="restamp"}
          ) > 0
          or on (job, namespace) max by (job, namespace) (
            restamp_halted_changes{job="restamp"}
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A config change broke the workloads that got it first, and is kept from the rest.
          runbook: docs/operate.md#restampchangehalted
      - alert: RestampCertificateHeldBack
        expr: |-
          max by (job, namespace, workload_namespace) (
            restamp_namespace_expiring_certificates{job="restamp"}
          ) > 0
          or on (job, namespace) max by (job, namespace) (
            restamp_expiring_certificates{job="restamp"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} workloads hold a certificate that expires within a day, and are kept from its successor."
          runbook: docs/operate.md#restampcertificateheldback
