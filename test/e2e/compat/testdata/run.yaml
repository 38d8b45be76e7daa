# Written for 0.1.0. Change nothing here to suit a later release.
version: v1.34.3
reboot: Always
snapshot: {skip: true}
nodes: {matchExpressions: [{key: pool, operator: In, values: [canary, web]}]}
pools:
  - {name: canary, selector: {matchLabels: {pool: canary}}}
  - {name: web, selector: {matchLabels: {pool: web}}, maxUnavailable: 4}
executor:
  job:
    # The Jobs keep off the nodes that are being drained.
    template: &job {spec: {template: {spec: {nodeSelector: {pool: edge}, containers: [{name: work, image: example.com/work}]}}}}
hooks:
  - {name: sync, when: BeforeReboot, template: *job}
