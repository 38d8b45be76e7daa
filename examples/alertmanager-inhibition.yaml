# Merge this into Alertmanager's configuration. It quiets a node's own alerts while the node is in
# maintenance, for two hours at most. The source is one of nodegate's shipped alerts.
#
# An alerts gate takes no notice of inhibitions, so those alerts still hold every other node.
route:
  receiver: people
  routes:
    - matchers: [alertname="NodegateNodeInMaintenance"]
      receiver: nobody
receivers:
  - name: people
  - name: nobody
inhibit_rules:
  # Where one Alertmanager serves several clusters, the label cluster keeps their nodes apart.
  - source_matchers: [alertname="NodegateNodeInMaintenance"]
    target_matchers: [alertname!~"Nodegate.*"]
    equal: [cluster, node]
  - source_matchers: [alertname="NodegateNodeInMaintenance"]
    target_matchers: [alertname!~"Nodegate.*"]
    equal: [cluster, instance]
