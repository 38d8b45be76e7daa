package upgrader

import (
	"context"
	"fmt"
	"strings"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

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

// noticeRepair frees a failed node that needs no retry: it is to be put back, or has turned out well after all.
func (t *task) noticeRepair(ctx context.Context) {
	switch {
	case mustLeave(t.run, t.state):
		putBack(t.state)
	case !t.isLost() && t.recovered(ctx):
		if t.at.Name == stepUpgrade {
			t.note("%s was finished by hand", t.state.Name)
		} else {
			t.note("%s passed %s after its deadline", t.state.Name, t.at.Name)
		}
		t.state.Failed, *t.at = false, v1alpha1.Step{Name: t.at.Name}
	default:
		return
	}
	if status := &t.run.Status; status.Failure != nil && status.Failure.Node == t.state.Name && !aborting(t.run) {
		resume(status)
	}
}

func (t *task) isLost() bool { return t.gone && answersFor(t.run, t.state) }

// recovered reports whether the cluster now shows what the failed step waited for.
func (t *task) recovered(ctx context.Context) bool {
	var faults []string
	var err error
	switch t.at.Name {
	case stepUpgrade:
		upgraded, err := t.upgraded(ctx)
		return err == nil && upgraded && isReady(t.node) && !t.state.NeedsRetry
	case stepReboot:
		return t.rebooted() && isReady(t.node)
	case stepVerify, stepConfirm:
		faults, err = t.faultsOf(ctx, t.node, t.target())
	case stepVerifyPutBack:
		faults, err = t.faultsOf(ctx, t.node, "")
	case stepJoin:
		out, err := t.join(ctx)
		return err == nil && out.result == resultDone
	case stepConfirmReplacement:
		faults, err = t.replacementFaults(ctx)
	default:
		return false
	}
	return err == nil && len(faults) == 0
}

// awaitRepair is where a failed run rests, and an aborted one ends.
func (t *task) awaitRepair(ctx context.Context) (outcome, error) {
	status := &t.run.Status
	switch {
	case aborting(t.run):
		status.Failure, status.Backoff, status.Undo = nil, nil, nil
		return t.end(v1alpha1.PhaseAborted, v1alpha1.ReasonAborted, t.abortedMessage()), nil
	case status.Failure == nil:
	case t.run.Spec.Retries > status.Retries:
		return busy("about to retry").within(atOnce), nil
	case t.clusterRecovered(ctx):
		resume(status)
	default:
		return held(status.Failure.Reason, "%s", status.Failure.Message), nil
	}
	return done, nil
}

func (t *task) clusterRecovered(ctx context.Context) bool {
	if failure := t.run.Status.Failure; failure.Reason != v1alpha1.ReasonDeadlineExceeded || (failure.Step != stepPostflight && failure.Step != stepSucceed) {
		return false
	}
	return t.readControlPlane(ctx) == nil && len(t.clusterFaults()) == 0
}

// abortedMessage names all that the abort could not undo, since it is also the notification.
func (f *fleet) abortedMessage() string {
	status := &f.run.Status
	parts := []string{"aborted; nodes that were finished stay so"}
	for _, node := range status.Unverified {
		parts = append(parts, node.Name+" "+node.Message)
	}
	for _, name := range f.absent(answeredFor(status)) {
		if f.unverified(name) == nil {
			parts = append(parts, name+" is lost: its Node was deleted")
		}
	}
	for _, w := range status.Parked {
		parts = append(parts, fmt.Sprintf("%s %s/%s could not be scaled back to %d", w.Kind, w.Namespace, w.Name, w.Replicas))
	}
	return strings.Join(parts, "; ")
}

func (t *task) end(phase v1alpha1.Phase, reason v1alpha1.Reason, message string) outcome {
	t.run.Status.Phase, t.run.Status.CompletionTime = phase, new(stamp())
	return held(reason, "%s", message)
}
