{{- if not .Values.certManager.enabled }}
{{- $name := include "nodegate.fullname" . }}
# nodegate fills this in. Rendering any data would make Helm and Argo CD undo that.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-certs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    # With a name, create allows only a server-side apply of this one Secret.
    verbs: [get, list, watch, update, patch, create]
  # This Role owns the Secret if nodegate has to make it again.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [{{ $name }}-certs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-certs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-certs}
{{ include "nodegate.rbac.subjects" . }}
{{- end }}
