apiVersion: v1
kind: ConfigMap
metadata:
  name: nodegate-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
  {{- with .Values.webhook.exemptUsers }}
  annotations:
    # For `nodegate check`: the server never hears of these users.
    nodegate.dev/exempt-users: {{ toJson . | quote }}
  {{- end }}
data:
  # Quoted, so that text arrives byte for byte whatever its indentation and line ends.
  policy.yaml: {{ include "nodegate.policy" . | quote }}
