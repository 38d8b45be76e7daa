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
    pools:
      - name: workers
        maxUnavailable: 2
