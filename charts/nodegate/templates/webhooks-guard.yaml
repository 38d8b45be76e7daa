{{- /* RBAC cannot narrow a patch to a few fields, and the right to aim a mutating webhook is the right to everything. */}}
{{- $name := include "nodegate.fullname" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [{{ $name }}]
        operations: [UPDATE]
  matchConditions:
    - name: by-nodegate
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "nodegate.serviceAccountName" . }}'
  validations:
    - message: nodegate may change only the path and the caBundle of its webhooks, and whose pod deletes it is sent
      expression: >-
        object.webhooks.size() == oldObject.webhooks.size() &&
        dyn(object.webhooks).all(hook, dyn(oldObject.webhooks).exists(old, hook.name == old.name &&
        ['rules', 'namespaceSelector', 'objectSelector', 'failurePolicy'].all(field, hook[?field] == old[?field]) &&
        (hook.name == 'pod-delete.nodegate.dev' || hook.?matchConditions == old.?matchConditions) &&
        ['namespace', 'name', 'port'].all(field, hook.clientConfig.service[field] == old.clientConfig.service[field])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
