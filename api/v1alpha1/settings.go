package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodegate/nodegate/internal/timetext"
)

// RunSettings say how a run works on nodes. An UpgradeSchedule holds them as its template.
type RunSettings struct {
	// Reboot says which nodes are rebooted. The default is Never.
	Reboot RebootPolicy `json:"reboot,omitempty"`
	// Sentinel tells whether a node needs a reboot. The default is the file /var/run/reboot-required and, on a node with dnf, "dnf needs-restarting -r".
	Sentinel Sentinel `json:"sentinel,omitzero"`
	// RebootDelay is the time between the drain and the reboot under host and ssh. The default is 30s.
	RebootDelay Duration `json:"rebootDelay,omitempty"`
	// Executor is the way to work on a node. The default is host.
	Executor Executor `json:"executor,omitzero"`
	// Kubeadm holds extra flags for kubeadm under host and ssh.
	Kubeadm Kubeadm `json:"kubeadm,omitzero"`
	// Drain says how nodes are emptied.
	Drain Drain `json:"drain,omitzero"`
	// Snapshot says how etcd is saved before the control plane changes.
	Snapshot Snapshot `json:"snapshot,omitzero"`
	// Verify can turn off the checks that a run makes of each node, whatever the policy says.
	Verify Verify `json:"verify,omitzero"`
	// Timeouts are the deadlines of the steps.
	Timeouts Timeouts `json:"timeouts,omitzero"`
	// Nodes limits the run to some nodes. An upgrade always covers the control plane. Absent means every node.
	Nodes *metav1.LabelSelector `json:"nodes,omitempty"`
	// Pools order the workers. A worker belongs to the first pool that selects it; the rest go last, one at a time.
	// +kubebuilder:validation:MaxItems=20
	// +listType=map
	// +listMapKey=name
	Pools []Pool `json:"pools,omitempty"`
	// Hooks are Jobs that run at fixed points, in the order given.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	Hooks []Hook `json:"hooks,omitempty"`
	// ScaleDownDuring lists workloads that are held at zero replicas while a control-plane node is being upgraded.
	// +kubebuilder:validation:MaxItems=32
	ScaleDownDuring []Workload `json:"scaleDownDuring,omitempty"`
}

// RebootPolicy says which nodes a run reboots.
//
// +kubebuilder:validation:Enum=Never;IfRequired;Always
type RebootPolicy string

// The reboot policies.
const (
	RebootNever      RebootPolicy = "Never"
	RebootIfRequired RebootPolicy = "IfRequired"
	RebootAlways     RebootPolicy = "Always"
)

// Sentinel tells whether a node needs a reboot.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.path) && has(self.command))",message="set path or command, not both"
type Sentinel struct {
	// Path is a file on the host that exists while a reboot is needed.
	// +kubebuilder:validation:XValidation:rule="self.startsWith('/')",message="write an absolute path"
	Path string `json:"path,omitempty"`
	// Command is a program on the host, with its arguments, that exits 0 when a reboot is needed. No shell reads it.
	Command []string `json:"command,omitempty"`
}

// Kubeadm holds extra flags for kubeadm, one argument an item. --force is refused.
type Kubeadm struct {
	// ApplyFlags go to "kubeadm upgrade apply" on the first control-plane node.
	ApplyFlags []string `json:"applyFlags,omitempty"`
	// NodeFlags go to "kubeadm upgrade node" on the others.
	NodeFlags []string `json:"nodeFlags,omitempty"`
}

// Drain says how a run empties a node.
type Drain struct {
	// Timeout is how long a drain may take before the node is put back. The default is 30m.
	Timeout Duration `json:"timeout,omitempty"`
	// RetryAfter is the least time before a drain that did not finish is tried again. The default is 30m.
	RetryAfter Duration `json:"retryAfter,omitempty"`
	// OnBlocked is what to try, in order, for a pod whose budget can never allow an eviction. The default is [surge].
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:XValidation:rule="size(self) < 2 || self[0] == 'surge' && self[1] != 'surge'",message="only surge can be followed, by wait or delete"
	OnBlocked []BlockedAction `json:"onBlocked,omitempty"`
	// Force also evicts pods that no controller would replace.
	Force bool `json:"force,omitempty"`
	// DeleteEmptyDirData also evicts pods with emptyDir volumes, whose data is lost. The default is true.
	DeleteEmptyDirData *bool `json:"deleteEmptyDirData,omitempty"`
	// LeaveLoadBalancers takes a node out of external load balancers this long before its drain. Absent leaves it in.
	LeaveLoadBalancers Duration `json:"leaveLoadBalancers,omitempty"`
}

// Deadline is Timeout, or its default.
func (d *Drain) Deadline() time.Duration { return d.Timeout.Or(30 * time.Minute) }

