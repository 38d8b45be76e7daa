package upgrader

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/words"
)

const (
	maxMessage     = 2000
	maxNodeMessage = 600
)

// headline picks what the status says: a node at work tells more than the run that waits for it.
func headline(run outcome, nodes []outcome) outcome {
	if len(nodes) == 0 {
		return run
	}
	first := nodes[0]
	if len(nodes) > 1 {
		first.message += fmt.Sprintf(" (and %d more nodes)", len(nodes)-1)
	}
	return first
}

// summarise derives the fields that people read from the state that the run keeps.
func (f *fleet) summarise(out outcome, now metav1.Time) {
	status := &f.run.Status
	phase, reason, message := describe(f.run, out)
	if status.LastProgressTime == nil {
		markProgress(status, now)
	}
	if status.Phase != phase || status.Reason != reason {
		endWait(status, now)
		status.Since = &now
	}
	if reason != v1alpha1.ReasonAwaitingApproval {
		status.AwaitingApproval = ""
	}
	status.Phase, status.Reason, status.Message = phase, reason, bounded(message, maxMessage)
	status.ObservedGeneration = f.run.Generation
	if status.Plan.Complete && !f.run.Spec.PlanOnly {
		status.Progress = f.progress()
	}

	stalled := !phase.Ended() && phase != v1alpha1.PhaseFailed && !reason.Expected() && now.Sub(stallClockStart(status)) >= stallAfter
	setCondition(f.run, v1alpha1.CompleteCondition, phase == v1alpha1.PhaseSucceeded)
	setCondition(f.run, v1alpha1.ReadyCondition, phase == v1alpha1.PhaseSucceeded)
	setCondition(f.run, v1alpha1.FailedCondition, phase == v1alpha1.PhaseFailed || phase == v1alpha1.PhaseAborted)
	setCondition(f.run, v1alpha1.StalledCondition, stalled)
}

func describe(run *v1alpha1.ClusterUpgrade, out outcome) (v1alpha1.Phase, v1alpha1.Reason, string) {
	status := &run.Status
	out.message = about(out.node, out.message)
	switch {
	case status.Phase.Ended():
		return status.Phase, out.reason, out.message
	case aborting(run):
		return v1alpha1.PhaseRunning, out.reason, "aborting: " + out.message
	case status.Failure != nil && run.Spec.Retries > status.Retries && out.reason == v1alpha1.ReasonQueued:
		return v1alpha1.PhasePending, out.reason, "before the retry: " + out.message
	case status.Failure != nil && run.Spec.Retries > status.Retries:
		return v1alpha1.PhaseRunning, v1alpha1.ReasonRestoring, "before the retry: " + out.message
	case status.Failure != nil && status.Failure.Reason == v1alpha1.ReasonNodeLost:
		return v1alpha1.PhaseFailed, status.Failure.Reason, about(status.Failure.Node, status.Failure.Message)
	case status.Failure != nil:
		return v1alpha1.PhaseFailed, status.Failure.Reason, about(status.Failure.Node, status.Failure.Step+" failed: "+status.Failure.Message)
	case out.reason == v1alpha1.ReasonPaused:
		return v1alpha1.PhasePaused, out.reason, out.message
	case out.reason == v1alpha1.ReasonQueued:
		return v1alpha1.PhasePending, out.reason, out.message
	case run.Spec.Paused:
		return v1alpha1.PhaseRunning, out.reason, "pausing: " + out.message
	case out.result == resultHeld:
		return v1alpha1.PhaseWaiting, out.reason, out.message
	}
	return v1alpha1.PhaseRunning, out.reason, out.message
}

func about(node, message string) string {
	if node == "" {
		return message
	}
	return node + ": " + message
}

// progress counts an active node as unfinished until its last step, whatever its version says.
func (f *fleet) progress() string {
	finishing := map[string]bool{}
	for _, node := range f.run.Status.Active {
		if !node.Leaving {
			finishing[node.Name] = true
		}
	}
	others := slices.DeleteFunc(f.unfinished(), func(node *corev1.Node) bool { return finishing[node.Name] })
	finished := nodeSet(f.run.Status.Done).size()
	return fmt.Sprintf("%d/%d", finished, finished+len(finishing)+len(others))
}

func setCondition(run *v1alpha1.ClusterUpgrade, kind string, holds bool) {
	condition := metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, ObservedGeneration: run.Generation,
		Reason: string(cmp.Or(run.Status.Reason, v1alpha1.ReasonPreparing)),
	}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	if holds || kind == v1alpha1.ReadyCondition {
		condition.Message = run.Status.Message
	}
	meta.SetStatusCondition(&run.Status.Conditions, condition)
}

func bounded(text string, limit int) string {
	const mark = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}

// some sorts, so that a message does not change from pass to pass.
func some(items []string) string { return words.Some(slices.Sorted(slices.Values(items)), 5) }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
