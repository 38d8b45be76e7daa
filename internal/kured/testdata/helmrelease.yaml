apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: &name kured
  namespace: kube-system
spec:
  interval: 1h
  chart:
    spec:
      chart: *name
      sourceRef:
        kind: HelmRepository
        name: kubereboot
  values:
    fullnameOverride: *name
    configuration:
      prometheusUrl: http://prometheus.monitoring:9090
      alertFilterRegexp: ^(RebootRequired|KuredNodeWasNotDrained)$
      alertFiringOnly: true
      blockingPodSelector:
        - app=backup,phase=copy
      rebootDays: [mo, tu, we, th, fr]
      startTime: 2am
      endTime: "6:00"
      timeZone: Europe/London
      lockReleaseDelay: 30m
      drainTimeout: 45m
      concurrency: 2
    tolerations:
      - key: dedicated
        operator: Exists
