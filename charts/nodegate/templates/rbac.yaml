{{- /* What the gatekeeper needs. Certificates, defaults and the upgrader bring their own. */}}
{{- $name := include "nodegate.fullname" . }}

{{- define "nodegate.rbac.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodegate.serviceAccountName" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}

apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  # The patch takes the annotations of a used break-glass or an ended containment off.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  # The conditions of maintenance.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # An eviction does not name its node, and the pod gates watch what they select.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  # How many pods a workload wants after a node's return, and why one does not start.
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # kured's lock, and upgrade Jobs, keep slots alive.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  # Whether a Job of system-upgrade-controller waits for another Plan, and whether its creator may take nodes.
  - {apiGroups: [upgrade.cattle.io], resources: [plans], verbs: [get]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # webhooks-guard.yaml says which fields. No create: what someone deleted stays deleted.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  - {apiGroups: [nodegate.dev], resources: [gateoverrides], verbs: [list, watch]}
  # Events about a Node belong in the namespace "default".
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "nodegate.rbac.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodegate-policy], verbs: [get, list, watch]}
  # Where OwnerReferencesPermissionEnforcement is on, giving one of these an owner needs delete.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodegate-slots, nodegate-history, nodegate-journal, nodegate-recovery, nodegate-state], verbs: [get, list, watch, update, delete]}
  # An uninstall tells the server to set no more conditions.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodegate-state], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  # RBAC cannot limit a create by name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  # This Role owns what the process creates, so that an uninstall removes it.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [{{ $name }}], verbs: [get]}
  {{- if or .Values.upgrader.enabled (contains "smoketest" (include "nodegate.policy" . | lower)) }}
  # Smoke tests.
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  {{- end }}
  # Credentials that the policy names. It is reloaded live, so the names are not known here.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "nodegate.rbac.subjects" . }}
---
# Bound to nobody. Bind it to those who run `nodegate check` and `nodegate history`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-checker
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodegate-state, nodegate-recovery, nodegate-journal], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodegate-policy], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
# Bound to nobody. Bind it to those who may override gates, freeze, contain and break the glass.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-overrider
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [nodegate.dev], resources: [gateoverrides], verbs: [get, list, watch, create, update, patch, delete]}
