package runstate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// Command edits the spec of a run, and says what will come of it.
type Command func(run *v1alpha1.ClusterUpgrade) (string, error)

// Pause stops a run at the next safe point.
func Pause(run *v1alpha1.ClusterUpgrade) (string, error) {
	run.Spec.Paused = true
	return "paused: it stops at the next safe point", nil
}

// Abort ends a run for good.
func Abort(run *v1alpha1.ClusterUpgrade) (string, error) {
	run.Spec.Abort = true
	return "aborted: it ends once no command is running on a host", nil
}

// Resume ends a pause, and gives the approval that the run waits for.
func Resume(run *v1alpha1.ClusterUpgrade) (string, error) {
	var done []string
	if run.Spec.Paused {
		run.Spec.Paused = false
		done = append(done, "resumed")
	}
	if approval := run.Status.AwaitingApproval; approval != "" && !slices.Contains(run.Spec.Approved, approval) {
		run.Spec.Approved = append(run.Spec.Approved, approval)
		done = append(done, "approved: "+approval)
	}
	switch {
	case len(done) > 0:
		return strings.Join(done, " and "), nil
	case run.Status.Phase == v1alpha1.PhaseFailed:
		return "", errors.New("it is not paused but has failed: use nodegate retry")
	}
	return "unchanged: it is neither paused nor waiting for an approval", nil
}

// Retry repeats what failed, and stops skipping the node, which may be empty.
func Retry(node string) Command {
	return func(run *v1alpha1.ClusterUpgrade) (string, error) {
		spec, status := &run.Spec, &run.Status
		skips := len(spec.Skip)
		spec.Skip = slices.DeleteFunc(spec.Skip, func(skip v1alpha1.SkippedNode) bool {
			return skip.Node == node || node == "" && status.Reason == v1alpha1.ReasonNodesSkipped
		})
		takenBack := len(spec.Skip) < skips
		stuck := status.Phase == v1alpha1.PhaseFailed || status.Failure != nil || status.Backoff != nil
		// Taking one node back must not repeat the step that failed on another.
		meant := node == "" || isStuckOn(status, node) || status.Reason == v1alpha1.ReasonNodesSkipped
		switch {
		case node != "" && !takenBack && !isStuckOn(status, node):
			return "", fmt.Errorf("%q is neither a run, nor a node that was skipped or has failed", node)
		case stuck && meant:
			spec.Retries = status.Retries + 1
			return "retried", nil
		case takenBack:
			return "no longer skips " + node, nil
		}
		return "", errors.New("nothing has failed, so there is nothing to retry")
	}
}

func isStuckOn(status *v1alpha1.ClusterUpgradeStatus, node string) bool {
	return status.Failure != nil && status.Failure.Node == node ||
		status.Backoff != nil && status.Backoff.Node == node ||
		slices.ContainsFunc(status.Active, func(active v1alpha1.ActiveNode) bool { return active.Name == node && PhaseOf(&active).Failed() })
}

// Skip passes over a node. Gone tells that no Node has that name.
func Skip(node, reason string, gone bool) Command {
	return func(run *v1alpha1.ClusterUpgrade) (string, error) {
		if status := &run.Status; gone && !isStuckOn(status, node) && !slices.Contains(AnsweredFor(status), node) {
			return "", fmt.Errorf("there is no node named %q", node)
		}
		run.Spec.Skip = slices.DeleteFunc(run.Spec.Skip, func(skip v1alpha1.SkippedNode) bool { return skip.Node == node })
		run.Spec.Skip = append(run.Spec.Skip, v1alpha1.SkippedNode{Node: node, Reason: reason})
		return "skips " + node, nil
	}
}

// skipsLost is the one edit that means something to an ended run: a node that it lost stops filling the budget.
func skipsLost(before, after *v1alpha1.ClusterUpgrade) bool {
	skips := after.Spec.Skip
	return len(skips) > len(before.Spec.Skip) && slices.Contains(AnsweredFor(&after.Status), skips[len(skips)-1].Node)
}

// Apply gives a command to a run, which must then be stored under an optimistic lock, so that it approves or retries only what was seen.
func Apply(run *v1alpha1.ClusterUpgrade, command Command) (string, error) {
	before := run.DeepCopy()
	outcome, err := command(run)
	if run.Status.Phase.Ended() && !skipsLost(before, run) {
		return "", fmt.Errorf("it has already ended as %s", run.Status.Phase)
	}
	return outcome, err
}
