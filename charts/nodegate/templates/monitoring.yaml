{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodegate.monitoring.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodegate.selectorLabels" $ | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- end }}

{{- with .Values.monitoring.rules }}
{{- if .enabled }}
{{- $disabled := .disabled | default list }}
{{- $unknown := $disabled }}
{{- $groups := ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- range $group := $groups }}
  {{- $kept := list }}
  {{- range $group.rules }}
    {{- $unknown = without $unknown .alert }}
    {{- if not (has .alert $disabled) }}{{ $kept = append $kept . }}{{ end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "monitoring.rules.disabled: no alert is called %s" (join " or " .)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nodegate.monitoring.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodegate.monitoring.metadata" (dict "root" $ "labels" .labels "suffix" "-dashboard") | nindent 2 }}
data:
  nodegate.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}

{{- define "nodegate.monitoring.metadata" -}}
name: {{ include "nodegate.fullname" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- merge (include "nodegate.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}
