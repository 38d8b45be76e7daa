# Holds Jobs labelled example.com/disruptive=true until all of nodegate's gates are open.
# The tests do not run this example. It goes by the last published state, however old.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: needs-open-gates
spec:
  validationActions: [Deny]
  evaluation:
    background: {enabled: false}
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
    objectSelector:
      matchLabels: {example.com/disruptive: "true"}
  variables:
    - name: published
      expression: resource.Get('v1', 'configmaps', 'nodegate', 'nodegate-state')
  validations:
    - expression: variables.published.data['state'] == 'open'
      messageExpression: string(variables.published.data['message'])
