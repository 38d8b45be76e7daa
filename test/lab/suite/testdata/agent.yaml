# A DaemonSet on the pod network, which cannot start on a node whose CNI is broken.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: default}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers:
        - name: agent
          image: registry.lab/busybox:lab
          command: [sh, -c, "trap exit TERM; sleep 86400 & wait"]
