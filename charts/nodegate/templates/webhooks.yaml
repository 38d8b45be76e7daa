{{- /* The fields that every webhook has. No caBundle, which the process or cert-manager writes,
and no path: the process writes a secret one, and takes the handler from the last part of the name. */}}
{{- define "nodegate.webhook" -}}
admissionReviewVersions: [v1]
matchPolicy: Equivalent
timeoutSeconds: {{ .timeoutSeconds | default .root.Values.webhook.timeoutSeconds }}
failurePolicy: {{ .failurePolicy }}
sideEffects: {{ .sideEffects | default "None" }}
clientConfig:
  service:
    name: {{ include "nodegate.fullname" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
    port: 443
{{- end }}

{{- define "nodegate.webhook.metadata" -}}
name: {{ include "nodegate.fullname" . }}
labels:
  {{- include "nodegate.labels" . | nindent 2 }}
annotations:
  # AKS would rewrite each namespaceSelector, which Helm 4 and Argo CD then take for a conflict.
  admissions.enforcer/disabled: "true"
{{- if .Values.certManager.enabled }}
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

{{- /* A CEL expression: the Node was Ready before this write. */}}
{{- define "nodegate.webhook.wasReady" -}}
oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
{{- end }}

{{- /* A CEL expression: the user's machine goes down whatever we answer. Package gates says the same. */}}
{{- define "nodegate.webhook.isRemover" -}}
(request.userInfo.username == 'system:node:' + object.metadata.name || request.userInfo.username.matches('^system:serviceaccount:[^:]*:.*(cluster-autoscaler|karpenter|termination-handler|fleetlock)'))
{{- end }}

{{- /* A CEL expression: the Job in the variable . starts no pod. */}}
{{- define "nodegate.webhook.paused" -}}
({{ . }}.spec.?suspend.orValue(false) || {{ . }}.spec.?parallelism.orValue(1) == 0)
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
  - {key: nodegate.dev/upgrade, operator: NotIn, values: ["true", "false"]}
  - {key: upgrade.cattle.io/node, operator: Exists}
{{- end }}

{{- $gateFailurePolicy := include "nodegate.webhook.gateFailurePolicy" . }}
{{- $upgradeSelectors := include "nodegate.webhook.upgradeSelectors" . | fromYaml -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "nodegate.webhook.metadata" . | nindent 2 }}
webhooks:
  {{- range $remover := list false true }}
  {{- with $ }}
  - name: {{ if $remover }}remover.{{ end }}cordon.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" ($remover | ternary "Ignore" $gateFailurePolicy) "sideEffects" "NoneOnDryRun") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE], scope: Cluster}
    matchConditions:
      - name: leaves-service
        expression: >-
          {{ include "nodegate.webhook.outOfService" (dict "root" . "node" "object") }} &&
          !{{ include "nodegate.webhook.outOfService" (dict "root" . "node" "oldObject") }}
      - name: is-ready
        expression: >-
          {{ include "nodegate.webhook.wasReady" . }}
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
      - name: by-whom
        expression: >-
          {{ if not $remover }}!{{ end }}{{ include "nodegate.webhook.isRemover" . }}
      - name: no-break-glass
        expression: >-
          object.metadata.?annotations[?'nodegate.dev/break-glass'].orValue('') in
          ['', oldObject.metadata.?annotations[?'nodegate.dev/break-glass'].orValue('')] ||
          !authorizer.group('nodegate.dev').resource('gateoverrides').check('create').allowed()
      - name: no-containment
        expression: >-
          object.metadata.?annotations[?'nodegate.dev/contained-by'].orValue('') != request.userInfo.username ||
          object.metadata.?annotations[?'nodegate.dev/contained-at'].orValue('') in
          ['', oldObject.metadata.?annotations[?'nodegate.dev/contained-at'].orValue('')] ||
          !authorizer.group('nodegate.dev').resource('gateoverrides').check('create').allowed()
  {{- end }}
  {{- end }}
  {{- /* Admitted work and fencing must be able to finish while we are down. A containment admits none. */}}
  {{- range $contained := list false true }}
  - name: {{ if $contained }}contained.{{ end }}drain.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" $ "failurePolicy" ($contained | ternary $gateFailurePolicy "Ignore") "sideEffects" "NoneOnDryRun") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE], scope: Cluster}
    matchConditions:
      {{- /* nodegate drain asks with a write that changes nothing. */}}
      - name: asks-to-drain
        expression: >-
          request.?options.?fieldManager.orValue('') == 'nodegate-drain-request' &&
          {{ include "nodegate.webhook.outOfService" (dict "root" $ "node" "oldObject") }} &&
          {{ if not $contained }}!{{ end }}(oldObject.metadata.?annotations[?'nodegate.dev/contained-by'].hasValue() &&
          {{ include "nodegate.webhook.wasReady" $ }})
      {{- include "nodegate.webhook.notExempt" $ | nindent 6 }}
  {{- end }}
  - name: lock.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" $gateFailurePolicy "sideEffects" "NoneOnDryRun") | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      {{- /* A release adds no node and no time, so it never comes here. Nor does a person's lock. */}}
      - name: takes-kureds-lock
        expression: >-
          object.metadata.?annotations.orValue({}).exists(key,
          (key == 'weave.works/kured-node-lock' || object.metadata.annotations[key].matches('^[{]"(nodeID|maxOwners)":')) &&
          object.metadata.annotations[key].findAll('"(nodeID|created)" *: *"[^"]*"').exists(part,
          !part.endsWith('"manual"') && !oldObject.metadata.?annotations[?key].orValue('').contains(part)))
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
      - name: may-cordon
        expression: authorizer.group('').resource('nodes').check('patch').allowed()
  - name: eviction.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Ignore" "sideEffects" "NoneOnDryRun") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    matchConditions:
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
  {{- if .Values.webhook.guardPodDeletes }}
  - name: pod-delete.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Ignore" "timeoutSeconds" 1) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    {{- /* The process adds a condition that lists the users whose cordon it has refused. */}}
    matchConditions:
      - name: is-on-a-node
        expression: oldObject.spec.?nodeName.orValue('') != '' && !has(oldObject.metadata.deletionTimestamp)
  {{- end }}
  {{- range $name, $selector := $upgradeSelectors }}
  - name: {{ $name }}.job.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" $ "failurePolicy" $gateFailurePolicy "sideEffects" "NoneOnDryRun") | nindent 4 }}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        {{- toYaml $selector | nindent 8 }}
    matchConditions:
      - name: starts
        expression: >-
          !{{ include "nodegate.webhook.paused" "object" }} &&
          (request.operation == 'CREATE' || {{ include "nodegate.webhook.paused" "oldObject" }})
      {{- include "nodegate.webhook.notExempt" $ | nindent 6 }}
  {{- end }}
  - name: policy.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Ignore") | nindent 4 }}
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
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Fail") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [nodegate.dev], apiVersions: [v1alpha1], resources: [gateoverrides], operations: [CREATE, UPDATE], scope: Cluster}
    matchConditions:
      - name: writes-the-spec
        expression: request.operation == 'CREATE' || object.?spec != oldObject.?spec
  {{- range $name, $selector := $upgradeSelectors }}
  - name: {{ $name }}.steer.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" $ "failurePolicy" "Ignore") | nindent 4 }}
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
  - name: suspend.pause.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: nodegate.dev/upgrade, operator: NotIn, values: ["false"]}
        - {key: upgrade.cattle.io/controller, operator: Exists}
    matchConditions:
      - name: waits-for-its-start
        expression: object.spec.?parallelism.orValue(1) == 0 && !object.spec.?suspend.orValue(false)
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
  {{- /* A start that passed without us would leave the Job suspended. Its controller tries again. */}}
  - name: resume.pause.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Fail") | nindent 4 }}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: upgrade.cattle.io/controller, operator: Exists}
    matchConditions:
      - name: starts-after-our-suspension
        expression: >-
          object.spec.?parallelism.orValue(1) > 0 &&
          oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'MutatingWebhookConfiguration')
  {{- if .Values.upgrader.enabled }}
  - name: author.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {apiGroups: [nodegate.dev], apiVersions: [v1alpha1], resources: [clusterupgrades], operations: [CREATE], scope: Cluster}
    matchConditions:
      {{- include "nodegate.webhook.notExempt" . | nindent 6 }}
  {{- /* Nobody is exempt, since the controller acts with the author's rights. A release never comes here. */}}
  - name: request.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Fail") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [nodegate.dev], apiVersions: [v1alpha1], resources: [noderequests], operations: [CREATE, UPDATE], scope: Cluster}
    matchConditions:
      - name: needs-an-author
        expression: request.operation == 'CREATE' || oldObject.?spec.?author.hasValue() && !object.?spec.?author.hasValue()
  {{- end }}
  {{- if .Values.defaults.enabled }}
  - name: defaults.nodegate.dev
    {{- include "nodegate.webhook" (dict "root" . "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE], scope: Namespaced}
    {{- /* Our own account is not left out: its empty patches are how existing workloads get here. */}}
    matchConditions:
      - name: not-exempt
        expression: {{ printf "!(request.userInfo.username in %s)" (.Values.webhook.exemptUsers | default list | toJson) | toJson }}
  {{- end }}
