image:
  # No image is published. Build your own and name it here; see docs/install.md.
  repository: nodegate
  # Empty means the chart's appVersion.
  tag: ""
  # A sha256 digest, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace. The Jobs of a run use them too.
  pullSecrets: []

# The policy, as a map or as text (--set-file policy=policy.yaml).
#
# Unset, it is files/default-policy.yaml: warn unless all other nodes are Ready,
# no other node is out and ten minutes have passed since the last one came back.
#
# A map without `gates` changes that default key by key:
#
#   policy:
#     action: enforce
#
# A map with `gates`, or text, is the whole policy and inherits nothing.
policy:

webhook:
  # What happens to cordons and upgrade Jobs while no replica answers: Fail or
  # Ignore. Empty means Fail if the policy enforces anything.
  failurePolicy: ""
  # How long the API server waits for an answer.
  timeoutSeconds: 5
  # Exact user names whose requests never reach nodegate, even while it is down.
  exemptUsers: []
  # Taint keys that are judged and counted as a cordon, such as medik8s.io/drain.
  # Those of autoscalers and termination handlers are counted in any case.
  drainTaints: []
  # Namespaces whose upgrade Jobs take a slot of the budget. Jobs elsewhere are
  # judged but hold nothing, so a tenant cannot use up the budget. Those of
  # system-upgrade-controller take one wherever it runs.
  jobNamespaces: [system-upgrade, cattle-system]
  # After a refused cordon, refuse that user's pod deletes on the node as well as
  # their evictions. This stops `kubectl drain --disable-eviction`.
  guardPodDeletes: true

upgrader:
  # Run upgrades and reboots. False installs the webhook alone, with no right to
  # evict pods or create Jobs.
  enabled: true
  # Namespaces, besides the release's, in which a run may start a Job from an
  # etcd snapshot CronJob.
  snapshotNamespaces: []

defaults:
  # Add the annotations of the policy's `defaults` to workloads. This grants the
  # right to patch every Deployment, StatefulSet and DaemonSet.
  enabled: false

notifications:
  # A Secret in the release's namespace that says where to send notifications;
  # see docs/notifications.md.
  secretName: ""

certManager:
  # Take the webhook's certificate from cert-manager. Otherwise nodegate issues
  # and rotates its own.
  enabled: false
  # Your own issuer, such as {kind: ClusterIssuer, name: internal-ca}. It must
  # fill in ca.crt. Empty creates a CA for this release.
  issuerRef: {}

crds:
  # Install and upgrade the CustomResourceDefinitions with the release.
  enabled: true
  # Leave them, and so your runs, schedules and overrides, at uninstall.
  keep: true

# See docs/monitoring.md. The labels are whatever your Prometheus or Grafana
# selects by, such as {release: kube-prometheus-stack}.
monitoring:
  # A ServiceMonitor for the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
  # A PrometheusRule with the alerts in files/alerts.yaml.
  rules:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
  # A ConfigMap with files/dashboard.json, for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Every replica serves the webhook; one of them leads the controllers.
replicas: 2

# Enough for 5,000 nodes; see docs/scale.md. A CPU limit would slow every cordon and eviction.
resources:
  requests: {cpu: 20m, memory: 96Mi}
  limits: {memory: 384Mi}

serviceAccount:
  # False uses an account that you made; the chart still binds its roles to it.
  create: true
  # Empty means the release's full name.
  name: ""
  annotations: {}

podDisruptionBudget:
  # Let drains take one replica at a time.
  enabled: true

# A webhook that fails closed should not be preempted.
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# Added to the built-in tolerations of cordons and the control-plane taint.
tolerations: []
podAnnotations: {}
podLabels: {}
# More environment for the server, such as HTTPS_PROXY and NO_PROXY.
env: []

# Replaces the name of the release's objects.
fullnameOverride: ""
