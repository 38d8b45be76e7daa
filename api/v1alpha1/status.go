package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Phase sums up a run.
type Phase string

// The phases of a run. A Failed run waits for a person, and can go on.
const (
	PhasePending   Phase = "Pending"
	PhaseRunning   Phase = "Running"
	PhaseWaiting   Phase = "Waiting"
	PhasePaused    Phase = "Paused"
	PhaseSucceeded Phase = "Succeeded"
	PhaseFailed    Phase = "Failed"
	PhaseAborted   Phase = "Aborted"
)

// Ended reports whether the run is over for good.
func (p Phase) Ended() bool { return p == PhaseSucceeded || p == PhaseAborted }

// The conditions of a run.
const (
	// CompleteCondition is true once the run has succeeded.
	CompleteCondition = "Complete"
	// ReadyCondition repeats CompleteCondition under the name that GitOps tools look for.
	ReadyCondition = "Ready"
	// FailedCondition is true while the run is Failed, and once it is Aborted.
	FailedCondition = "Failed"
	// StalledCondition is true after 90 minutes with no progress, outside a window, soak, approval or pause.
	StalledCondition = "Stalled"
)

// ClusterUpgradeStatus holds the whole state of a run.
type ClusterUpgradeStatus struct {
	// ObservedGeneration is the generation of the spec that this status answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is Pending, Running, Waiting, Paused, Succeeded, Failed or Aborted.
	Phase Phase `json:"phase,omitempty"`
	// Reason is one word for what the run is doing or waiting for.
	Reason Reason `json:"reason,omitempty"`
	// Message says the same in a sentence.
	Message string `json:"message,omitempty"`
	// Since is when the phase or the reason last changed.
	Since *metav1.Time `json:"since,omitempty"`
	// Progress is nodes done over nodes to do, in the current hop.
	Progress string `json:"progress,omitempty"`
	// Conditions are Complete, Ready, Failed and Stalled.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// StartTime is when the run left the queue of runs.
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// LastProgressTime is when the run last got further.
	LastProgressTime *metav1.Time `json:"lastProgressTime,omitempty"`
	// ExpectedWaitSeconds sums the windows, soaks, approvals and pauses that have ended since then. They do not count towards Stalled.
	ExpectedWaitSeconds int64 `json:"expectedWaitSeconds,omitempty"`
	// AbortTime is when the controller first saw the abort.
	AbortTime *metav1.Time `json:"abortTime,omitempty"`
	// CompletionTime is when the run succeeded or was aborted.
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`

	// Plan is what preflight found.
	Plan Plan `json:"plan,omitzero"`
	// Snapshot says where etcd was last saved.
	Snapshot *SnapshotStatus `json:"snapshot,omitempty"`
	// Failure is the failed step that waits for a person.
	Failure *Failure `json:"failure,omitempty"`
	// AwaitingApproval is the text to add to spec.approved.
	AwaitingApproval string `json:"awaitingApproval,omitempty"`
	// Notes tell of what the run left or passed over: nodes that were removed, others' cordons, clean-up that failed.
	Notes []string `json:"notes,omitempty"`

	// Hop is the index in plan.hops of the version being installed.
	Hop int32 `json:"hop,omitempty"`
	// Step is where the run is in its list of steps.
	Step Step `json:"step,omitzero"`
	// Undo is where the run is in its undo list, after a failure or an abort.
	Undo *Step `json:"undo,omitempty"`
	// Active lists the nodes being worked on.
	Active []ActiveNode `json:"active,omitempty"`
	// Unverified lists the nodes that a skip or an abort left cordoned, lost or without their workloads, each with the cause as its message.
	Unverified []ActiveNode `json:"unverified,omitempty"`
	// ControlPlane names each control-plane node that the run has seen. The deletion of one stops the run.
	ControlPlane []string `json:"controlPlane,omitempty"`
	// Unwell names the finished nodes that have since been seen not Ready. The deletion of one stops the run too.
	Unwell []string `json:"unwell,omitempty"`
	// Done holds an 11-character hash of the UID of each node finished in this hop, or of its replacement, sorted and joined.
	Done string `json:"done,omitempty"`
	// Unneeded holds the same for nodes that need no reboot.
	Unneeded string `json:"unneeded,omitempty"`
	// RebootDue holds a hash of the name of each node that the plan would reboot, until it has been, so that one which registers again is not forgotten.
	RebootDue string `json:"rebootDue,omitempty"`
	// Deferred holds a hash of the UID of each node that a scheduled run of reboots left to somebody else.
	Deferred string `json:"deferred,omitempty"`
	// PutBackFor holds a hash of each node and gate for which a drain was undone that may itself have closed the gate.
	PutBackFor string `json:"putBackFor,omitempty"`
	// LastPool is the pool in which a host was last changed in this hop.
	LastPool string `json:"lastPool,omitempty"`
	// Parked lists the workloads that the run has scaled down and must restore.
	Parked []ParkedWorkload `json:"parked,omitempty"`
	// Backoff is the last drain that did not finish.
	Backoff *Backoff `json:"backoff,omitempty"`
	// Undrained holds a hash of the name of each node whose drain did not finish, and that is left until the others are done.
	Undrained string `json:"undrained,omitempty"`
	// TriedAgain holds the same for those that have had their second try.
	TriedAgain string `json:"triedAgain,omitempty"`
	// Retries is the value of spec.retries that has been acted on.
	Retries int32 `json:"retries,omitempty"`
	// Attempts counts the steps begun that may need a Job. It makes each Job's name unique.
	Attempts int32 `json:"attempts,omitempty"`
}

// Step is a place in a list of steps.
type Step struct {
	// Name is the step's name.
	Name string `json:"name,omitempty"`
	// Since is when the step began. Its deadline counts from here.
	Since metav1.Time `json:"since,omitzero"`
	// Attempt is the value of status.attempts when the step began.
	Attempt int32 `json:"attempt,omitempty"`
	// Job is the step's Job, once it has been created.
	Job string `json:"job,omitempty"`
	// After is the last node that a step over every node has finished.
	After string `json:"after,omitempty"`
	// FailingSince is when the step's requests began to fail, while they do.
	FailingSince *metav1.Time `json:"failingSince,omitempty"`
}

// Role is a node's part in an upgrade.
type Role string

// The roles. The first control-plane node of a hop upgrades the cluster's configuration too.
const (
	RoleFirstControlPlane Role = "first-control-plane"
	RoleControlPlane      Role = "control-plane"
	RoleWorker            Role = "worker"
)

// ActiveNode is a node being worked on, with what it was like before.
type ActiveNode struct {
	// Name is the node's name.
	Name string `json:"name"`
	// UID tells this node from a later one of the same name.
	UID types.UID `json:"uid"`
	// Role is first-control-plane, control-plane or worker.
	Role Role `json:"role"`
	// Pool is the worker's pool.
	Pool string `json:"pool,omitempty"`
	// Step is where the node is in its list of steps.
	Step Step `json:"step,omitzero"`
	// Message says what the step waits for.
	Message string `json:"message,omitempty"`
	// Upgrade is true if the node's version must change.
	Upgrade bool `json:"upgrade,omitempty"`
	// Reboot is true once it is known that the node must be rebooted.
	Reboot bool `json:"reboot,omitempty"`
	// Committed is true once work on the host may have begun. From then on a pause lets the node finish.
	Committed bool `json:"committed,omitempty"`
	// Touched is true once a Job that changes the host has been created. From then on no gate is asked again.
	Touched bool `json:"touched,omitempty"`
	// Moved holds an 11-character hash of each namespace and workload that its drain disturbed, sorted and joined.
	Moved string `json:"moved,omitempty"`
	// Leaving is true while the node is being put back unfinished.
	Leaving bool `json:"leaving,omitempty"`
	// Untouched is true if it is being put back before any hook or drain began.
	Untouched bool `json:"untouched,omitempty"`
	// Failed is true while the node's step waits for a person.
	Failed bool `json:"failed,omitempty"`
	// NeedsRetry is true if the upgrade failed with the node at the version, which then proves no repair.
	NeedsRetry bool `json:"needsRetry,omitempty"`
	// FromVersion is the kubelet's version before the work.
	FromVersion string `json:"fromVersion,omitempty"`
	// BootID is the node's boot ID before the work.
	BootID string `json:"bootID,omitempty"`
	// Baseline is what worked on the node before, and is expected back.
	Baseline `json:",inline"`
	// Replacement is the node that takes this one's place.
	Replacement string `json:"replacement,omitempty"`
}

// Baseline is what worked on a node before the work.
type Baseline struct {
	// DaemonSets, as namespace/name, had a Ready pod on the node before the work.
	DaemonSets []string `json:"daemonSets,omitempty"`
	// Components are the control-plane programs that ran on the node as static pods before the work.
	Components []string `json:"components,omitempty"`
	// Resources are the extended resources, such as GPUs, that the node offered before the work.
	Resources map[string]int64 `json:"resources,omitempty"`
	// Boot tells the status of pods from before a restart of the node from their status after it.
	Boot Boot `json:"boot,omitzero"`
}

// Boot is one boot of a node.
type Boot struct {
	// ID is the boot ID.
	ID string `json:"id,omitempty"`
	// Containers holds an 11-character hash of each DaemonSet or static pod's container that ran then, sorted and joined.
	Containers string `json:"containers,omitempty"`
}

// Failure is a step that failed.
type Failure struct {
	// Step is the step's name.
	Step string `json:"step"`
	// Node is the step's node, if it has one.
	Node string `json:"node,omitempty"`
	// Reason is one word for the cause.
	Reason Reason `json:"reason"`
	// Message names the cause.
	Message string `json:"message"`
	// Output is the end of what the tool printed.
	Output string `json:"output,omitempty"`
	// Job is the Job that failed, if there was one.
	Job string `json:"job,omitempty"`
	// Time is when it failed.
	Time metav1.Time `json:"time"`
}

// SnapshotStatus says where an etcd snapshot is.
type SnapshotStatus struct {
	// Before is the version that was about to be installed.
	Before string `json:"before"`
	// Time is when the snapshot was complete.
	Time metav1.Time `json:"time"`
	// Node holds the built-in snapshot.
	Node string `json:"node,omitempty"`
	// Path is the file on that node.
	Path string `json:"path,omitempty"`
	// Bytes is the file's size.
	Bytes int64 `json:"bytes,omitempty"`
	// SHA256 is the file's digest.
	SHA256 string `json:"sha256,omitempty"`
	// Job, as namespace/name, took the snapshot if a CronJob of yours was used.
	Job string `json:"job,omitempty"`
}

// ParkedWorkload is a workload that a run has scaled to zero.
type ParkedWorkload struct {
	Workload `json:",inline"`

	// Replicas is the number to restore.
	Replicas int32 `json:"replicas"`
}

// Backoff is a drain that did not finish.
type Backoff struct {
	// Node is the node that was put back.
	Node string `json:"node"`
	// Until is the earliest time at which the run tries again.
	Until metav1.Time `json:"until"`
	// Message says what held the drain.
	Message string `json:"message"`
}

// Reason is one word for what a run is doing or waiting for.
type Reason string

// Reasons of a run that is Pending or Running.
const (
	ReasonQueued     Reason = "Queued"
	ReasonPreflight  Reason = "Preflight"
	ReasonSnapshot   Reason = "Snapshot"
	ReasonHook       Reason = "Hook"
	ReasonPreparing  Reason = "Preparing"
	ReasonDraining   Reason = "Draining"
	ReasonUpgrading  Reason = "Upgrading"
	ReasonRebooting  Reason = "Rebooting"
	ReasonReplacing  Reason = "Replacing"
	ReasonVerifying  Reason = "Verifying"
	ReasonRestoring  Reason = "Restoring"
	ReasonPostflight Reason = "Postflight"
	ReasonAPIError   Reason = "APIError"
)

// Reasons of a run that is Waiting or Paused.
const (
	ReasonGatesClosed       Reason = "GatesClosed"
	ReasonRequirementNotMet Reason = "RequirementNotMet"
	ReasonWindowOrSoak      Reason = "WindowOrSoak"
	ReasonAwaitingApproval  Reason = "AwaitingApproval"
	ReasonDrainBlocked      Reason = "DrainBlocked"
	ReasonNodeUnhealthy     Reason = "NodeUnhealthy"
	ReasonPaused            Reason = "Paused"
)

// Reasons of a run that has failed or ended.
const (
	ReasonPreflightFailed  Reason = "PreflightFailed"
	ReasonStepFailed       Reason = "StepFailed"
	ReasonDeadlineExceeded Reason = "DeadlineExceeded"
	ReasonNodeLost         Reason = "NodeLost"
	ReasonNodesSkipped     Reason = "NodesSkipped"
	ReasonPlanned          Reason = "Planned"
	ReasonSucceeded        Reason = "Succeeded"
	ReasonAborted          Reason = "Aborted"
)

// Expected reports whether this is a wait that somebody asked for, which should page nobody.
func (r Reason) Expected() bool {
	return r == ReasonWindowOrSoak || r == ReasonAwaitingApproval || r == ReasonPaused || r == ReasonQueued
}
