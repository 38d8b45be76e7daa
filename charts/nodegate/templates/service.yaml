apiVersion: v1
kind: Service
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "nodegate.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
