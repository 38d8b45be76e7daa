{{- if .Values.upgrader.enabled }}
{{- $name := printf "%s-upgrader" (include "nodegate.fullname" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [nodegate.dev]
    resources: [clusterupgrades]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [nodegate.dev]
    resources: [upgradeschedules]
    verbs: [get, list, watch]
  - apiGroups: [nodegate.dev]
    resources: [noderequests]
    verbs: [get, list, watch, patch]
  - apiGroups: [nodegate.dev]
    resources: [clusterupgrades/status, noderequests/status, upgradeschedules/status]
    verbs: [update, patch]
  # Cordons, taints and labels. The replace executor deletes the old Node.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  # Drains. A surge patches a pod's owners, and so does handing back one whose drain died.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, volumeattachments]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces, resourcequotas]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # Verifying a node.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # scaleDownDuring.
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [get, update]
  # Preflight reads kubeadm's configuration, and which deprecated APIs are in use.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config]
    verbs: [get]
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "nodegate.serviceAccountName" . }}, namespace: {{ .Release.Namespace | quote }}}
---
# Bound to nobody. Bind it to those who may take nodes. They also need the rights of a drain.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nodegate.fullname" . }}-requester
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [nodegate.dev], resources: [noderequests], verbs: [get, list, watch, create, patch, delete]}
{{- /* Whoever creates Jobs can use any service account of their namespace, so this is never cluster-wide. */}}
{{- range prepend (.Values.upgrader.snapshotNamespaces | default list) .Release.Namespace | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ . | quote }}
  labels:
    {{- include "nodegate.labels" $ | nindent 4 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  # Why a Job has no pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ . | quote }}
  labels:
    {{- include "nodegate.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "nodegate.serviceAccountName" $ }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
