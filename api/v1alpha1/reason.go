package v1alpha1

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
	ReasonGatesClosed      Reason = "GatesClosed"
	ReasonWindowOrSoak     Reason = "WindowOrSoak"
	ReasonAwaitingApproval Reason = "AwaitingApproval"
	ReasonDrainBlocked     Reason = "DrainBlocked"
	ReasonNodeUnhealthy    Reason = "NodeUnhealthy"
	ReasonPaused           Reason = "Paused"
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
