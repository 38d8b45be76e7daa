# For `promtool test rules`. One sample is five minutes: 12 an hour, 288 a day.
# Each case lists every alert that fires, so it also proves that the rest are quiet.
rule_files: [../../../../charts/nodegate/files/alerts.yaml]
evaluation_interval: 5m
tests:
  - name: a week of waiting for a window, with a soak and reboots pending, pages nobody
    interval: 5m
    input_series:
      - &up {series: 'nodegate_policy_valid{pod="a"}', values: 1+0x2600}
      - {series: 'nodegate_certificate_expiry_timestamp_seconds{pod="a"}', values: 10000000+0x2016}
      - {series: 'nodegate_gate_state{gate="night",kind="window",state="closed"}', values: 1+0x2016}
      - {series: 'nodegate_gate_state{gate="builds",kind="noPods",state="closed"}', values: 1+0x2016}
      - {series: 'nodegate_gate_state{gate="day-apart",kind="soak",state="closed"}', values: 1+0x2016}
      - {series: 'nodegate_gate_state{gate="alerts",kind="alerts",state="closed"}', values: 0+0x2016}
      - {series: 'nodegate_gate_state{gate="alerts",kind="alerts",state="unknown"}', values: 1 1 1 0+0x2013}
      - {series: 'nodegate_run_phase{run="r",phase="Waiting",reason="GatesClosed"}', values: 1+0x2016}
      - {series: 'nodegate_run_expected_wait{run="r"}', values: 1+0x2016}
      - {series: 'nodegate_run_last_progress_timestamp_seconds{run="r"}', values: 0+0x2016}
      - {series: 'nodegate_run_without_snapshot{run="r"}', values: 0+0x2016}
      - {series: nodegate_kubernetes_versions, values: 2+0x2016}
      - {series: nodegate_pending_reboots, values: 3+0x2016}
      - {series: 'nodegate_schedule_ready{schedule="s"}', values: 1+0x2016}
      - {series: 'nodegate_notifications_total{result="sent"}', values: 0+1x2016}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[7d])', eval_time: 7d, exp_samples: []}

  - name: a run stalls 90 minutes after its normal wait ends, not at once
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_run_phase{run="r",phase="Waiting",reason="GatesClosed"}', values: 1+0x100}
      - {series: 'nodegate_run_expected_wait{run="r"}', values: 1+0x60 0+0x40}
      - {series: 'nodegate_run_last_progress_timestamp_seconds{run="r"}', values: 0+0x60 18000+0x40}
      - {series: 'nodegate_run_phase{run="done",phase="Succeeded"}', values: 1+0x100}
      - {series: 'nodegate_run_last_progress_timestamp_seconds{run="done"}', values: 0+0x100}
      - {series: 'nodegate_run_phase{run="busy",phase="Running"}', values: 1+0x100}
      - {series: 'nodegate_run_last_progress_timestamp_seconds{run="busy"}', values: 0+300x100}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 6h25m, exp_samples: []}
      - {expr: *firing, eval_time: 6h45m, exp_samples: [{labels: '{alertname="NodegateRunStalled"}', value: 1}]}
    alert_rule_test:
      - alertname: NodegateRunStalled
        eval_time: 6h45m
        exp_alerts:
          - exp_labels: {run: r, severity: warning}
            exp_annotations:
              summary: Run r has made no progress for 90 minutes.
              description: It is not waiting for a window, a soak or a person. Run `nodegate status r`.

  - name: trouble in a run alerts once and ends with it
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_run_phase{run="f",phase="Failed",pod="a"}', values: 1 1 1 stale}
      - {series: 'nodegate_run_phase{run="f",phase="Failed",pod="b"}', values: _ _ 1 1 stale}
      - {series: 'nodegate_run_phase{run="d",phase="Waiting",reason="DrainBlocked"}', values: 1+0x3 stale}
      - {series: 'nodegate_run_without_snapshot{run="d"}', values: 1+0x3 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NodegateRunFailed"}', value: 1}
          - {labels: '{alertname="NodegateDrainBlocked"}', value: 1}
          - {labels: '{alertname="NodegateRunWithoutSnapshot"}', value: 1}
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: a failure is critical only once a node may have been touched
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_run_phase{run="a",phase="Failed",reason="PreflightFailed"}', values: 1+0x3}
      - {series: 'nodegate_run_phase{run="b",phase="Failed",reason="StepFailed"}', values: 1+0x3}
    promql_expr_test:
      - expr: count by (run, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{run="a",severity="warning"}', value: 1}
          - {labels: '{run="b",severity="critical"}', value: 1}

  - name: one replica is enough, and none is an alert
    interval: 5m
    input_series:
      - {series: 'nodegate_policy_valid{pod="a"}', values: 1 stale}
      - {series: 'nodegate_policy_valid{pod="b"}', values: 1+0x11 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 1h5m, exp_samples: []}
      - {expr: *firing, eval_time: 1h10m, exp_samples: [{labels: '{alertname="NodegateWebhookDown"}', value: 1}]}

  - name: failed calls alert, but refusals and other webhooks' failures do not
    interval: 5m
    input_series:
      - *up
      - {series: 'apiserver_admission_webhook_rejection_count{name="cordon.nodegate.dev",error_type="no_error"}', values: 0+5x36}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: 0+5x36}
      - {series: 'apiserver_admission_webhook_rejection_count{name="cordon.nodegate.dev",error_type="calling_webhook_error"}', values: 0+0x12 1+1x6 7+0x17}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="eviction.nodegate.dev"}', values: 0+0x26 1+1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 1h, exp_samples: []}
      - {expr: *firing, eval_time: 1h30m, exp_samples: &unreachable [{labels: '{alertname="NodegateWebhookUnreachable"}', value: 1}]}
      - {expr: *firing, eval_time: 2h, exp_samples: []}
      - {expr: *firing, eval_time: 2h50m, exp_samples: *unreachable}

  - name: faults of the gatekeeper alert even if only one replica has them
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_policy_valid{pod="b"}', values: 0+0x80}
      - {series: 'nodegate_certificate_expiry_timestamp_seconds{pod="a"}', values: 10000000+0x80}
      - {series: 'nodegate_certificate_expiry_timestamp_seconds{pod="b"}', values: 86400+0x80}
      - {series: 'nodegate_gate_state{gate="alerts",kind="alerts",state="unknown",pod="a"}', values: 0+0x80}
      - {series: 'nodegate_gate_state{gate="alerts",kind="alerts",state="unknown",pod="b"}', values: 1+0x80}
      - {series: 'nodegate_longest_cordon_seconds{pod="a"}', values: 0+300x80}
      - {series: 'nodegate_schedule_ready{schedule="s"}', values: 0+0x80}
      - {series: 'nodegate_notification_secret_valid{pod="b"}', values: 0+0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 3h55m
        exp_samples:
          - &invalid {labels: '{alertname="NodegatePolicyInvalid"}', value: 1}
          - &expiring {labels: '{alertname="NodegateCertificateExpiring"}', value: 1}
          - &unknown {labels: '{alertname="NodegateGateUnknown"}', value: 1}
          - &undelivered {labels: '{alertname="NodegateNotificationsFailing"}', value: 1}
      - expr: *firing
        eval_time: 6h
        exp_samples:
          - *invalid
          - *expiring
          - *unknown
          - *undelivered
          - {labels: '{alertname="NodegateNodeCordonedTooLong"}', value: 1}
          - {labels: '{alertname="NodegateScheduleNotReady"}', value: 1}

  - name: a lost notification alerts for an hour
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_notifications_total{result="failed"}', values: 0 0 1+0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: [*undelivered]}
      - {expr: *firing, eval_time: 2h, exp_samples: []}

  - name: a day of a closed gate or of skew alerts, across a restart
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_gate_state{gate="alerts",kind="alerts",state="closed",pod="a"}', values: 1+0x100 stale}
      - {series: 'nodegate_gate_state{gate="alerts",kind="alerts",state="closed",pod="b"}', values: _x102 1+0x200}
      - {series: 'nodegate_kubernetes_versions{pod="a"}', values: 2+0x100 stale}
      - {series: 'nodegate_kubernetes_versions{pod="b"}', values: _x102 2+0x200}
      - {series: 'nodegate_run_phase{run="r",phase="Aborted"}', values: 1+0x300}
    promql_expr_test:
      - {expr: *firing, eval_time: 23h55m, exp_samples: []}
      - expr: *firing
        eval_time: 1d
        exp_samples:
          - {labels: '{alertname="NodegateGateClosedTooLong"}', value: 1}
          - {labels: '{alertname="NodegateVersionSkew"}', value: 1}

  - name: a node that has not recovered alerts, and the waits of a healthy run do not
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_gate_state{gate="smoke",kind="smokeTest",state="closed",cluster="hurt"}', values: 1+0x300}
      - {series: 'nodegate_gate_state{gate="recovered",kind="workloadsRecovered",state="closed",cluster="well"}', values: 1 1 0 1 1 0 1 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{alertname="NodegateNodeNotRecovered",cluster="hurt"}', value: 1}]

  - name: a full budget alerts only where no run is using it
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_gate_state{gate="one",kind="budget",state="closed",cluster="idle"}', values: 1+0x300}
      - {series: 'nodegate_gate_state{gate="one",kind="budget",state="closed",cluster="busy"}', values: 1+0x300}
      - {series: 'nodegate_run_phase{run="r",phase="Running",cluster="busy"}', values: 1+0x300}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 1d
        exp_samples: [{labels: '{alertname="NodegateGateClosedTooLong",cluster="idle"}', value: 1}]

  - name: reboots are starved where the backlog never shrinks, or a forgotten run holds up their schedule
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_pending_reboots{cluster="stuck"}', values: 2+0x1000 3+0x1400}
      - {series: 'nodegate_pending_reboots{cluster="slow"}', values: 3+0x1000 2+0x1400}
      - {series: 'nodegate_schedule_ready{cluster="held",schedule="s",mode="Reboots"}', values: 1+0x2400}
      - {series: 'nodegate_run_phase{cluster="held",run="r",phase="Paused",reason="Paused"}', values: 1+0x2400}
      - {series: 'nodegate_schedule_ready{cluster="paused",schedule="s",mode="Report"}', values: 1+0x2400}
      - {series: 'nodegate_run_phase{cluster="paused",run="r",phase="Paused",reason="Paused"}', values: 1+0x2400}
      - {series: 'nodegate_schedule_ready{cluster="idle",schedule="s",mode="Reboots"}', values: 1+0x2400}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 8d1h
        exp_samples:
          - {labels: '{alertname="NodegateRebootsStarved",cluster="stuck"}', value: 1}
          - {labels: '{alertname="NodegateRebootsStarved",cluster="held"}', value: 1}

  - name: one node starves while others are rebooted every day
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_pending_reboots{cluster="one"}', values: 3+0x1000 2+0x1000 1+0x400}
      - {series: 'nodegate_node_reboot_required_timestamp_seconds{cluster="one",node="a"}', values: 0+0x2400}
      - {series: 'nodegate_pending_reboots{cluster="none"}', values: 2+0x1000 1+0x1400}
      - {series: 'nodegate_node_reboot_required_timestamp_seconds{cluster="none",node="a"}', values: 0+0x1000}
      - {series: 'nodegate_node_reboot_required_timestamp_seconds{cluster="none",node="b"}', values: _x900 270000+0x1500}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 8d1h
        exp_samples: [{labels: '{alertname="NodegateRebootsStarved",cluster="one"}', value: 1}]

  - name: a probe that keeps failing is reported, and so is a look that never ends
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_node_reboot_unknown_timestamp_seconds{cluster="failing",node="a"}', values: 0+0x60}
      - {series: 'nodegate_node_reboot_unknown_timestamp_seconds{cluster="once",node="a"}', values: 0+0x12}
      - {series: 'nodegate_reboot_check_due_timestamp_seconds{cluster="stuck",schedule="s"}', values: 0+0x60}
      - {series: 'nodegate_reboot_check_due_timestamp_seconds{cluster="sound",schedule="s"}', values: 0+300x60}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 4h
        exp_samples:
          - {labels: '{alertname="NodegateRebootsUnknown",cluster="failing"}', value: 1}
          - {labels: '{alertname="NodegateRebootsUnknown",cluster="stuck"}', value: 1}

  - name: a request that is blocked, or held or kept waiting for a day, is reported
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_request_phase_timestamp_seconds{request="blocked",phase="Draining",reason="DrainBlocked"}', values: 0+0x300}
      - {series: 'nodegate_request_phase_timestamp_seconds{request="held",phase="Drained",reason="Drained"}', values: 0+0x300}
      - {series: 'nodegate_request_phase_timestamp_seconds{request="waiting",phase="Waiting",reason="GatesClosed"}', values: 0+0x300}
      - {series: 'nodegate_request_phase_timestamp_seconds{request="weekly",phase="Waiting",reason="WindowOrSoak"}', values: 0+0x2400}
    promql_expr_test:
      - expr: &requests 'count by (alertname, request) (ALERTS{alertstate="firing"})'
        eval_time: 23h
        exp_samples: [{labels: '{alertname="NodegateRequestStuck",request="blocked"}', value: 1}]
      - expr: *requests
        eval_time: 1d1h
        exp_samples:
          - {labels: '{alertname="NodegateRequestStuck",request="blocked"}', value: 1}
          - {labels: '{alertname="NodegateRequestStuck",request="waiting"}', value: 1}
          - {labels: '{alertname="NodegateRequestHeldTooLong",request="held"}', value: 1}
      - expr: *requests
        eval_time: 8d1h
        exp_samples: [{labels: '{alertname="NodegateRequestStuck",request="weekly"}', value: 1}]

  - name: a node's alerts are quieted for two hours at most
    interval: 5m
    input_series:
      - *up
      - {series: 'nodegate_node_maintenance_start_timestamp_seconds{node="a",address="10.0.0.1",pod="a"}', values: 0+0x40}
    promql_expr_test:
      - expr: count by (alertname, node, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h55m
        exp_samples:
          - {labels: '{alertname="NodegateNodeInMaintenance",node="a",instance="a"}', value: 1}
          - {labels: '{alertname="NodegateNodeInMaintenance",node="a",instance="10.0.0.1:9100"}', value: 1}
      - {expr: *firing, eval_time: 2h5m, exp_samples: []}
