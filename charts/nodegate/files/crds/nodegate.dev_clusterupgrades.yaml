---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterupgrades.nodegate.dev
spec:
  group: nodegate.dev
  names:
    categories:
    - nodegate
    kind: ClusterUpgrade
    listKind: ClusterUpgradeList
    plural: clusterupgrades
    singular: clusterupgrade
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Nodes
      type: string
    - jsonPath: .status.active[0].name
      name: Current
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.since
      name: For
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'ClusterUpgrade is one run over the cluster''s nodes: an upgrade,
          reboots, or both.'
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
            description: ClusterUpgradeSpec says where a run goes and how, and holds
              the fields by which people command it on the way.
            properties:
              abort:
                description: Abort ends the run as soon as no command is running on
                  a host, and undoes what it set. A node that fails verification stays
                  cordoned. Deleting the run does the same.
                type: boolean
              approved:
                description: Approved lists the approvals given, each as status.awaitingApproval
                  showed it.
                items:
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              drain:
                description: Drain says how nodes are emptied.
                properties:
                  deleteEmptyDirData:
                    description: DeleteEmptyDirData also evicts pods with emptyDir
                      volumes, whose data is lost. The default is true.
                    type: boolean
                  force:
                    description: Force also evicts pods that no controller would replace.
                    type: boolean
                  leaveLoadBalancers:
                    description: LeaveLoadBalancers takes a node out of external load
                      balancers this long before its drain. Absent leaves it in.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                  onBlocked:
                    description: OnBlocked is what to try, in order, for a pod whose
                      budget can never allow an eviction. The default is [surge].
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
                  retryAfter:
                    description: RetryAfter is the least time before a drain that
                      did not finish is tried again. The default is 30m.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                  timeout:
                    description: Timeout is how long a drain may take before the node
                      is put back. The default is 30m.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                type: object
              executor:
                description: Executor is the way to work on a node. The default is
                  host.
                maxProperties: 1
                properties:
                  host:
                    description: Host runs nodegate's own program from a privileged
                      pod on the node.
                    type: object
                  job:
                    description: Job runs your Job on another node.
                    properties:
                      template:
                        description: Template has the shape of a CronJob's jobTemplate.
                          NODEGATE_* variables tell it the node, role, step and versions.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - template
                    type: object
                  replace:
                    description: Replace adds a node with one Job of yours and removes
                      the old node with another.
                    properties:
                      create:
                        description: Create adds a node at the target version. It
                          names the node $NODEGATE_NEW_NODE, or writes the name it
                          chose to /dev/termination-log.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      remove:
                        description: Remove destroys the old machine once it has been
                          drained.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - create
                    - remove
                    type: object
                  ssh:
                    description: SSH runs the same program over SSH, from a pod on
                      another node.
                    properties:
                      port:
                        description: Port is the SSH port. The default is 22.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      secretName:
                        description: SecretName is a Secret in nodegate's namespace
                          with the keys ssh-privatekey and known_hosts.
                        minLength: 1
                        type: string
                      user:
                        description: User is root, the default, or a user who may
                          use sudo without a password.
                        type: string
                    required:
                    - secretName
                    type: object
                type: object
              hooks:
                description: Hooks are Jobs that run at fixed points, in the order
                  given.
                items:
                  description: Hook is a Job of yours that runs at a fixed point of
                    a run.
                  properties:
                    always:
                      description: 'Always makes it a clean-up hook: it also runs
                        when the node is put back, or the run fails or is aborted.'
                      type: boolean
                    eachNode:
                      description: EachNode runs a run-level hook once for each node
                        still to be done, a few at a time, without waiting for gates.
                      type: boolean
                    from:
                      description: From limits it to changes from these versions,
                        such as "1.33.x" or ">=1.32.0 <1.34.0".
                      maxLength: 100
                      type: string
                    name:
                      description: Name identifies the hook in the status and in Job
                        names.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters and digits, with dashes between
                          them
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    onNode:
                      description: OnNode runs it on its node. Otherwise it is steered
                        away from it.
                      type: boolean
                    template:
                      description: Template has the shape of a CronJob's jobTemplate.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    to:
                      description: To limits it to changes to these versions.
                      maxLength: 100
                      type: string
                    when:
                      description: When is the point at which it runs.
                      enum:
                      - BeforeRun
                      - AfterControlPlane
                      - AfterRun
                      - BeforeDrain
                      - BeforeUpgrade
                      - BeforeReboot
                      - AfterNode
                      type: string
                  required:
                  - name
                  - template
                  - when
                  type: object
                  x-kubernetes-validations:
                  - message: eachNode needs BeforeRun or AfterControlPlane
                    rule: '!(has(self.eachNode) && self.eachNode) || self.when in
                      [''BeforeRun'', ''AfterControlPlane'']'
                  - message: always needs AfterNode or AfterRun
                    rule: '!(has(self.always) && self.always) || self.when in [''AfterNode'',
                      ''AfterRun'']'
                  - message: 'onNode needs a node: use a per-node point or eachNode'
                    rule: '!(has(self.onNode) && self.onNode) || (has(self.eachNode)
                      && self.eachNode) || !(self.when in [''BeforeRun'', ''AfterControlPlane'',
                      ''AfterRun''])'
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kubeadm:
                description: Kubeadm holds extra flags for kubeadm under host and
                  ssh.
                properties:
                  applyFlags:
                    description: ApplyFlags go to "kubeadm upgrade apply" on the first
                      control-plane node.
                    items:
                      type: string
                    type: array
                  nodeFlags:
                    description: NodeFlags go to "kubeadm upgrade node" on the others.
                    items:
                      type: string
                    type: array
                type: object
              nodes:
                description: Nodes limits the run to some nodes. An upgrade always
                  covers the control plane. Absent means every node.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              paused:
                description: 'Paused stops the run at a safe point: nodes whose host
                  is untouched are put back, the others are finished.'
                type: boolean
              planOnly:
                description: PlanOnly runs preflight, writes status.plan and ends.
                  It changes nothing and waits for no other run.
                type: boolean
              pools:
                description: Pools order the workers. A worker belongs to the first
                  pool that selects it; the rest go last, one at a time.
                items:
                  description: Pool is a group of workers that are upgraded before
                    the next group.
                  properties:
                    approval:
                      description: Approval makes the run wait for a person after
                        this pool and its soak.
                      type: boolean
                    maxUnavailable:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        MaxUnavailable is how many of the pool's nodes the run works on at once, as a count or a percentage
                        (rounded down, at least 1, at most 50). The policy's budget still applies. The default is 1.
                      pattern: ^(100|[1-9][0-9]?)%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: use a count from 1 without quotes, or a percentage
                          from 1% to 100%
                        rule: 'type(self) == int ? self >= 1 : self.endsWith(''%'')
                          && !self.startsWith(''0'') && (size(self) < 4 || self ==
                          ''100%'')'
                    name:
                      description: Name identifies the pool in the status and in approvals.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters and digits, with dashes between
                          them
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    order:
                      description: Order is Name, or Age for the oldest first. The
                        default is Name, and Age under the replace executor.
                      enum:
                      - Name
                      - Age
                      type: string
                    selector:
                      description: Selector chooses the pool's nodes. An empty one
                        takes every worker that no earlier pool has.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    soak:
                      description: Soak is how long to wait after this pool before
                        the next.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration with its unit, such as 90s, 1h30m
                          or 2d
                        rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                          ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                          ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                  required:
                  - name
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              reboot:
                description: Reboot says which nodes are rebooted. The default is
                  Never.
                enum:
                - Never
                - IfRequired
                - Always
                type: string
              rebootDelay:
                description: RebootDelay is the time between the drain and the reboot
                  under host and ssh. The default is 30s.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: write a duration with its unit, such as 90s, 1h30m or 2d
                  rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?) ?)?([0-9]{1,4}
                    ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                    ?){0,4}$')
              requires:
                description: Requires lists what must hold before a minor.
                items:
                  description: Requirement is what must hold before the cluster goes
                    to a minor.
                  properties:
                    minor:
                      description: Minor, such as v1.35, is the first that needs it.
                        No hop to it or a later one starts until the check holds.
                      maxLength: 6
                      type: string
                      x-kubernetes-validations:
                      - message: write a minor, such as v1.35
                        rule: self.matches('^v?1[.][0-9]{1,3}$')
                    name:
                      description: Name is shown in plans and messages.
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$
                      type: string
                    objects:
                      description: Objects is the check, as in a policy's gate of
                        that kind.
                      properties:
                        namespace:
                          description: Namespace is where the objects are. The default
                            is every namespace.
                          type: string
                        onEmpty:
                          description: OnEmpty is the answer when no object is selected.
                            The default is unknown.
                          enum:
                          - open
                          - closed
                          - unknown
                          type: string
                        require:
                          description: Require is a CEL expression that must be true
                            of each, which it knows as object.
                          maxLength: 4096
                          type: string
                        resource:
                          description: Resource is the kind, as kubectl api-resources
                            -o name prints it.
                          maxLength: 320
                          type: string
                        selector:
                          description: 'Selector is a label selector: text as kubectl
                            -l takes it, a map of labels, or matchLabels and matchExpressions.'
                          x-kubernetes-preserve-unknown-fields: true
                        stableFor:
                          description: StableFor is how long that must have been seen
                            to hold without a break.
                          maxLength: 40
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration with its unit, such as 90s,
                              1h30m or 2d
                            rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                              ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                              ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                      required:
                      - require
                      - resource
                      type: object
                  required:
                  - minor
                  - name
                  - objects
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              retries:
                description: Retries, when raised above status.retries, repeats the
                  step that failed, or a drain that timed out.
                format: int32
                minimum: 0
                type: integer
              scaleDownDuring:
                description: ScaleDownDuring lists workloads that are held at zero
                  replicas while a control-plane node is being upgraded.
                items:
                  description: Workload names a Deployment or a StatefulSet.
                  properties:
                    kind:
                      description: Kind is Deployment or StatefulSet.
                      enum:
                      - Deployment
                      - StatefulSet
                      type: string
                    name:
                      description: Name is the workload's name.
                      pattern: ^[a-z0-9][-.a-z0-9]*$
                      type: string
                    namespace:
                      description: Namespace is the workload's namespace.
                      pattern: ^[a-z0-9][-.a-z0-9]*$
                      type: string
                  required:
                  - kind
                  - name
                  - namespace
                  type: object
                maxItems: 32
                type: array
              sentinel:
                description: Sentinel tells whether a node needs a reboot. The default
                  is the file /var/run/reboot-required and, on a node with dnf, "dnf
                  needs-restarting -r".
                properties:
                  command:
                    description: Command is a program on the host, with its arguments,
                      that exits 0 when a reboot is needed. No shell reads it.
                    items:
                      type: string
                    type: array
                  path:
                    description: Path is a file on the host that exists while a reboot
                      is needed.
                    type: string
                    x-kubernetes-validations:
                    - message: write an absolute path
                      rule: self.startsWith('/')
                type: object
                x-kubernetes-validations:
                - message: set path or command, not both
                  rule: '!(has(self.path) && has(self.command))'
              skip:
                description: Skip lists nodes to pass over. A run does not succeed
                  while a skipped node is unfinished.
                items:
                  description: SkippedNode is a node that a run passes over.
                  properties:
                    node:
                      description: Node is the node's name.
                      maxLength: 253
                      type: string
                    reason:
                      description: Reason says why.
                      maxLength: 256
                      type: string
                  required:
                  - node
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - node
                x-kubernetes-list-type: map
              snapshot:
                description: Snapshot says how etcd is saved before the control plane
                  changes.
                properties:
                  cronJob:
                    description: CronJob takes the snapshot with a Job made from this
                      CronJob.
                    properties:
                      name:
                        description: Name is the CronJob's name.
                        pattern: ^[a-z0-9][-.a-z0-9]*$
                        type: string
                      namespace:
                        description: Namespace must be nodegate's own, or be listed
                          in the chart's upgrader.snapshotNamespaces.
                        pattern: ^[a-z0-9][-.a-z0-9]*$
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  directory:
                    description: Directory on the control-plane node holds the built-in
                      snapshots. The default is /var/lib/nodegate/snapshots.
                    type: string
                    x-kubernetes-validations:
                    - message: write an absolute path
                      rule: self.startsWith('/')
                  keep:
                    description: Keep is how many built-in snapshots stay in the directory.
                      The default is 3.
                    format: int32
                    minimum: 1
                    type: integer
                  skip:
                    description: Skip upgrades without a snapshot.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: set skip or cronJob, not both
                  rule: '!(has(self.skip) && self.skip && has(self.cronJob))'
              timeouts:
                description: Timeouts are the deadlines of the steps.
                properties:
                  job:
                    description: Job is how long an upgrade, snapshot, hook, create
                      or remove Job may take. The default is 45m.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                  pending:
                    description: Pending is how long a Job's pod may take to start.
                      The default is 10m, and 2m for a probe.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                  verify:
                    description: Verify is how long a node may take to come back from
                      a reboot, to join, or to prove healthy, and how long a step's
                      requests may keep failing. The default is 20m.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                type: object
              verify:
                description: Verify can turn off the checks that a run makes of each
                  node, whatever the policy says.
                properties:
                  smokeTest:
                    description: SmokeTest runs one unprivileged pod on the node before
                      the uncordon, which tries the pod network.
                    type: boolean
                  workloads:
                    description: Workloads waits, after the uncordon, until the workloads
                      that had a pod on the node are back and stable.
                    type: boolean
                type: object
              version:
                description: Version is the target. Absent means reboots only.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: write an exact Kubernetes version, such as v1.34.3
                  rule: self.matches('^v?1[.][0-9]{1,3}[.][0-9]{1,3}([+][0-9A-Za-z.-]+)?$')
              via:
                description: |-
                  Via names the patch release to use for each minor on the way. The host and
                  ssh executors take the newest that the nodes can install when it is absent.
                items:
                  description: Version is an exact Kubernetes version such as v1.34.3.
                  maxLength: 40
                  type: string
                  x-kubernetes-validations:
                  - message: write an exact Kubernetes version, such as v1.34.3
                    rule: self.matches('^v?1[.][0-9]{1,3}[.][0-9]{1,3}([+][0-9A-Za-z.-]+)?$')
                maxItems: 10
                type: array
            type: object
            x-kubernetes-validations:
            - message: 'there is nothing to do: set version, or set reboot to IfRequired
                or Always'
              rule: has(self.version) || (has(self.reboot) && self.reboot != 'Never')
            - message: 'version cannot change: abort this run and create another'
              rule: has(self.version) == has(oldSelf.version) && (!has(self.version)
                || self.version == oldSelf.version)
            - message: 'planOnly cannot change: create another run'
              rule: (has(self.planOnly) && self.planOnly) == (has(oldSelf.planOnly)
                && oldSelf.planOnly)
            - message: 'an abort cannot be taken back: create another run'
              rule: (has(self.abort) && self.abort) || !(has(oldSelf.abort) && oldSelf.abort)
          status:
            description: ClusterUpgradeStatus holds the whole state of a run.
            properties:
              abortTime:
                description: AbortTime is when the controller first saw the abort.
                format: date-time
                type: string
              active:
                description: Active lists the nodes being worked on.
                items:
                  description: ActiveNode is a node being worked on, with what it
                    was like before.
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
                    bootID:
                      description: BootID is the node's boot ID before the work.
                      type: string
                    committed:
                      description: Committed is true once work on the host may have
                        begun. From then on a pause lets the node finish.
                      type: boolean
                    components:
                      description: Components are the control-plane programs that
                        ran on the node as static pods before the work.
                      items:
                        type: string
                      type: array
                    daemonSets:
                      description: DaemonSets, as namespace/name, had a Ready pod
                        on the node before the work.
                      items:
                        type: string
                      type: array
                    failed:
                      description: Failed is true while the node's step waits for
                        a person.
                      type: boolean
                    fromVersion:
                      description: FromVersion is the kubelet's version before the
                        work.
                      type: string
                    leaving:
                      description: Leaving is true while the node is being put back
                        unfinished.
                      type: boolean
                    message:
                      description: Message says what the step waits for.
                      type: string
                    moved:
                      description: Moved holds an 11-character hash of each namespace
                        and workload that its drain disturbed, sorted and joined.
                      type: string
                    name:
                      description: Name is the node's name.
                      type: string
                    needsRetry:
                      description: NeedsRetry is true if the upgrade failed with the
                        node at the version, which then proves no repair.
                      type: boolean
                    pool:
                      description: Pool is the worker's pool.
                      type: string
                    reboot:
                      description: Reboot is true once it is known that the node must
                        be rebooted.
                      type: boolean
                    replacement:
                      description: Replacement is the node that takes this one's place.
                      type: string
                    resources:
                      additionalProperties:
                        format: int64
                        type: integer
                      description: Resources are the extended resources, such as GPUs,
                        that the node offered before the work.
                      type: object
                    role:
                      description: Role is first-control-plane, control-plane or worker.
                      type: string
                    step:
                      description: Step is where the node is in its list of steps.
                      properties:
                        after:
                          description: After is the last node that a step over every
                            node has finished.
                          type: string
                        attempt:
                          description: Attempt is the value of status.attempts when
                            the step began.
                          format: int32
                          type: integer
                        failingSince:
                          description: FailingSince is when the step's requests began
                            to fail, while they do.
                          format: date-time
                          type: string
                        job:
                          description: Job is the step's Job, once it has been created.
                          type: string
                        name:
                          description: Name is the step's name.
                          type: string
                        since:
                          description: Since is when the step began. Its deadline
                            counts from here.
                          format: date-time
                          type: string
                      type: object
                    touched:
                      description: Touched is true once a Job that changes the host
                        has been created. From then on no gate is asked again.
                      type: boolean
                    uid:
                      description: UID tells this node from a later one of the same
                        name.
                      type: string
                    untouched:
                      description: Untouched is true if it is being put back before
                        any hook or drain began.
                      type: boolean
                    upgrade:
                      description: Upgrade is true if the node's version must change.
                      type: boolean
                  required:
                  - name
                  - role
                  - uid
                  type: object
                type: array
              attempts:
                description: Attempts counts the steps begun that may need a Job.
                  It makes each Job's name unique.
                format: int32
                type: integer
              awaitingApproval:
                description: AwaitingApproval is the text to add to spec.approved.
                type: string
              backoff:
                description: Backoff is the last drain that did not finish.
                properties:
                  message:
                    description: Message says what held the drain.
                    type: string
                  node:
                    description: Node is the node that was put back.
                    type: string
                  until:
                    description: Until is the earliest time at which the run tries
                      again.
                    format: date-time
                    type: string
                required:
                - message
                - node
                - until
                type: object
              completionTime:
                description: CompletionTime is when the run succeeded or was aborted.
                format: date-time
                type: string
              conditions:
                description: Conditions are Complete, Ready, Failed and Stalled.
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
              controlPlane:
                description: ControlPlane names each control-plane node that the run
                  has seen. The deletion of one stops the run.
                items:
                  type: string
                type: array
              deferred:
                description: Deferred holds a hash of the UID of each node that a
                  scheduled run of reboots left to somebody else.
                type: string
              done:
                description: Done holds an 11-character hash of the UID of each node
                  finished in this hop, or of its replacement, sorted and joined.
                type: string
              expectedWaitSeconds:
                description: ExpectedWaitSeconds sums the windows, soaks, approvals
                  and pauses that have ended since then. They do not count towards
                  Stalled.
                format: int64
                type: integer
              failure:
                description: Failure is the failed step that waits for a person.
                properties:
                  job:
                    description: Job is the Job that failed, if there was one.
                    type: string
                  message:
                    description: Message names the cause.
                    type: string
                  node:
                    description: Node is the step's node, if it has one.
                    type: string
                  output:
                    description: Output is the end of what the tool printed.
                    type: string
                  reason:
                    description: Reason is one word for the cause.
                    type: string
                  step:
                    description: Step is the step's name.
                    type: string
                  time:
                    description: Time is when it failed.
                    format: date-time
                    type: string
                required:
                - message
                - reason
                - step
                - time
                type: object
              hop:
                description: Hop is the index in plan.hops of the version being installed.
                format: int32
                type: integer
              lastPool:
                description: LastPool is the pool in which a host was last changed
                  in this hop.
                type: string
              lastProgressTime:
                description: LastProgressTime is when the run last got further.
                format: date-time
                type: string
              message:
                description: Message says the same in a sentence.
                type: string
              notes:
                description: 'Notes tell of what the run left or passed over: nodes
                  that were removed, others'' cordons, clean-up that failed.'
                items:
                  type: string
                type: array
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status answers.
                format: int64
                type: integer
              parked:
                description: Parked lists the workloads that the run has scaled down
                  and must restore.
                items:
                  description: ParkedWorkload is a workload that a run has scaled
                    to zero.
                  properties:
                    kind:
                      description: Kind is Deployment or StatefulSet.
                      enum:
                      - Deployment
                      - StatefulSet
                      type: string
                    name:
                      description: Name is the workload's name.
                      pattern: ^[a-z0-9][-.a-z0-9]*$
                      type: string
                    namespace:
                      description: Namespace is the workload's namespace.
                      pattern: ^[a-z0-9][-.a-z0-9]*$
                      type: string
                    replicas:
                      description: Replicas is the number to restore.
                      format: int32
                      type: integer
                  required:
                  - kind
                  - name
                  - namespace
                  - replicas
                  type: object
                type: array
              phase:
                description: Phase is Pending, Running, Waiting, Paused, Succeeded,
                  Failed or Aborted.
                type: string
              plan:
                description: Plan is what preflight found.
                properties:
                  complete:
                    description: Complete is true once every check has run.
                    type: boolean
                  emptyDirCount:
                    description: EmptyDirCount is how many such pods there are.
                    format: int32
                    type: integer
                  emptyDirPods:
                    description: 'EmptyDirPods, as namespace/name, lose the data of
                      an emptyDir volume: at most 30.'
                    items:
                      type: string
                    type: array
                  findings:
                    description: 'Findings are the blockers, then the warnings: at
                      most 50.'
                    items:
                      description: Finding is one result of preflight.
                      properties:
                        check:
                          description: Check is the check's name, such as skew or
                            packages.
                          type: string
                        message:
                          description: Message names the cause and the remedy.
                          type: string
                        node:
                          description: Node is the node that it concerns, if any.
                          type: string
                        severity:
                          description: Severity is Blocker or Warning.
                          type: string
                      required:
                      - check
                      - message
                      - severity
                      type: object
                    type: array
                  from:
                    description: From is the oldest version in the cluster when the
                      run began.
                    type: string
                  hops:
                    description: Hops are the versions to install, one for each minor,
                      the target last.
                    items:
                      type: string
                    type: array
                  impactCount:
                    description: ImpactCount is how many such workloads there are.
                    format: int32
                    type: integer
                  impacts:
                    description: 'Impacts are the workloads that the drains of those
                      nodes would harm, worst first: at most 30.'
                    items:
                      description: WorkloadImpact is the worst that a run is forecast
                        to do to one workload.
                      properties:
                        impact:
                          description: Impact is Lost, Down, Unknown, Interrupted
                            or Degraded.
                          type: string
                        nodes:
                          description: Nodes are the first three whose drain has that
                            impact.
                          items:
                            type: string
                          type: array
                        reason:
                          description: Reason says why, in the scheduler's terms.
                          type: string
                        workload:
                          description: Workload is its kind, namespace and name, such
                            as "Deployment shop/web".
                          type: string
                      required:
                      - impact
                      - nodes
                      - workload
                      type: object
                    type: array
                  leastTime:
                    description: LeastTime is the shortest time that the policy's
                      soaks and windows and the pools' soaks allow.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                  nodeCount:
                    description: NodeCount is how many nodes need work.
                    format: int32
                    type: integer
                  nodes:
                    description: Nodes are the first 100 of them, in order.
                    items:
                      description: PlannedNode is the work planned for one node.
                      properties:
                        does:
                          description: Does says what will be done, such as "kubeadm
                            upgrade apply".
                          type: string
                        evictions:
                          description: Evictions is how many pods the drain would
                            move now.
                          format: int32
                          type: integer
                        impact:
                          description: Impact is the worst of its drain, when its
                            turn comes.
                          type: string
                        name:
                          description: Name is the node's name.
                          type: string
                        pool:
                          description: Pool is the worker's pool.
                          type: string
                      required:
                      - does
                      - name
                      type: object
                    type: array
                  requires:
                    description: Requires has the requirements that some hop needs,
                      as they were when the plan was made.
                    items:
                      description: RequirementState is what a plan found of a requirement.
                      properties:
                        before:
                          description: Before is the first hop that needs it.
                          type: string
                        evidence:
                          description: Evidence supports that.
                          type: string
                        name:
                          description: Name is the requirement's.
                          type: string
                        state:
                          description: State is open, closed or unknown.
                          type: string
                      required:
                      - before
                      - evidence
                      - name
                      - state
                      type: object
                    type: array
                type: object
              progress:
                description: Progress is nodes done over nodes to do, in the current
                  hop.
                type: string
              putBackFor:
                description: PutBackFor holds a hash of each node and gate for which
                  a drain was undone that may itself have closed the gate.
                type: string
              reason:
                description: Reason is one word for what the run is doing or waiting
                  for.
                type: string
              rebootDue:
                description: RebootDue holds a hash of the name of each node that
                  the plan would reboot, until it has been, so that one which registers
                  again is not forgotten.
                type: string
              retries:
                description: Retries is the value of spec.retries that has been acted
                  on.
                format: int32
                type: integer
              since:
                description: Since is when the phase or the reason last changed.
                format: date-time
                type: string
              snapshot:
                description: Snapshot says where etcd was last saved.
                properties:
                  before:
                    description: Before is the version that was about to be installed.
                    type: string
                  bytes:
                    description: Bytes is the file's size.
                    format: int64
                    type: integer
                  job:
                    description: Job, as namespace/name, took the snapshot if a CronJob
                      of yours was used.
                    type: string
                  node:
                    description: Node holds the built-in snapshot.
                    type: string
                  path:
                    description: Path is the file on that node.
                    type: string
                  sha256:
                    description: SHA256 is the file's digest.
                    type: string
                  time:
                    description: Time is when the snapshot was complete.
                    format: date-time
                    type: string
                required:
                - before
                - time
                type: object
              startTime:
                description: StartTime is when the run left the queue of runs.
                format: date-time
                type: string
              step:
                description: Step is where the run is in its list of steps.
                properties:
                  after:
                    description: After is the last node that a step over every node
                      has finished.
                    type: string
                  attempt:
                    description: Attempt is the value of status.attempts when the
                      step began.
                    format: int32
                    type: integer
                  failingSince:
                    description: FailingSince is when the step's requests began to
                      fail, while they do.
                    format: date-time
                    type: string
                  job:
                    description: Job is the step's Job, once it has been created.
                    type: string
                  name:
                    description: Name is the step's name.
                    type: string
                  since:
                    description: Since is when the step began. Its deadline counts
                      from here.
                    format: date-time
                    type: string
                type: object
              triedAgain:
                description: TriedAgain holds the same for those that have had their
                  second try.
                type: string
              undo:
                description: Undo is where the run is in its undo list, after a failure
                  or an abort.
                properties:
                  after:
                    description: After is the last node that a step over every node
                      has finished.
                    type: string
                  attempt:
                    description: Attempt is the value of status.attempts when the
                      step began.
                    format: int32
                    type: integer
                  failingSince:
                    description: FailingSince is when the step's requests began to
                      fail, while they do.
                    format: date-time
                    type: string
                  job:
                    description: Job is the step's Job, once it has been created.
                    type: string
                  name:
                    description: Name is the step's name.
                    type: string
                  since:
                    description: Since is when the step began. Its deadline counts
                      from here.
                    format: date-time
                    type: string
                type: object
              undrained:
                description: Undrained holds a hash of the name of each node whose
                  drain did not finish, and that is left until the others are done.
                type: string
              unneeded:
                description: Unneeded holds the same for nodes that need no reboot.
                type: string
              unverified:
                description: Unverified lists the nodes that a skip or an abort left
                  cordoned, lost or without their workloads, each with the cause as
                  its message.
                items:
                  description: ActiveNode is a node being worked on, with what it
                    was like before.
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
                    bootID:
                      description: BootID is the node's boot ID before the work.
                      type: string
                    committed:
                      description: Committed is true once work on the host may have
                        begun. From then on a pause lets the node finish.
                      type: boolean
                    components:
                      description: Components are the control-plane programs that
                        ran on the node as static pods before the work.
                      items:
                        type: string
                      type: array
                    daemonSets:
                      description: DaemonSets, as namespace/name, had a Ready pod
                        on the node before the work.
                      items:
                        type: string
                      type: array
                    failed:
                      description: Failed is true while the node's step waits for
                        a person.
                      type: boolean
                    fromVersion:
                      description: FromVersion is the kubelet's version before the
                        work.
                      type: string
                    leaving:
                      description: Leaving is true while the node is being put back
                        unfinished.
                      type: boolean
                    message:
                      description: Message says what the step waits for.
                      type: string
                    moved:
                      description: Moved holds an 11-character hash of each namespace
                        and workload that its drain disturbed, sorted and joined.
                      type: string
                    name:
                      description: Name is the node's name.
                      type: string
                    needsRetry:
                      description: NeedsRetry is true if the upgrade failed with the
                        node at the version, which then proves no repair.
                      type: boolean
                    pool:
                      description: Pool is the worker's pool.
                      type: string
                    reboot:
                      description: Reboot is true once it is known that the node must
                        be rebooted.
                      type: boolean
                    replacement:
                      description: Replacement is the node that takes this one's place.
                      type: string
                    resources:
                      additionalProperties:
                        format: int64
                        type: integer
                      description: Resources are the extended resources, such as GPUs,
                        that the node offered before the work.
                      type: object
                    role:
                      description: Role is first-control-plane, control-plane or worker.
                      type: string
                    step:
                      description: Step is where the node is in its list of steps.
                      properties:
                        after:
                          description: After is the last node that a step over every
                            node has finished.
                          type: string
                        attempt:
                          description: Attempt is the value of status.attempts when
                            the step began.
                          format: int32
                          type: integer
                        failingSince:
                          description: FailingSince is when the step's requests began
                            to fail, while they do.
                          format: date-time
                          type: string
                        job:
                          description: Job is the step's Job, once it has been created.
                          type: string
                        name:
                          description: Name is the step's name.
                          type: string
                        since:
                          description: Since is when the step began. Its deadline
                            counts from here.
                          format: date-time
                          type: string
                      type: object
                    touched:
                      description: Touched is true once a Job that changes the host
                        has been created. From then on no gate is asked again.
                      type: boolean
                    uid:
                      description: UID tells this node from a later one of the same
                        name.
                      type: string
                    untouched:
                      description: Untouched is true if it is being put back before
                        any hook or drain began.
                      type: boolean
                    upgrade:
                      description: Upgrade is true if the node's version must change.
                      type: boolean
                  required:
                  - name
                  - role
                  - uid
                  type: object
                type: array
              unwell:
                description: Unwell names the finished nodes that have since been
                  seen not Ready. The deletion of one stops the run too.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters, because it labels the run's
            Jobs
          rule: size(self.metadata.name) <= 63
        - message: 'the kind of executor cannot change while a node is being worked
            on: pause the run, or skip a failed node, first'
          rule: '!has(oldSelf.status) || !has(oldSelf.status.active) || ((has(self.spec.executor)
            && has(self.spec.executor.ssh)) == (has(oldSelf.spec.executor) && has(oldSelf.spec.executor.ssh))
            && (has(self.spec.executor) && has(self.spec.executor.job)) == (has(oldSelf.spec.executor)
            && has(oldSelf.spec.executor.job)) && (has(self.spec.executor) && has(self.spec.executor.replace))
            == (has(oldSelf.spec.executor) && has(oldSelf.spec.executor.replace)))'
    served: true
    storage: true
    subresources:
      status: {}
