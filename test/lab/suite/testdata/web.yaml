# One replica behind a budget that never allows an eviction: kubectl drain would wait for ever.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.lab/busybox:lab
          command: [sh, -c, "mkdir -p /www; echo ok >/www/index.html; httpd -h /www; trap exit TERM; sleep 86400 & wait"]
          readinessProbe:
            httpGet: {port: 80}
            periodSeconds: 1
            timeoutSeconds: 5
          lifecycle:
            # Until every kube-proxy has stopped sending requests here.
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: default}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: web}
