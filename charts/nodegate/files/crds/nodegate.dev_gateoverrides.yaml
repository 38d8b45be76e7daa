---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gateoverrides.nodegate.dev
spec:
  group: nodegate.dev
  names:
    categories:
    - nodegate
    kind: GateOverride
    listKind: GateOverrideList
    plural: gateoverrides
    singular: gateoverride
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.state
      name: State
      type: string
    - jsonPath: .spec.gates
      name: Gates
      type: string
    - jsonPath: .spec.nodes
      name: Nodes
      type: string
    - jsonPath: .spec.from
      name: From
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.author
      name: Author
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: GateOverride forces gates open or closed for a time.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: GateOverrideSpec says which gates are forced, for which nodes,
              when and why.
            properties:
              author:
                description: Author is the user who last changed the spec. Admission
                  sets it; a value given here is replaced.
                type: string
              from:
                description: From is when the override begins. Absent means at once.
                format: date-time
                type: string
              gates:
                description: Gates are names from the policy. Absent means every gate.
                items:
                  maxLength: 63
                  type: string
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              nodes:
                description: Nodes are node names. Absent means every node.
                items:
                  maxLength: 253
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              reason:
                description: Reason is shown in refusals, Events and notifications.
                maxLength: 256
                minLength: 1
                type: string
              state:
                description: State is Open to let maintenance through, or Closed to
                  freeze it. Closed wins.
                enum:
                - Open
                - Closed
                type: string
              until:
                description: Until is when the override ends.
                format: date-time
                type: string
            required:
            - reason
            - state
            - until
            type: object
            x-kubernetes-validations:
            - message: until must be after from
              rule: '!has(self.from) || self.from < self.until'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
