---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: upgradeschedules.nodegate.dev
spec:
  group: nodegate.dev
  names:
    categories:
    - nodegate
    kind: UpgradeSchedule
    listKind: UpgradeScheduleList
    plural: upgradeschedules
    singular: upgradeschedule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.suspend
      name: Suspend
      type: boolean
    - jsonPath: .status.available
      name: Available
      type: string
    - jsonPath: .status.lastCheckTime
      name: Checked
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: UpgradeSchedule looks for new releases or pending reboots on
          a cron schedule, and reports or starts a run.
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
            description: UpgradeScheduleSpec says when to look, and what to do then.
            properties:
              checkEvery:
                description: CheckEvery is the pause between two looks at which nodes
                  need a reboot, under mode Reboots. The default is 1h.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: write a duration with its unit, such as 90s, 1h30m or 2d
                  rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?) ?)?([0-9]{1,4}
                    ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                    ?){0,4}$')
              historyLimit:
                description: HistoryLimit is how many ended runs are kept. The default
                  is 3.
                format: int32
                minimum: 0
                type: integer
              minReleaseAge:
                description: MinReleaseAge holds back a release until this schedule
                  has known it for so long.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: write a duration with its unit, such as 90s, 1h30m or 2d
                  rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?) ?)?([0-9]{1,4}
                    ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                    ?){0,4}$')
              mode:
                default: Report
                description: Mode is Report to only tell of releases, Patches or Minors
                  to install them, or Reboots.
                enum:
                - Report
                - Patches
                - Minors
                - Reboots
                type: string
              repository:
                description: |-
                  Repository is the URL of the apt repository for one minor, with {minor} standing for v1.34 and the like.
                  The default is the Kubernetes project's.
                maxLength: 500
                type: string
                x-kubernetes-validations:
                - message: use a URL that starts with http:// or https://
                  rule: self.matches('^https?://[^[:space:]]+$')
              requires:
                description: Requires lists what must hold before a minor. No run
                  starts until it does, and each run gets the list.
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
              schedule:
                description: Schedule is a cron expression of five fields, or a name
                  such as @daily.
                maxLength: 100
                type: string
              suspend:
                description: Suspend stops the schedule. A run under way goes on,
                  and so do the looks for pending reboots.
                type: boolean
              template:
                description: Template holds the settings of the runs. Under mode Reboots,
                  its reboot defaults to IfRequired.
                properties:
                  drain:
                    description: Drain says how nodes are emptied.
                    properties:
                      deleteEmptyDirData:
                        description: DeleteEmptyDirData also evicts pods with emptyDir
                          volumes, whose data is lost. The default is true.
                        type: boolean
                      force:
                        description: Force also evicts pods that no controller would
                          replace.
                        type: boolean
                      leaveLoadBalancers:
                        description: LeaveLoadBalancers takes a node out of external
                          load balancers this long before its drain. Absent leaves
                          it in.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration with its unit, such as 90s, 1h30m
                            or 2d
                          rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                            ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                            ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                      onBlocked:
                        description: OnBlocked is what to try, in order, for a pod
                          whose budget can never allow an eviction. The default is
                          [surge].
                        items:
                          description: BlockedAction is a way to treat a pod whose
                            budget can never allow an eviction.
                          enum:
                          - wait
                          - surge
                          - delete
                          type: string
                        maxItems: 2
                        type: array
                        x-kubernetes-validations:
                        - message: only surge can be followed, by wait or delete
                          rule: size(self) < 2 || self[0] == 'surge' && self[1] !=
                            'surge'
                      retryAfter:
                        description: RetryAfter is the least time before a drain that
                          did not finish is tried again. The default is 30m.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration with its unit, such as 90s, 1h30m
                            or 2d
                          rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                            ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                            ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                      timeout:
                        description: Timeout is how long a drain may take before the
                          node is put back. The default is 30m.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration with its unit, such as 90s, 1h30m
                            or 2d
                          rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                            ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                            ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                    type: object
                  executor:
                    description: Executor is the way to work on a node. The default
                      is host.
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
                              NODEGATE_* variables tell it the node, role, step and
                              versions.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                      replace:
                        description: Replace adds a node with one Job of yours and
                          removes the old node with another.
                        properties:
                          create:
                            description: Create adds a node at the target version.
                              It names the node $NODEGATE_NEW_NODE, or writes the
                              name it chose to /dev/termination-log.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          remove:
                            description: Remove destroys the old machine once it has
                              been drained.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - create
                        - remove
                        type: object
                      ssh:
                        description: SSH runs the same program over SSH, from a pod
                          on another node.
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
                            description: User is root, the default, or a user who
                              may use sudo without a password.
                            type: string
                        required:
                        - secretName
                        type: object
                    type: object
                  hooks:
                    description: Hooks are Jobs that run at fixed points, in the order
                      given.
                    items:
                      description: Hook is a Job of yours that runs at a fixed point
                        of a run.
                      properties:
                        always:
                          description: 'Always makes it a clean-up hook: it also runs
                            when the node is put back, or the run fails or is aborted.'
                          type: boolean
                        eachNode:
                          description: EachNode runs a run-level hook once for each
                            node still to be done, a few at a time, without waiting
                            for gates.
                          type: boolean
                        from:
                          description: From limits it to changes from these versions,
                            such as "1.33.x" or ">=1.32.0 <1.34.0".
                          maxLength: 100
                          type: string
                        name:
                          description: Name identifies the hook in the status and
                            in Job names.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: use lower-case letters and digits, with dashes
                              between them
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                        onNode:
                          description: OnNode runs it on its node. Otherwise it is
                            steered away from it.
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
                        rule: '!(has(self.eachNode) && self.eachNode) || self.when
                          in [''BeforeRun'', ''AfterControlPlane'']'
                      - message: always needs AfterNode or AfterRun
                        rule: '!(has(self.always) && self.always) || self.when in
                          [''AfterNode'', ''AfterRun'']'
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
                    description: Kubeadm holds extra flags for kubeadm under host
                      and ssh.
                    properties:
                      applyFlags:
                        description: ApplyFlags go to "kubeadm upgrade apply" on the
                          first control-plane node.
                        items:
                          type: string
                        type: array
                      nodeFlags:
                        description: NodeFlags go to "kubeadm upgrade node" on the
                          others.
                        items:
                          type: string
                        type: array
                    type: object
                  nodes:
                    description: Nodes limits the run to some nodes. An upgrade always
                      covers the control plane. Absent means every node.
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
                  pools:
                    description: Pools order the workers. A worker belongs to the
                      first pool that selects it; the rest go last, one at a time.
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
                              && !self.startsWith(''0'') && (size(self) < 4 || self
                              == ''100%'')'
                        name:
                          description: Name identifies the pool in the status and
                            in approvals.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: use lower-case letters and digits, with dashes
                              between them
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                        order:
                          description: Order is Name, or Age for the oldest first.
                            The default is Name, and Age under the replace executor.
                          enum:
                          - Name
                          - Age
                          type: string
                        selector:
                          description: Selector chooses the pool's nodes. An empty
                            one takes every worker that no earlier pool has.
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
                          - message: write a duration with its unit, such as 90s,
                              1h30m or 2d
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
                    description: Reboot says which nodes are rebooted. The default
                      is Never.
                    enum:
                    - Never
                    - IfRequired
                    - Always
                    type: string
                  rebootDelay:
                    description: RebootDelay is the time between the drain and the
                      reboot under host and ssh. The default is 30s.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration with its unit, such as 90s, 1h30m
                        or 2d
                      rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                        ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?)
                        ?){0,4}$')
                  scaleDownDuring:
                    description: ScaleDownDuring lists workloads that are held at
                      zero replicas while a control-plane node is being upgraded.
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
                    description: Sentinel tells whether a node needs a reboot. The
                      default is the file /var/run/reboot-required and, on a node
                      with dnf, "dnf needs-restarting -r".
                    properties:
                      command:
                        description: Command is a program on the host, with its arguments,
                          that exits 0 when a reboot is needed. No shell reads it.
                        items:
                          type: string
                        type: array
                      path:
                        description: Path is a file on the host that exists while
                          a reboot is needed.
                        type: string
                        x-kubernetes-validations:
                        - message: write an absolute path
                          rule: self.startsWith('/')
                    type: object
                    x-kubernetes-validations:
                    - message: set path or command, not both
                      rule: '!(has(self.path) && has(self.command))'
                  snapshot:
                    description: Snapshot says how etcd is saved before the control
                      plane changes.
                    properties:
                      cronJob:
                        description: CronJob takes the snapshot with a Job made from
                          this CronJob.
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
                        description: Directory on the control-plane node holds the
                          built-in snapshots. The default is /var/lib/nodegate/snapshots.
                        type: string
                        x-kubernetes-validations:
                        - message: write an absolute path
                          rule: self.startsWith('/')
                      keep:
                        description: Keep is how many built-in snapshots stay in the
                          directory. The default is 3.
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
                            ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                            ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                      pending:
                        description: Pending is how long a Job's pod may take to start.
                          The default is 10m, and 2m for a probe.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration with its unit, such as 90s, 1h30m
                            or 2d
                          rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                            ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                            ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                      verify:
                        description: Verify is how long a node may take to come back
                          from a reboot, to join, or to prove healthy, and how long
                          a step's requests may keep failing. The default is 20m.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration with its unit, such as 90s, 1h30m
                            or 2d
                          rule: size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?)
                            ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})?
                            ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')
                    type: object
                  verify:
                    description: Verify can turn off the checks that a run makes of
                      each node, whatever the policy says.
                    properties:
                      smokeTest:
                        description: SmokeTest runs one unprivileged pod on the node
                          before the uncordon, which tries the pod network.
                        type: boolean
                      workloads:
                        description: Workloads waits, after the uncordon, until the
                          workloads that had a pod on the node are back and stable.
                        type: boolean
                    type: object
                type: object
              timeZone:
                description: TimeZone is an IANA name. The default is UTC.
                maxLength: 64
                type: string
            required:
            - schedule
            type: object
            x-kubernetes-validations:
            - message: mode Reboots has nothing to do when template.reboot is Never
              rule: self.mode != 'Reboots' || !has(self.template) || !has(self.template.reboot)
                || self.template.reboot != 'Never'
          status:
            description: UpgradeScheduleStatus is what the schedule last found and
              did.
            properties:
              available:
                description: Available is the release that comes next, if there is
                  one.
                type: string
              conditions:
                description: Conditions holds Ready, which is false while the schedule
                  is invalid, or a look-up or a start fails.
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
              lastCheckTime:
                description: LastCheckTime is when a look-up last succeeded.
                format: date-time
                type: string
              lastRebootCheckTime:
                description: LastRebootCheckTime is when every node had last been
                  asked whether it needs a reboot.
                format: date-time
                type: string
              lastRun:
                description: LastRun is the name of the last ClusterUpgrade started.
                type: string
              lastScheduleTime:
                description: LastScheduleTime is the last tick that was acted on.
                format: date-time
                type: string
              nextScheduleTime:
                description: NextScheduleTime is the next tick.
                format: date-time
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status answers.
                format: int64
                type: integer
              releases:
                description: Releases are the newer releases, with the time that each
                  was first seen.
                items:
                  description: KnownRelease is a release that a schedule has seen.
                  properties:
                    firstSeen:
                      description: FirstSeen is when the schedule first saw it.
                      format: date-time
                      type: string
                    version:
                      description: Version is the release.
                      type: string
                  required:
                  - firstSeen
                  - version
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 40 characters, because it begins the names
            of its runs
          rule: size(self.metadata.name) <= 40
    served: true
    storage: true
    subresources:
      status: {}
