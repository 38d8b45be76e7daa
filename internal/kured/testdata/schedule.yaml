kind: UpgradeSchedule
apiVersion: nodegate.dev/v1alpha1
metadata:
  name: reboots
spec:
  schedule: '@hourly'
  mode: Reboots
  template:
    reboot: IfRequired
    sentinel:
      path: /var/run/reboot-required
    drain:
      timeout: 45m
      force: true
    nodes:
      matchLabels:
        kubernetes.io/os: linux
      matchExpressions:
        - key: node-role.kubernetes.io/control-plane
          operator: DoesNotExist
        - key: node-role.kubernetes.io/master
          operator: DoesNotExist
    pools:
      - name: workers
        maxUnavailable: 2
