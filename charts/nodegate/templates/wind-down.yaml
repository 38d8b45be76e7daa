{{- /*
A tool that simply applies the rendered manifests would run this Job, and abort runs. So it is
only for Helm itself, under which lookup finds something, and for Argo CD, which knows Helm's hooks.
*/}}
{{- if or (lookup "v1" "Namespace" "" "kube-system") (.Capabilities.APIVersions.Has "argoproj.io/v1alpha1/Application") }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "nodegate.fullname" . | trunc 53 | trimSuffix "-" }}-wind-down
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  # The pod may sit on the node that a run reboots. Only its own "not in time" is final.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  # Within Helm's five minutes, also for a pod that cannot start.
  activeDeadlineSeconds: 280
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        # With the name a run's drain leaves it; without the instance the Service does not select it.
        {{- merge (dict "app.kubernetes.io/name" "nodegate" "nodegate.dev/step" "wind-down") (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "nodegate.pod" . | nindent 6 }}
      containers:
        - name: nodegate
          {{- include "nodegate.container" . | nindent 10 }}
          args:
            - wind-down
            - --namespace={{ .Release.Namespace }}
            - --upgrader={{ .Values.upgrader.enabled | default false }}
{{- end }}
