package upgrader

import (
	"context"
	"slices"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// This file is how people and failures change a run's course.

func aborting(run *v1alpha1.ClusterUpgrade) bool {
	return run.Spec.Abort || run.DeletionTimestamp != nil
}

func skipped(run *v1alpha1.ClusterUpgrade, node string) bool {
	return slices.ContainsFunc(run.Spec.Skip, func(skip v1alpha1.SkippedNode) bool { return skip.Node == node })
}

// mustLeave reports whether a node is to be put back instead of finished.
func mustLeave(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	return aborting(run) || skipped(run, node.Name) ||
		(!node.Committed && (run.Spec.Paused || run.Status.Failure != nil))
}

// mayMove holds a failed node, and a repaired one until the undo list has been walked to its end.
func mayMove(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	return !node.Failed && (node.Leaving || aborting(run) || run.Status.Undo == nil)
}

// putBack moves a node to the list that returns it to service unfinished.
func putBack(node *v1alpha1.ActiveNode) {
	node.Untouched = slices.Contains([]string{stepGates, stepSnapshot, stepStillRequired}, node.Step.Name)
	node.Leaving, node.Failed, node.Step = true, false, v1alpha1.Step{}
}

// takeOrders applies what the spec asks of a run that has failed or is backing off.
func takeOrders(run *v1alpha1.ClusterUpgrade) {
	status := &run.Status
	// A retry waits for the undo list, which stops the Job that it would otherwise run beside.
	retry := run.Spec.Retries > status.Retries && (status.Failure == nil || (status.Undo != nil && status.Undo.Name == stepAwaitRepair))
	if retry {
		status.Retries = run.Spec.Retries
	}

	if status.Backoff != nil && (retry || skipped(run, status.Backoff.Node)) {
		status.Backoff = nil
	}
	if aborting(run) && status.Undo != nil && group(status.Undo.Name) == string(v1alpha1.BeforeRun) {
		// What these hooks have set up must be cleaned up again.
		status.Undo = nil
	}
	if status.Failure == nil || aborting(run) {
		return
	}
	if retry {
		for i := range status.Active {
			if node := &status.Active[i]; node.Failed {
				node.Failed, node.Step = false, v1alpha1.Step{Name: node.Step.Name}
			}
		}
	}
	if retry || skipped(run, status.Failure.Node) {
		resume(status)
	}
}

// resume clears the failure, or moves it on to the next node that has failed too.
func resume(status *v1alpha1.ClusterUpgradeStatus) {
	solved := status.Failure
	status.Failure, status.LastProgressTime = nil, new(stamp())
	for _, node := range status.Active {
		if node.Failed && node.Name != solved.Node {
			status.Failure = &v1alpha1.Failure{
				Step: node.Step.Name, Node: node.Name, Job: node.Step.Job,
				Reason: v1alpha1.ReasonStepFailed, Message: node.Message, Time: stamp(),
			}
			return
		}
	}
}

// fail stops the chain. A node whose host may have changed stays cordoned and
// keeps its slot, so that nothing else takes a second node out.
func (t *task) fail(out outcome) {
	status := &t.run.Status
	if status.Failure == nil {
		status.Failure = &v1alpha1.Failure{
			Step: t.at.Name, Node: out.node, Reason: out.reason, Job: out.job, Time: stamp(),
			Message: bounded(out.message, maxMessage), Output: out.output,
		}
	}
	switch {
	case t.state == nil && out.reason == v1alpha1.ReasonPreflightFailed:
		// Nothing has changed, so other runs need not wait for this one.
		status.StartTime, status.Step = nil, v1alpha1.Step{}
	case t.state == nil && group(t.at.Name) == string(v1alpha1.BeforeRun) && cleansUp(&t.run.Spec):
		*t.at = v1alpha1.Step{Name: string(v1alpha1.BeforeRun)}
	case t.state == nil:
		*t.at = v1alpha1.Step{Name: t.at.Name, After: t.at.After}
	case t.state.Committed:
		t.state.Failed = true
	default:
		putBack(t.state)
	}
}

// noticeRepair frees a failed node that a person has dealt with in some other way than a retry.
func (t *task) noticeRepair(ctx context.Context) {
	switch {
	case t.gone || mustLeave(t.run, t.state):
		putBack(t.state)
	case t.at.Name == stepUpgrade && !t.state.NeedsRetry && t.upgradedByHand(ctx):
		t.note("%s was finished by hand", t.state.Name)
		t.state.Failed, *t.at = false, v1alpha1.Step{Name: stepUpgrade}
	default:
		return
	}
	if status := &t.run.Status; status.Failure != nil && status.Failure.Node == t.state.Name && !aborting(t.run) {
		resume(status)
	}
}

func (t *task) upgradedByHand(ctx context.Context) bool {
	upgraded, err := t.upgraded(ctx)
	return err == nil && upgraded && isReady(t.node)
}

// awaitRepair is where a failed run rests, and an aborted one ends.
func (t *task) awaitRepair(context.Context) (outcome, error) {
	status := &t.run.Status
	switch {
	case aborting(t.run):
		status.Failure, status.Backoff, status.Undo = nil, nil, nil
		return t.end(v1alpha1.PhaseAborted, v1alpha1.ReasonAborted, "aborted; nodes that were finished stay so"), nil
	case status.Failure != nil && t.run.Spec.Retries > status.Retries:
		return busy("about to retry").within(atOnce), nil
	case status.Failure != nil:
		return held(status.Failure.Reason, "%s", status.Failure.Message), nil
	}
	return done, nil
}

func (t *task) end(phase v1alpha1.Phase, reason v1alpha1.Reason, message string) outcome {
	t.run.Status.Phase, t.run.Status.CompletionTime = phase, new(stamp())
	return held(reason, "%s", message)
}
