{{- /* Templates, because Helm never upgrades what is in crds/. */}}
{{- if .Values.crds.enabled }}
{{- $kinds := list "gateoverrides" }}
{{- if .Values.upgrader.enabled }}
{{- $kinds = concat $kinds (list "clusterupgrades" "noderequests" "upgradeschedules") }}
{{- end }}
{{- range $kinds }}
{{- $crd := $.Files.Get (printf "files/crds/nodegate.dev_%s.yaml" .) | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "nodegate.labels" $ | fromYaml) }}
{{- if $.Values.crds.keep }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
