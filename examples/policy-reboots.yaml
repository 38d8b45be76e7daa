# Reboots, by kured or by nodegate: one node a night, and only in a healthy cluster.
apiVersion: nodegate.dev/v1alpha1
kind: Policy
action: enforce
gates:
  - name: alerts
    alerts:
      prometheus: {url: "http://prometheus.monitoring:9090"}
      # Watchdog and InfoInhibitor never block.
      ignore: ['alertname=~"RebootRequired|KuredNodeWasNotDrained"']
  - {name: nodes, nodesReady: {maxNotReady: 0}}
  - {name: calico, podsReady: {namespace: calico-system, selector: k8s-app=calico-node}}
  - {name: one-at-a-time, budget: {maxUnavailable: 1}}
  - {name: day-apart, soak: {duration: 24h}}
  - {name: night, window: {from: "02:00", to: "06:00", timeZone: Europe/London}}
rules:
  - {name: kured, match: {users: ["system:serviceaccount:*:kured"]}}
  - {name: reboots, match: {operations: [reboot]}}
  - {name: everyone, gates: [alerts, nodes, calico, one-at-a-time]}
