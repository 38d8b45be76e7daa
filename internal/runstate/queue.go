package runstate

import "github.com/nodegate/nodegate/api/v1alpha1"

// GoesBefore reports whether run, which may be yet to be created, must wait for other before it starts.
func GoesBefore(other, run *v1alpha1.ClusterUpgrade) bool {
	switch {
	case HoldsQueue(other):
		return true
	case !IsOpen(other) || other.Status.Failure != nil || mayOvertake(run, other):
		return false
	}
	older := run.CreationTimestamp.IsZero() || other.CreationTimestamp.Before(&run.CreationTimestamp)
	return other.Status.StartTime != nil || (older && !other.Spec.Paused)
}

// mayOvertake keeps nightly reboots from waiting for an upgrade's monthly window, and the other way round.
func mayOvertake(run, other *v1alpha1.ClusterUpgrade) bool {
	schedule := run.Labels[v1alpha1.ScheduleLabel]
	return schedule != "" && schedule != other.Labels[v1alpha1.ScheduleLabel] && (run.Spec.Version == "" || other.Spec.Version == "")
}

// IsOpen reports whether a run may yet change something. A plan never does.
func IsOpen(run *v1alpha1.ClusterUpgrade) bool {
	return !run.Spec.PlanOnly && !run.Status.Phase.Ended()
}

// HoldsQueue reports whether no other run may work. A run that failed on a host
// does: its node needs a person before any other is touched.
func HoldsQueue(run *v1alpha1.ClusterUpgrade) bool {
	return IsOpen(run) && run.Status.StartTime != nil && !standsAside(run)
}

// standsAside reports whether a run has nothing under way, and has left nothing that another must respect.
func standsAside(run *v1alpha1.ClusterUpgrade) bool {
	status := &run.Status
	untouched := status.Done == "" && status.Hop == 0 && status.LastPool == ""
	switch {
	case len(status.Active) > 0 || len(status.Parked) > 0 || Aborting(run):
		return false
	case status.Failure != nil && status.Failure.Reason == v1alpha1.ReasonNodeLost:
		return false
	case status.Failure != nil:
		undone := status.Undo != nil && status.Undo.Name == StepAwaitRepair
		return undone && (untouched || status.Failure.Reason == v1alpha1.ReasonNodesSkipped)
	}
	// What an AfterRun hook takes down, another run's might take down early.
	setUp := HasHooks(&run.Spec, v1alpha1.AfterRun)
	waits := status.Phase == v1alpha1.PhaseWaiting || status.Phase == v1alpha1.PhasePaused || status.Phase == v1alpha1.PhasePending
	return untouched && waits && !setUp && status.Undo == nil
}

// GivenUp is true of a failed run that holds no other.
func GivenUp(run *v1alpha1.ClusterUpgrade) bool {
	return run.Status.Phase == v1alpha1.PhaseFailed && !HoldsQueue(run)
}
