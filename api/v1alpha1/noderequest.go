package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeRequest asks for a node, to be drained when its turn comes. Deleting it gives the node back.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nodegate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name=Author,type=string,JSONPath=`.spec.author.user`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Place,type=integer,JSONPath=`.status.place`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
type NodeRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a request cannot be changed: delete it and create another"
	Spec   NodeRequestSpec   `json:"spec"`
	Status NodeRequestStatus `json:"status,omitzero"`
}

// NodeRequestSpec says which node is wanted, and why. It cannot be changed.
type NodeRequestSpec struct {
	// Node is the node's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Node string `json:"node"`
	// Reason is shown in the status, the history and notifications.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.trim() != ''",message="say why the node is wanted"
	Reason string `json:"reason"`
	// OnBlocked is what to try, in order, for a pod whose budget can never allow an eviction. The default is [surge].
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:XValidation:rule="size(self) < 2 || self[0] == 'surge' && self[1] != 'surge'",message="only surge can be followed, by wait or delete"
	OnBlocked []BlockedAction `json:"onBlocked,omitempty"`
	// Force also evicts pods that no controller would replace.
	// +kubebuilder:default=false
	// +optional
	Force bool `json:"force"`
	// DeleteEmptyDirData also evicts pods with emptyDir volumes, whose data is lost.
	// +kubebuilder:default=false
	// +optional
	DeleteEmptyDirData bool `json:"deleteEmptyDirData"`
	// VerifyTimeout is how long the node, and then its workloads, may take to come back before that is reported as a failure. The default is that of a run.
	VerifyTimeout Duration `json:"verifyTimeout,omitempty"`
	// Author is who created the request. Admission sets it; a value given here is replaced.
	Author Author `json:"author,omitzero"`
}

// Author is a user as the API server knew them.
type Author struct {
	// User is their name.
	User string `json:"user,omitempty"`
	// UID tells them from a namesake.
	UID string `json:"uid,omitempty"`
	// Groups are those that they were in.
	Groups []string `json:"groups,omitempty"`
	// Extra is what else their credential said, such as its scopes.
	Extra map[string][]string `json:"extra,omitempty"`
	// Time is when they asked, which gives the order of the line.
	Time metav1.MicroTime `json:"time,omitzero"`
	// SeenBy is the UID of the webhook configuration that vouches for all this.
	SeenBy types.UID `json:"seenBy,omitempty"`
}

// RequestPhase is how far a request has come.
type RequestPhase string

// The phases of a request.
const (
	// RequestWaiting is in line, and has changed nothing.
	RequestWaiting RequestPhase = "Waiting"
	// RequestDraining has the node's slot, and empties it.
	RequestDraining RequestPhase = "Draining"
	// RequestWithdrawing puts the node back before its author was told, to wait again.
	RequestWithdrawing RequestPhase = "Withdrawing"
	// RequestDrained has given the node to its author.
	RequestDrained RequestPhase = "Drained"
	// RequestVerifying has been released, and keeps the node cordoned until it is well.
	RequestVerifying RequestPhase = "Verifying"
	// RequestRestoring has uncordoned the node, and waits for its workloads.
	RequestRestoring RequestPhase = "Restoring"
	// RequestEnded does nothing more. Its reason says why.
	RequestEnded RequestPhase = "Ended"
)

// RequestReason is one word for what a request does or waits for, or for how it ended.
type RequestReason string

// Reasons of a request that has not ended. One that works as it should has its phase as its reason.
const (
	RequestGatesClosed        RequestReason = "GatesClosed"
	RequestWindowOrSoak       RequestReason = "WindowOrSoak"
	RequestControlPlaneUnwell RequestReason = "ControlPlaneUnwell"
	RequestDrainBlocked       RequestReason = "DrainBlocked"
	RequestPodsArrived        RequestReason = "PodsArrived"
	RequestVerificationFailed RequestReason = "VerificationFailed"
	RequestAPIError           RequestReason = "APIError"
)

// Reasons of a request that has ended.
const (
	RequestReleased      RequestReason = "Released"
	RequestNotRecovered  RequestReason = "NotRecovered"
	RequestUncordoned    RequestReason = "Uncordoned"
	RequestNodeMissing   RequestReason = "NodeMissing"
	RequestForbidden     RequestReason = "Forbidden"
	RequestAuthorUnknown RequestReason = "AuthorUnknown"
	RequestUninstalled   RequestReason = "Uninstalled"
)

// DrainedCondition is true while the node is empty and its author's.
const DrainedCondition = "Drained"

// ReleaseFinalizer turns the deletion of a request into the node's verification and return.
const ReleaseFinalizer = "nodegate.dev/release"

// NodeRequestStatus holds the whole state of a request.
type NodeRequestStatus struct {
	// Phase is Waiting, Draining, Withdrawing, Drained, Verifying, Restoring or Ended.
	Phase RequestPhase `json:"phase,omitempty"`
	// Reason is one word for what the request does or waits for, or for how it ended.
	Reason RequestReason `json:"reason,omitempty"`
	// Message says the same in a sentence.
	Message string `json:"message,omitempty"`
	// Since is when the phase began.
	Since metav1.Time `json:"since,omitzero"`
	// Place is 1 for the first of those that wait.
	Place int32 `json:"place,omitempty"`
	// Conditions are Drained, and Ready, which repeats it for GitOps tools.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Notes name each check that could not be made.
	Notes []string `json:"notes,omitempty"`

	// NodeUID tells the node from a later one of the same name.
	NodeUID types.UID `json:"nodeUID,omitempty"`
	// Baseline is what worked on the node before, and is expected back.
	Baseline Baseline `json:"baseline,omitzero"`
	// Cordoned is true once the node has been seen cordoned. From then on an uncordon ends the request.
	Cordoned bool `json:"cordoned,omitempty"`
	// Verified is true once the released node has passed its checks. An uncordon before that is somebody else's.
	Verified bool `json:"verified,omitempty"`
	// Moved holds a hash of each namespace and workload that the drain disturbed.
	Moved string `json:"moved,omitempty"`
	// PutBackFor holds a hash of each gate for which a drain was undone that may itself have closed the gate.
	PutBackFor string `json:"putBackFor,omitempty"`
}

// Enter begins a phase. The conditions follow from it.
func (r *NodeRequest) Enter(phase RequestPhase, reason RequestReason, message string, now metav1.Time) {
	status := &r.Status
	if status.Phase != phase {
		status.Since = now
	}
	if phase != RequestWaiting {
		status.Place = 0
	}
	status.Phase, status.Reason, status.Message = phase, reason, message
	drained := metav1.ConditionFalse
	if phase == RequestDrained && reason != RequestPodsArrived {
		drained = metav1.ConditionTrue
	}
	for _, kind := range []string{DrainedCondition, ReadyCondition} {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: drained, Reason: string(reason), Message: message, LastTransitionTime: now, ObservedGeneration: r.Generation,
		})
	}
}

// NodeRequestList is a list of NodeRequests.
//
// +kubebuilder:object:root=true
type NodeRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeRequest `json:"items"`
}
