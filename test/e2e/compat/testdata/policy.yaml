# Written for 0.1.0. Change nothing here to suit a later release.
apiVersion: nodegate.dev/v1alpha1
kind: Policy
action: enforce
gates:
  - name: alerts
    alerts:
      prometheus: &prometheus {url: "$PROMETHEUS"}
      block: ['severity=~"warning|critical"']
      ignore: [{matchers: 'team="sandbox"', until: "2999-01-31"}]
      targetLabels: [node]
      interval: 1s
  - {name: scraped, promql: {prometheus: *prometheus, query: vector(1), closedWhen: zero}}
  - {name: nodes, nodesReady: {maxNotReady: 0, conditions: DiskPressure}}
  - {name: network, podsReady: {namespace: $NAMESPACE, selector: app=network}}
  - {name: backups, noPods: {selector: {app: backup}}}
  - {name: storage, budget: {maxUnavailable: 2, nodes: pool=storage}}
  - {name: workers, budget: {maxUnavailable: 60%, nodes: "pool in (canary, web)"}}
  - {name: settled, soak: {duration: 1d, nodes: pool=database}}
  - {name: night, window: {days: $DISTANT_DAY, from: 2am, to: "06:00", timeZone: America/New_York}}
  - {name: holidays, window: [{days: mon-fri}, {days: [sat, sun]}]}
rules:
  - {name: tools, match: {users: ["system:serviceaccount:*:rebooter"]}, action: allow}
  - {name: runs, match: {operations: [upgrade, reboot]}, gates: [nodes, workers]}
  - {name: people, match: {groups: ["oidc:ops"]}, exclude: {nodes: pool=database}, gates: [night], action: warn}
  - {name: trial, match: {users: [trainee]}, gates: [night], action: audit}
  - {name: storage, match: {nodes: pool=storage}, gates: [storage, backups]}
  - {name: databases, match: {nodes: pool=database}, gates: [scraped, network, settled, holidays]}
  - {name: everyone, gates: [alerts, nodes, backups, night]}
