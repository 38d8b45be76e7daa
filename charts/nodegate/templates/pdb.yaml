{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  # Unlike minAvailable, this lets a lone replica go. A broken one can always go.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "nodegate.selectorLabels" . | nindent 6 }}
{{- end }}
