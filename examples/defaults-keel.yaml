# Enrols in Keel the workloads of namespaces labelled keel.sh/enrolled=true.
# The chart needs defaults.enabled=true.
apiVersion: nodegate.dev/v1alpha1
kind: Policy
action: warn
gates:
  - {name: nodes, nodesReady: {maxNotReady: 0}}
  - {name: one-at-a-time, budget: {maxUnavailable: 1}}
defaults:
  - namespaceSelector: keel.sh/enrolled=true
    # Left out even if someone labels them: kubeadm and operators own these images.
    excludeNamespaces: [kube-system, calico-system, keel, nodegate]
    optOutLabel: keel.sh/opt-out
    annotations:
      keel.sh/policy: patch
      keel.sh/trigger: poll
      keel.sh/pollSchedule: "@every 1h"
