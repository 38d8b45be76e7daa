# A plain Prometheus rule file; monitoring.rules wraps it in a PrometheusRule.
# Each alert has an entry in docs/runbook.md. Names must start with Nodegate,
# which keeps them from closing an alerts gate. Replicas are aggregated away,
# so that a restart or a new leader neither repeats an alert nor resets it.
groups:
  - name: nodegate.gatekeeper
    rules:
      - alert: NodegateWebhookDown
        expr: absent(nodegate_policy_valid)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No nodegate replica is reporting.
          description: Cordons are now either all refused or all let through, and runs do not advance. Run `nodegate doctor`.
      - alert: NodegateWebhookUnreachable
        # From the API server's own metrics: only it knows that its calls fail.
        expr: |
          sum without (instance, name, operation, type, error_type, rejection_code) (
            increase(apiserver_admission_webhook_rejection_count{name=~".+[.]nodegate[.]dev", error_type="calling_webhook_error"}[10m])
            or increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]nodegate[.]dev"}[10m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server's calls to nodegate keep failing.
          description: Suspect the network path to the pods or the certificate. Run `nodegate doctor`.
      - alert: NodegatePolicyInvalid
        expr: min without (instance, pod) (nodegate_policy_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The nodegate policy is missing or invalid.
          description: The last good policy, if there was one, still applies. Run `nodegate doctor` to see the errors.
      - alert: NodegateCertificateExpiring
        expr: min without (instance, pod) (nodegate_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The nodegate webhook's certificate is not being renewed.
          description: It expires within a week. The server's log says why.
      - alert: NodegateGateUnknown
        expr: max without (instance, pod) (nodegate_gate_state{state="unknown"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Gate {{ $labels.gate }} has had no usable data for 30 minutes.
          description: An unknown gate holds maintenance. Run `nodegate check` to see why.
      - alert: NodegateGateClosedTooLong
        # Windows and soaks are closed by design, and so is a budget that a long run
        # keeps full. A noPods gate is about one node, but here counts pods on any.
        # The gates of recovery have an alert of their own.
        expr: |
          max without (instance, pod) (max_over_time(nodegate_gate_state{state="closed", kind!~"window|soak|noPods|workloadsRecovered|smokeTest"}[10m])) == 1
          unless (
            max without (instance, pod) (nodegate_gate_state{kind="budget"})
            and ignoring (gate, kind, state)
            max without (instance, pod, run, phase, reason) (max_over_time(nodegate_run_phase{phase="Running"}[1h]))
          )
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Gate {{ $labels.gate }} has been closed for a day.
          description: Maintenance that needs it cannot begin. Run `nodegate check` to see the evidence.
      - alert: NodegateNodeNotRecovered
        # A healthy run closes these gates for a minute at each node, and opens them in between.
        expr: max without (instance, pod) (nodegate_gate_state{state="closed", kind=~"workloadsRecovered|smokeTest"}) == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: A node has not recovered from its maintenance.
          description: Gate {{ $labels.gate }} holds every other node. `nodegate check` names the node and what it lacks.
      - alert: NodegateNodeCordonedTooLong
        expr: max without (instance, pod) (nodegate_longest_cordon_seconds) > 4 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node has been cordoned for over four hours.
          description: It uses up the budget. `nodegate doctor` names it.
      - alert: NodegateNodeInMaintenance
        # Not for people: it is the source of the inhibition in examples/alertmanager-inhibition.yaml.
        # Alerts name a node by the label node, or by instance, with its name or node-exporter's address.
        expr: |
          label_replace(max without (instance, pod) (nodegate_node_maintenance_start_timestamp_seconds), "instance", "$1", "node", "(.+)") > time() - 2 * 3600
          or label_replace(max without (instance, pod) (nodegate_node_maintenance_start_timestamp_seconds{address!=""}), "instance", "$1:9100", "address", "(.+)") > time() - 2 * 3600
        labels: {severity: none}
        annotations:
          summary: Node {{ $labels.node }} is in maintenance.
          description: Its own alerts are quiet until it is back, for two hours at most.
  - name: nodegate.runs
    rules:
      - alert: NodegateRunFailed
        expr: max without (instance, pod) (nodegate_run_phase{phase="Failed"}) == 1
        for: 1m
        labels:
          # A run that preflight refused has left no node half done, and can wait for the morning.
          severity: '{{ if eq $labels.reason "PreflightFailed" }}warning{{ else }}critical{{ end }}'
        annotations:
          summary: Run {{ $labels.run }} failed and waits for a person.
          description: Run `nodegate status {{ $labels.run }}`, then retry, skip or abort it.
      - alert: NodegateRunStalled
        # The time of the last progress is moved on by each normal wait, once that has ended.
        expr: |
          time() - max without (instance, pod) (nodegate_run_last_progress_timestamp_seconds) > 90 * 60
          and max without (instance, pod, phase, reason) (nodegate_run_phase{phase=~"Pending|Running|Waiting"}) == 1
          unless max without (instance, pod) (nodegate_run_expected_wait) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Run {{ $labels.run }} has made no progress for 90 minutes.
          description: It is not waiting for a window, a soak or a person. Run `nodegate status {{ $labels.run }}`.
      - alert: NodegateDrainBlocked
        expr: max without (instance, pod, phase) (nodegate_run_phase{reason="DrainBlocked"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Run {{ $labels.run }} could not drain a node in time.
          description: The node is back in service and the run will try again. `nodegate status {{ $labels.run }}` names the pods.
      - alert: NodegateRunWithoutSnapshot
        expr: max without (instance, pod) (nodegate_run_without_snapshot) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Run {{ $labels.run }} is upgrading with no etcd snapshot.
          description: If you have no other backup, run `nodegate pause {{ $labels.run }}` and take one.
      - alert: NodegateVersionSkew
        expr: |
          max without (instance, pod) (max_over_time(nodegate_kubernetes_versions[10m])) > 1
          unless max without (instance, pod, run, phase, reason) (max_over_time(nodegate_run_phase{phase!~"Succeeded|Aborted"}[10m])) == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Kubelets have run different versions for a day, and no run is at work.
          description: An upgrade was left half done. `nodegate plan --to VERSION` shows what remains.
      - alert: NodegateRebootsStarved
        # Any fall in the backlog restarts the count, unless the oldest reboot is still the same. A weekly window fits inside it.
        # Behind a run that waits for a person, a schedule starts no run that could measure the backlog.
        expr: |
          max without (instance, pod) (max_over_time(nodegate_pending_reboots[10m])) > 0
          unless max without (instance, pod) (delta(nodegate_pending_reboots[10m]) < 0)
          or (
            min without (instance, pod, node) (nodegate_node_reboot_required_timestamp_seconds)
            == min without (instance, pod, node) (max_over_time(nodegate_node_reboot_required_timestamp_seconds[20m]))
          )
          or (
            max without (instance, pod, schedule, mode) (max_over_time(nodegate_schedule_ready{mode="Reboots"}[10m]))
            and max without (instance, pod, run, phase, reason) (max_over_time(nodegate_run_phase{reason=~"Paused|AwaitingApproval"}[10m]))
          )
        for: 8d
        labels: {severity: warning}
        annotations:
          summary: Reboots have been held up for eight days.
          description: Run `nodegate status` and `nodegate check --operation reboot`.
      - alert: NodegateRebootsUnknown
        # A look at 5,000 nodes may take an hour.
        expr: |
          count without (node) (max without (instance, pod) (max_over_time(nodegate_node_reboot_unknown_timestamp_seconds[10m])))
          or time() - min without (instance, pod, schedule) (nodegate_reboot_check_due_timestamp_seconds) > 3600
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: It is not known whether some nodes need a reboot.
          description: Run `nodegate status` to see which could not be asked, and why.
      - alert: NodegateRequestStuck
        # A drain or a verification that has failed says so at once. A weekly window fits inside eight days.
        expr: |
          max without (instance, pod, phase, reason) (
            nodegate_request_phase_timestamp_seconds{reason=~"DrainBlocked|PodsArrived|VerificationFailed|APIError"}
            or nodegate_request_phase_timestamp_seconds{phase!="Drained", reason!="WindowOrSoak"} < time() - 86400
            or nodegate_request_phase_timestamp_seconds{phase!="Drained"} < time() - 8 * 86400
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Request {{ $labels.request }} for {{ $labels.node }} gets no further.
          description: Run `nodegate status` to see what it waits for.
      - alert: NodegateRequestHeldTooLong
        expr: time() - max without (instance, pod, phase, reason) (nodegate_request_phase_timestamp_seconds{phase="Drained"}) > 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Request {{ $labels.request }} has held {{ $labels.node }} for a day.
          description: It fills the budget. If the work is done, run `nodegate release {{ $labels.node }}`.
      - alert: NodegateScheduleNotReady
        expr: min without (instance, pod, mode) (min_over_time(nodegate_schedule_ready[10m])) == 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Schedule {{ $labels.schedule }} is invalid or cannot look for releases.
          description: It starts no runs. Run `kubectl describe upgradeschedule {{ $labels.schedule }}`.
      - alert: NodegateNotificationsFailing
        expr: |
          sum without (instance, pod, result) (increase(nodegate_notifications_total{result!="sent"}[1h])) > 0
          or min without (instance, pod) (nodegate_notification_secret_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: nodegate cannot deliver notifications.
          description: Check the Events of the notification Secret and the server's log.