// BlockedAction is a way to treat a pod whose budget can never allow an eviction.
//
// +kubebuilder:validation:Enum=wait;surge;delete
type BlockedAction string

// Snapshot says how etcd is saved. By default the host and ssh executors save it on a control-plane node.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.skip) && self.skip && has(self.cronJob))",message="set skip or cronJob, not both"
type Snapshot struct {
	// Skip upgrades without a snapshot.
	Skip bool `json:"skip,omitempty"`
	// CronJob takes the snapshot with a Job made from this CronJob.
	CronJob *CronJobReference `json:"cronJob,omitempty"`
	// Directory on the control-plane node holds the built-in snapshots. The default is /var/lib/nodegate/snapshots.
	// +kubebuilder:validation:XValidation:rule="self.startsWith('/')",message="write an absolute path"
	Directory string `json:"directory,omitempty"`
	// Keep is how many built-in snapshots stay in the directory. The default is 3.
	// +kubebuilder:validation:Minimum=1
	Keep int32 `json:"keep,omitempty"`
}

// CronJobReference names a CronJob.
type CronJobReference struct {
	// Namespace must be nodegate's own, or be listed in the chart's upgrader.snapshotNamespaces.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*$`
	Namespace string `json:"namespace"`
	// Name is the CronJob's name.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*$`
	Name string `json:"name"`
}

// Verify chooses the checks of each node. Both are on by default.
type Verify struct {
	// Workloads waits, after the uncordon, until the workloads that had a pod on the node are back and stable.
	Workloads *bool `json:"workloads,omitempty"`
	// SmokeTest runs one unprivileged pod on the node before the uncordon, which tries the pod network.
	SmokeTest *bool `json:"smokeTest,omitempty"`
}

// Timeouts are the deadlines of a run's steps.
type Timeouts struct {
	// Job is how long an upgrade, snapshot, hook, create or remove Job may take. The default is 45m.
	Job Duration `json:"job,omitempty"`
	// Pending is how long a Job's pod may take to start. The default is 10m, and 2m for a probe.
	Pending Duration `json:"pending,omitempty"`
	// Verify is how long a node may take to come back from a reboot, to join, or to prove healthy, and how long a step's requests may keep failing. The default is 20m.
	Verify Duration `json:"verify,omitempty"`
}

// Pool is a group of workers that are upgraded before the next group.
type Pool struct {
	// Name identifies the pool in the status and in approvals.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="use lower-case letters and digits, with dashes between them"
	Name string `json:"name"`
	// Selector chooses the pool's nodes. An empty one takes every worker that no earlier pool has.
	Selector metav1.LabelSelector `json:"selector,omitzero"`
	// MaxUnavailable is how many of the pool's nodes the run works on at once, as a count or a percentage
	// (rounded down, at least 1, at most 50). The policy's budget still applies. The default is 1.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 : self.endsWith('%') && !self.startsWith('0') && (size(self) < 4 || self == '100%')",message="use a count from 1 without quotes, or a percentage from 1% to 100%"
	// +kubebuilder:validation:Pattern=`^(100|[1-9][0-9]?)%$`
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// Order is Name, or Age for the oldest first. The default is Name, and Age under the replace executor.
	Order NodeOrder `json:"order,omitempty"`
	// Soak is how long to wait after this pool before the next.
	Soak Duration `json:"soak,omitempty"`
	// Approval makes the run wait for a person after this pool and its soak.
	Approval bool `json:"approval,omitempty"`
}

// NodeOrder is the order of a pool's nodes.
//
// +kubebuilder:validation:Enum=Name;Age
type NodeOrder string

// The orders of a pool's nodes.
const (
	OrderByName NodeOrder = "Name"
	OrderByAge  NodeOrder = "Age"
)

// Workload names a Deployment or a StatefulSet.
type Workload struct {
	// Kind is Deployment or StatefulSet.
	// +kubebuilder:validation:Enum=Deployment;StatefulSet
	Kind string `json:"kind"`
	// Namespace is the workload's namespace.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*$`
	Namespace string `json:"namespace"`
	// Name is the workload's name.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*$`
	Name string `json:"name"`
}

// Duration is a length of time such as 90s, 1h30m, 2d or 2 weeks, read as in a policy.
// It stays a string so that it is stored as typed, and GitOps tools see no difference.
//
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule="size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?) ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')",message="write a duration with its unit, such as 90s, 1h30m or 2d"
type Duration string

// Or returns the duration, or fallback if it is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	var parsed timetext.Duration
	if parsed.UnmarshalText([]byte(d)) != nil {
		return fallback
	}
	return time.Duration(parsed)
}
