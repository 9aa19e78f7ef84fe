# For `promtool test rules`. A case that queries ALERTS lists all that fire, so the others are shown silent.
rule_files: [../../manifests/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy installation is silent through a failover, a restart and ordinary waits
    interval: 1m
    input_series:
      - {series: 'up{job="restamp", instance="a"}', values: 1x10 0x50}
      - {series: 'up{job="restamp", instance="b"}', values: 1x20 0x2 1x37}
      - {series: 'restamp_leader{job="restamp", instance="a"}', values: 1x10 stale}
      - {series: 'restamp_leader{job="restamp", instance="b"}', values: 0x11 1x49}
      - {series: 'restamp_watch_last_contact_timestamp_seconds{job="restamp", resource="secrets", scope="cluster"}', values: -60+60x60}
      - {series: 'restamp_certificate_expiry_timestamp_seconds{job="restamp"}', values: 2592000x60}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="workloads.restamp.dev"}', values: 0x20 3x40}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: 0+1x60}
      - {series: 'restamp_stale_workloads{job="restamp", reason="failing"}', values: 0x10 2x5 0x44}
      - {series: 'restamp_stale_workloads{job="restamp", reason="window"}', values: 9x60}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="window"}', values: 600000+60x60}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="max-rollouts"}', values: 0+60x60}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="missing-source"}', values: 0+60x20 0x40}
      - {series: 'restamp_admissions_total{job="restamp", outcome="patched"}', values: 0+95x60}
      - {series: 'restamp_admissions_total{job="restamp", outcome="degraded"}', values: 0+5x60}
      - {series: 'restamp_self_check{job="restamp", instance="a", check="webhook"}', values: 0x2 1x7 stale}
      - {series: 'restamp_self_check{job="restamp", instance="b", check="webhook"}', values: _x12 1x48}
      - {series: 'restamp_self_check{job="restamp", instance="b", check="policy"}', values: _x12 1x10 0x2 1x34}
      - {series: 'restamp_halted_changes{job="restamp"}', values: 0x60}
      - {series: 'restamp_expiring_certificates{job="restamp"}', values: 0x60}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: every replica is down
    interval: 1m
    input_series:
      - {series: 'up{job="restamp"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname, reason, resource, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="RestampDown", severity="warning"}', value: 1}]

  - name: no replica is even discovered
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="RestampDown", severity="warning"}', value: 1}]

  - name: both replicas run, but neither leads
    interval: 1m
    input_series:
      - &up {series: 'up{job="restamp"}', values: 1x60}
      - {series: 'restamp_leader{job="restamp", instance="a"}', values: 0x10}
      - {series: 'restamp_leader{job="restamp", instance="b"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="RestampNoLeader", severity="warning"}', value: 1}]

  - name: one watch of one replica stalls
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_watch_last_contact_timestamp_seconds{job="restamp", instance="a", resource="secrets", scope="shop"}', values: 0x20}
      - {series: 'restamp_watch_last_contact_timestamp_seconds{job="restamp", instance="b", resource="secrets", scope="shop"}', values: 0+60x20}
      - {series: 'restamp_watch_last_contact_timestamp_seconds{job="restamp", instance="a", resource="configmaps", scope="shop"}', values: 0+60x20}
    alert_rule_test:
      - alertname: RestampWatchStale
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: restamp, resource: secrets, scope: shop, severity: warning}
            exp_annotations:
              summary: restamp cannot watch secrets (shop) and misses their changes.
              runbook: docs/operate.md#restampwatchstale

  - name: one installation's watches keep failing, another's keep stalling, and a third's stall once
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_stale_watches{job="restamp", namespace="failing"}', values: 1x20}
      - {series: 'restamp_relists_total{job="restamp", namespace="stalling", cause="stalled"}', values: 0+1x20}
      - {series: 'restamp_stale_watches{job="restamp", namespace="once"}', values: 0 9 0x18}
      - {series: 'restamp_relists_total{job="restamp", namespace="once", cause="stalled"}', values: 0 9x19}
    alert_rule_test:
      - alertname: RestampViewStale
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: restamp, namespace: failing, severity: warning}
            exp_annotations: &view-stale
              summary: restamp's watches keep failing or stalling, so it sees config changes late.
              runbook: docs/operate.md#restampviewstale
          - exp_labels: {job: restamp, namespace: stalling, severity: warning}
            exp_annotations: *view-stale

  - name: the API server keeps failing open, and the certificate has six days left
    interval: 1m
    input_series:
      - *up
      - {series: 'apiserver_admission_webhook_fail_open_count{name="workloads.restamp.dev"}', values: 0+1x30}
      - {series: 'restamp_certificate_expiry_timestamp_seconds{job="restamp", instance="a"}', values: 518400x30}
      - {series: 'restamp_certificate_expiry_timestamp_seconds{job="restamp", instance="b"}', values: 2592000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RestampWebhookUnreachable", severity="warning"}', value: 1}
          - {labels: '{alertname="RestampCertificateExpiring", severity="warning"}', value: 1}

  - name: the leader's probe goes unanswered, and later its policy stops confining it
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_self_check{job="restamp", check="webhook"}', values: 0x10 1x10}
      - {series: 'restamp_self_check{job="restamp", check="policy"}', values: 1x10 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="RestampProbeUnanswered", severity="warning"}', value: 1}]
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="RestampNotConfined", severity="warning"}', value: 1}]

  - name: a fifth of the admissions go without the config
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_admissions_total{job="restamp", outcome="patched"}', values: 0+8x30}
      - {series: 'restamp_admissions_total{job="restamp", outcome="degraded"}', values: 0+2x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="RestampAdmissionsDegraded", severity="warning"}', value: 1}]

  - name: writes keep failing while the leader changes
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_stale_workloads{job="restamp", instance="a", reason="failing"}', values: 3x9 0x10}
      - {series: 'restamp_stale_workloads{job="restamp", instance="b", reason="failing"}', values: 0x9 3x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="RestampWritesFailing", severity="warning"}', value: 1}]

  - name: each kind of wait has its own limit
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="missing-source"}', values: 1801x2}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="canary"}', values: 7201x2}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="max-rollouts"}', values: 7199x2}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="hold"}', values: 691201x2}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="window"}', values: 691199x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="RestampWorkloadsBlocked", reason="missing-source", severity="warning"}', value: 1}
          - {labels: '{alertname="RestampLongWait", reason="canary", severity="warning"}', value: 1}
          - {labels: '{alertname="RestampForgottenWait", reason="hold", severity="info"}', value: 1}

  - name: a halt keeps workloads from a certificate that they need
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_halted_changes{job="restamp"}', values: 1x10}
      - {series: 'restamp_expiring_certificates{job="restamp"}', values: 4x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="RestampChangeHalted", severity="warning"}', value: 1}
          - {labels: '{alertname="RestampCertificateHeldBack", severity="critical"}', value: 1}

  - name: split by namespace, each owner gets an alert and the installation gets no second one
    interval: 1m
    input_series:
      - *up
      - {series: 'restamp_halted_changes{job="restamp"}', values: 2x20}
      - {series: 'restamp_namespace_halted_changes{job="restamp", workload_namespace="shop"}', values: 1x20}
      - {series: 'restamp_namespace_halted_changes{job="restamp", workload_namespace="bank"}', values: 0x20}
      - {series: 'restamp_namespace_halted_changes{job="restamp", workload_namespace="_other"}', values: 1x20}
      - {series: 'restamp_expiring_certificates{job="restamp"}', values: 1x20}
      - {series: 'restamp_namespace_expiring_certificates{job="restamp", workload_namespace="shop"}', values: 1x20}
      - {series: 'restamp_stale_workloads{job="restamp", reason="failing"}', values: 1x20}
      - {series: 'restamp_namespace_stale_workloads{job="restamp", workload_namespace="bank", reason="failing"}', values: 1x20}
      - {series: 'restamp_oldest_wait_seconds{job="restamp", reason="bad-setting"}', values: 1801x20}
      - {series: 'restamp_namespace_oldest_wait_seconds{job="restamp", workload_namespace="bank", reason="bad-setting"}', values: 1801x20}
      - {series: 'restamp_namespace_oldest_wait_seconds{job="restamp", workload_namespace="shop", reason="bad-setting"}', values: 60x20}
      - {series: 'restamp_namespace_oldest_wait_seconds{job="restamp", workload_namespace="shop", reason="canary"}', values: 7201x20}
      - {series: 'restamp_namespace_oldest_wait_seconds{job="restamp", workload_namespace="bank", reason="hold"}', values: 691201x20}
    promql_expr_test:
      - expr: count by (alertname, workload_namespace) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RestampChangeHalted", workload_namespace="shop"}', value: 1}
          - {labels: '{alertname="RestampChangeHalted", workload_namespace="_other"}', value: 1}
          - {labels: '{alertname="RestampCertificateHeldBack", workload_namespace="shop"}', value: 1}
          - {labels: '{alertname="RestampWritesFailing", workload_namespace="bank"}', value: 1}
          - {labels: '{alertname="RestampWorkloadsBlocked", workload_namespace="bank"}', value: 1}
          - {labels: '{alertname="RestampLongWait", workload_namespace="shop"}', value: 1}
          - {labels: '{alertname="RestampForgottenWait", workload_namespace="bank"}', value: 1}
