apiVersion: v1
kind: ServiceAccount
metadata:
  name: kured
  namespace: kube-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kured
  namespace: kube-system
spec:
  selector:
    matchLabels:
      name: kured
  template:
    metadata:
      labels:
        name: kured
    spec:
      serviceAccountName: kured
      nodeSelector:
        kubernetes.io/os: linux
      volumes:
        - name: sentinel
          hostPath:
            path: /var/run
      containers:
        - name: kured
          image: example.com/kubereboot/kured:1.20.0
          command:
            - /usr/bin/kured
          args:
            - --reboot-sentinel=/sentinel/reboot-required
            - --prometheus-url=http://prometheus.monitoring:9090
            - --alert-filter-regexp=^(RebootRequired|KuredNodeWasNotDrained)$
            - --alert-firing-only
            - --blocking-pod-selector=app=backup,phase=copy
            - --reboot-days=mo,tu,we,th,fr
            - --start-time
            - 2am
            - --end-time=6am
            - --lock-release-delay=30m
            - --drain-timeout=45m
            - --force-reboot=true
          env:
            - name: KURED_NODE_ID
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: KURED_TIME_ZONE
              value: Europe/London
            - name: KURED_CONCURRENCY
              value: "2"
          volumeMounts:
            - name: sentinel
              mountPath: /sentinel
              readOnly: true
