package upgrader

import (
	"slices"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// This file is how people change a run's course.

func aborting(run *v1alpha1.ClusterUpgrade) bool {
	return run.Spec.Abort || run.DeletionTimestamp != nil
}

func skipped(run *v1alpha1.ClusterUpgrade, node string) bool {
	return slices.ContainsFunc(run.Spec.Skip, func(skip v1alpha1.SkippedNode) bool { return skip.Node == node })
}

// orderedOut reports whether a person has told the run to let go of a node.
func orderedOut(run *v1alpha1.ClusterUpgrade, node string) bool {
	return aborting(run) || skipped(run, node)
}

// mustLeave reports whether a node is to be put back instead of finished.
func mustLeave(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	return orderedOut(run, node.Name) || (!node.Committed && (run.Spec.Paused || run.Status.Failure != nil))
}

// mayMove holds a failed node, and a repaired one until the undo list has been walked to its end.
func mayMove(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	return !node.Failed && (node.Leaving || aborting(run) || run.Status.Undo == nil)
}

// takeOrders applies what the spec asks of a run that has failed or is backing off.
func takeOrders(run *v1alpha1.ClusterUpgrade) (retried bool) {
	status := &run.Status
	if aborting(run) && status.AbortTime == nil {
		status.AbortTime = new(stamp())
	}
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
		return retry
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
	return retry
}

// resume clears the failure, or moves it on to the next node that has failed too.
func resume(status *v1alpha1.ClusterUpgradeStatus) {
	solved := status.Failure
	status.Failure = nil
	markProgress(status, stamp())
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
