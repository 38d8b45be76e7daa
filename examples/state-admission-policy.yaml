# Holds Jobs labelled example.com/disruptive=true until all of nodegate's gates are open.
# CEL here has no clock, so this goes by the last published state, however old.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: needs-open-gates
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
    objectSelector:
      matchLabels: {example.com/disruptive: "true"}
  validations:
    # For one gate alone: params.data['gate.alerts'] == 'open'
    - expression: params.data['state'] == 'open'
      messageExpression: string(params.data['message'])
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: needs-open-gates
spec:
  policyName: needs-open-gates
  validationActions: [Deny]
  paramRef: {namespace: nodegate, name: nodegate-state, parameterNotFoundAction: Deny}
