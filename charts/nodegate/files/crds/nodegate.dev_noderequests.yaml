---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: noderequests.nodegate.dev
spec:
  group: nodegate.dev
  names:
    categories:
    - nodegate
    kind: NodeRequest
    listKind: NodeRequestList
    plural: noderequests
    singular: noderequest
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.author.user
      name: Author
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.place
      name: Place
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeRequest asks for a node, to be drained when its turn comes.
          Deleting it gives the node back.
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
            description: NodeRequestSpec says which node is wanted, and why. It cannot
              be changed.
            properties:
              author:
                description: Author is who created the request. Admission sets it;
                  a value given here is replaced.
                properties:
                  extra:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: Extra is what else their credential said, such as
                      its scopes.
                    type: object
                  groups:
                    description: Groups are those that they were in.
                    items:
                      type: string
                    type: array
                  seenBy:
                    description: SeenBy is the UID of the webhook configuration that
                      vouches for all this.
                    type: string
                  time:
                    description: Time is when they asked, which gives the order of
                      the line.
                    format: date-time
                    type: string
                  uid:
                    description: UID tells them from a namesake.
                    type: string
                  user:
                    description: User is their name.
                    type: string
                type: object
              deleteEmptyDirData:
                default: false
                description: DeleteEmptyDirData also evicts pods with emptyDir volumes,
                  whose data is lost.
                type: boolean
              force:
                default: false
                description: Force also evicts pods that no controller would replace.
                type: boolean
              node:
                description: Node is the node's name.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              onBlocked:
                description: OnBlocked is what to try, in order, for a pod whose budget
                  can never allow an eviction. The default is [surge].
                items:
                  description: BlockedAction is a way to treat a pod whose budget
                    can never allow an eviction.
                  enum:
                  - wait
                  - surge
                  - delete
                  type: string
                maxItems: 2
                type: array
                x-kubernetes-validations:
                - message: only surge can be followed, by wait or delete
                  rule: size(self) < 2 || self[0] == 'surge' && self[1] != 'surge'
              reason:
                description: Reason is shown in the status, the history and notifications.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: say why the node is wanted
                  rule: self.trim() != ''
              verifyTimeout:
                description: VerifyTimeout is how long the node, and then its workloads,
                  may take to come back before that is reported as a failure. The
                  default is that of a run.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: write a duration with its unit, such as 90s, 1h30m or 2d
                  rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?) ?)?([0-9]{1,4}
                    ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                    ?){0,4}$')
            required:
            - node
            - reason
            type: object
            x-kubernetes-validations:
            - message: 'a request cannot be changed: delete it and create another'
              rule: self == oldSelf
          status:
            description: NodeRequestStatus holds the whole state of a request.
            properties:
              baseline:
                description: Baseline is what worked on the node before, and is expected
                  back.
                properties:
                  boot:
                    description: Boot tells the status of pods from before a restart
                      of the node from their status after it.
                    properties:
                      containers:
                        description: Containers holds an 11-character hash of each
                          DaemonSet or static pod's container that ran then, sorted
                          and joined.
                        type: string
                      id:
                        description: ID is the boot ID.
                        type: string
                    type: object
                  components:
                    description: Components are the control-plane programs that ran
                      on the node as static pods before the work.
                    items:
                      type: string
                    type: array
                  daemonSets:
                    description: DaemonSets, as namespace/name, had a Ready pod on
                      the node before the work.
                    items:
                      type: string
                    type: array
                  resources:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: Resources are the extended resources, such as GPUs,
                      that the node offered before the work.
                    type: object
                type: object
              conditions:
                description: Conditions are Drained, and Ready, which repeats it for
                  GitOps tools.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              cordoned:
                description: Cordoned is true once the node has been seen cordoned.
                  From then on an uncordon ends the request.
                type: boolean
              message:
                description: Message says the same in a sentence.
                type: string
              moved:
                description: Moved holds a hash of each namespace and workload that
                  the drain disturbed.
                type: string
              nodeUID:
                description: NodeUID tells the node from a later one of the same name.
                type: string
              notes:
                description: Notes name each check that could not be made.
                items:
                  type: string
                type: array
              phase:
                description: Phase is Waiting, Draining, Withdrawing, Drained, Verifying,
                  Restoring or Ended.
                type: string
              place:
                description: Place is 1 for the first of those that wait.
                format: int32
                type: integer
              putBackFor:
                description: PutBackFor holds a hash of each gate for which a drain
                  was undone that may itself have closed the gate.
                type: string
              reason:
                description: Reason is one word for what the request does or waits
                  for, or for how it ended.
                type: string
              since:
                description: Since is when the phase began.
                format: date-time
                type: string
              verified:
                description: Verified is true once the released node has passed its
                  checks. An uncordon before that is somebody else's.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
