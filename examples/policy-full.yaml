apiVersion: nodegate.dev/v1alpha1
kind: Policy
action: enforce                  # enforce | warn | audit; for rules that name none
gates:
  - name: alerts
    alerts:
      prometheus: {url: "http://prometheus.monitoring:9090"}   # or a Service, which a laptop reaches through the API server
      block: ['severity=~"warning|critical"']                  # absent: every firing alert
      ignore: ['alertname=~"RebootRequired|KuredNodeWasNotDrained"']
  - {name: nodes, nodesReady: {maxNotReady: 0}}
  - {name: calico, podsReady: {namespace: calico-system, selector: k8s-app=calico-node}}
  - {name: one-at-a-time, budget: {maxUnavailable: 1}}
  - {name: settled, soak: {duration: 10m}}
  - {name: day-apart, soak: {duration: 24h}}
  - name: night
    window: {days: [mon, tue, wed, thu, fri], from: "02:00", to: "06:00", timeZone: Europe/London}
rules:                           # the first match decides; no rules: every gate applies to everything
  - {name: repairs, match: {users: ["system:serviceaccount:*:node-healthcheck-*"]}, action: allow}
  - {name: people, match: {groups: ["oidc:ops"]}, gates: [alerts, nodes], action: warn}
  - {name: kured, match: {users: ["system:serviceaccount:*:kured"]}, gates: [alerts, nodes, calico, one-at-a-time, day-apart, night]}
  - {name: reboots, match: {operations: [reboot]}, gates: [alerts, nodes, calico, one-at-a-time, day-apart, night]}
  - {name: everyone, gates: [alerts, nodes, calico, one-at-a-time, settled]}
