{{- /* The fields that every webhook has. No caBundle: the process or cert-manager writes it. */}}
{{- define "nodegate.webhook" -}}
admissionReviewVersions: [v1]
matchPolicy: Equivalent
timeoutSeconds: {{ .root.Values.webhook.timeoutSeconds }}
failurePolicy: {{ .failurePolicy }}
sideEffects: {{ .sideEffects | default "None" }}
clientConfig:
  service:
    name: {{ include "nodegate.fullname" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
    path: {{ .path }}
    port: 443
{{- end }}

{{- define "nodegate.webhook.metadata" -}}
name: {{ include "nodegate.fullname" . }}
labels:
  {{- include "nodegate.labels" . | nindent 2 }}
{{- if .Values.certManager.enabled }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "nodegate.fullname" . }}
{{- end }}
{{- end }}

{{- /* A match condition that leaves out our own service account and the exempt users. */}}
{{- define "nodegate.webhook.notExempt" -}}
{{- $self := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "nodegate.serviceAccountName" .) }}
{{- $users := prepend (.Values.webhook.exemptUsers | default list) $self -}}
- name: not-exempt
  expression: {{ printf "!(request.userInfo.username in %s)" (toJson $users) | toJson }}
{{- end }}

{{- /* A CEL expression: the Node in the variable .node is cordoned or drain-tainted. */}}
{{- define "nodegate.webhook.outOfService" -}}
({{ .node }}.?spec.?unschedulable.orValue(false)
{{- with .root.Values.webhook.drainTaints }} || {{ $.node }}.?spec.?taints.orValue([]).exists(t, t.key in {{ toJson . }} && t.effect != 'PreferNoSchedule'){{ end }})
{{- end }}

{{- /* Fail when the policy enforces anything: a broken network is when reboots must stop. */}}
{{- define "nodegate.webhook.gateFailurePolicy" -}}
{{- $policy := include "nodegate.policy" . | fromYaml }}
{{- $result := "Ignore" }}
{{- $rules := $policy.rules | default dict }}
{{- /* A policy may give a lone rule without a list. */}}
{{- range kindIs "map" $rules | ternary (list $rules) $rules }}
{{- if eq (.action | default $policy.action | default "enforce" | lower) "enforce" }}{{ $result = "Fail" }}{{ end }}
{{- end }}
{{- .Values.webhook.failurePolicy | default $result }}
{{- end }}

{{- /* Selectors cannot say "or", so each label that marks upgrade work has a webhook of its own. */}}
{{- define "nodegate.webhook.upgradeSelectors" -}}
labelled:
  - {key: nodegate.dev/upgrade, operator: In, values: ["true"]}
system-upgrade:
  - {key: nodegate.dev/upgrade, operator: NotIn, values: ["true"]}
  - {key: upgrade.cattle.io/node, operator: Exists}
{{- end }}

{{- $gateFailurePolicy := include "nodegate.webhook.gateFailurePolicy" . }}
{{- $upgradeSelectors := include "nodegate.webhook.upgradeSelectors" . | fromYaml -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "nodegate.webhook.metadata" . | nindent 2 }}
webhooks:
  - name: cordon.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "path" "/cordon" "failurePolicy" $gateFailurePolicy "sideEffects" "NoneOnDryRun") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE], scope: Cluster}
    matchConditions:
      - name: leaves-service
        expression: >-
          {{ include "nodegate.webhook.outOfService" (dict "root" . "node" "object") }} &&
          !{{ include "nodegate.webhook.outOfService" (dict "root" . "node" "oldObject") }}
      - name: is-ready
        expression: >-
          oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
      - name: no-break-glass
        expression: >-
          object.metadata.?annotations[?'nodegate.dev/break-glass'].orValue('') in
          ['', oldObject.metadata.?annotations[?'nodegate.dev/break-glass'].orValue('')] ||
          !authorizer.group('nodegate.dev').resource('gateoverrides').check('create').allowed()
  - name: eviction.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "path" "/eviction" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    matchConditions:
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
  {{- if .Values.webhook.guardPodDeletes }}
  - name: pod-delete.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "path" "/eviction" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    matchConditions:
      - name: is-on-a-node
        expression: oldObject.spec.?nodeName.orValue('') != '' && !has(oldObject.metadata.deletionTimestamp)
      - name: not-kubernetes-itself
        expression: >-
          !request.userInfo.username.matches('^system:(node:.*|kube-scheduler|kube-controller-manager)$') &&
          !request.userInfo.username.matches('^system:serviceaccount:kube-system:((replicaset|replication|statefulset|daemon-set|job|node|namespace)-controller|(pod|generic)-garbage-collector)$')
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
  {{- end }}
  {{- range $name, $selector := $upgradeSelectors }}
  - name: {{ $name }}.job.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" $ "path" "/job" "failurePolicy" $gateFailurePolicy "sideEffects" "NoneOnDryRun") | nindent 4 }}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        {{- toYaml $selector | nindent 8 }}
    matchConditions:
      - name: starts
        expression: >-
          !object.spec.?suspend.orValue(false) &&
          (request.operation == 'CREATE' || oldObject.spec.?suspend.orValue(false))
      {{- include "nodegate.webhook.notExempt" $ | nindent 6 }}
  {{- end }}
  - name: policy.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "path" "/policy" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    matchConditions:
      - name: is-the-policy
        expression: object.metadata.?name.orValue('') == 'nodegate-policy'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "nodegate.webhook.metadata" . | nindent 2 }}
webhooks:
  - name: override.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "path" "/override" "failurePolicy" "Fail") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [nodegate.dev], apiVersions: [v1alpha1], resources: [gateoverrides], operations: [CREATE, UPDATE], scope: Cluster}
    matchConditions:
      - name: writes-the-spec
        expression: request.operation == 'CREATE' || object.?spec != oldObject.?spec
  {{- range $name, $selector := $upgradeSelectors }}
  - name: {{ $name }}.steer.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" $ "path" "/steer" "failurePolicy" "Ignore") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        {{- toYaml $selector | nindent 8 }}
    matchConditions:
      {{- include "nodegate.webhook.notExempt" $ | nindent 6 }}
  {{- end }}
  {{- if .Values.defaults.enabled }}
  - name: defaults.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "path" "/defaults" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE], scope: Namespaced}
    {{- /* Our own account is not left out: its empty patches are how existing workloads get here. */}}
    matchConditions:
      - name: not-exempt
        expression: {{ printf "!(request.userInfo.username in %s)" (.Values.webhook.exemptUsers | default list | toJson) | toJson }}
  {{- end }}
