apiVersion: v1
kind: ConfigMap
metadata:
  name: nodegate-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
data:
  # Quoted, so that text arrives byte for byte whatever its indentation and line ends.
  policy.yaml: {{ include "nodegate.policy" . | quote }}
