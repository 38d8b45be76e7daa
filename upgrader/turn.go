package upgrader

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// takeTurn lets one run at a time through, the oldest first.
func (t *task) takeTurn(ctx context.Context) (outcome, error) {
	if !t.run.Spec.PlanOnly && t.run.Status.StartTime == nil {
		runs, err := t.otherRuns(ctx)
		if err != nil {
			return outcome{}, err
		}
		if i := slices.IndexFunc(runs, func(other v1alpha1.ClusterUpgrade) bool { return goesBefore(&other, t.run) }); i >= 0 {
			return queuedBehind(&runs[i]), nil
		}
	}
	t.run.Status.StartTime = new(stamp())
	t.takeRoll()
	return done, nil
}

// retakeTurn is done unless the run has stood aside, and another has begun meanwhile.
func (p *pass) retakeTurn(ctx context.Context) (outcome, error) {
	if p.run.Spec.PlanOnly || p.run.Status.StartTime == nil || holdsTurn(p.run) || aborting(p.run) {
		return done, nil
	}
	runs, err := p.otherRuns(ctx)
	if i := slices.IndexFunc(runs, func(other v1alpha1.ClusterUpgrade) bool { return holdsTurn(&other) }); i >= 0 {
		return queuedBehind(&runs[i]), nil
	}
	return done, err
}

// otherRuns lists live, since the cache may not show yet that another run has just started.
func (p *pass) otherRuns(ctx context.Context) ([]v1alpha1.ClusterUpgrade, error) {
	var runs v1alpha1.ClusterUpgradeList
	if err := p.live.List(ctx, &runs); err != nil {
		return nil, fmt.Errorf("listing runs: %w", err)
	}
	return slices.DeleteFunc(runs.Items, func(other v1alpha1.ClusterUpgrade) bool { return other.UID == p.run.UID }), nil
}

func queuedBehind(other *v1alpha1.ClusterUpgrade) outcome {
	return held(v1alpha1.ReasonQueued, "run %s goes first; see: nodegate status %[1]s", other.Name)
}

// goesBefore reports whether run, which may be yet to be created, must wait for other before it starts.
func goesBefore(other, run *v1alpha1.ClusterUpgrade) bool {
	switch {
	case holdsTurn(other):
		return true
	case !isOpen(other) || other.Status.Failure != nil || mayOvertake(run, other):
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

// isOpen reports whether a run may yet change something. A plan never does.
func isOpen(run *v1alpha1.ClusterUpgrade) bool {
	return !run.Spec.PlanOnly && !run.Status.Phase.Ended()
}

// holdsTurn reports whether no other run may work. A run that failed on a host
// does: its node needs a person before any other is touched.
func holdsTurn(run *v1alpha1.ClusterUpgrade) bool {
	return isOpen(run) && run.Status.StartTime != nil && !standsAside(run)
}

// standsAside reports whether a run has nothing under way, and has left nothing that another must respect.
func standsAside(run *v1alpha1.ClusterUpgrade) bool {
	status := &run.Status
	untouched := status.Done == "" && status.Hop == 0 && status.LastPool == ""
	switch {
	case len(status.Active) > 0 || len(status.Parked) > 0 || aborting(run):
		return false
	case status.Failure != nil && status.Failure.Reason == v1alpha1.ReasonNodeLost:
		return false
	case status.Failure != nil:
		undone := status.Undo != nil && status.Undo.Name == stepAwaitRepair
		return undone && (untouched || status.Failure.Reason == v1alpha1.ReasonNodesSkipped)
	}
	// What an AfterRun hook takes down, another run's might take down early.
	setUp := hasHooks(&run.Spec, v1alpha1.AfterRun)
	waits := status.Phase == v1alpha1.PhaseWaiting || status.Phase == v1alpha1.PhasePaused || status.Phase == v1alpha1.PhasePending
	return untouched && waits && !setUp && status.Undo == nil
}
