{{- if .Values.certManager.enabled }}
{{- $name := include "nodegate.fullname" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  # Not the self-managed Secret's name, so that a release can change modes.
  secretName: {{ $name }}-cert-manager-tls
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- if not .Values.certManager.issuerRef }}
---
# A self-signed serving certificate would change caBundle at each renewal, a
# minute before the kubelet delivers the new files. A lasting CA avoids that gap.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: nodegate-ca
  secretName: {{ $name }}-ca
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
