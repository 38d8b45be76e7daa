package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

const (
	maxMessage     = 2000
	maxNodeMessage = 600
)

// headline picks what the status says: a node at work tells more than the run that waits for it.
func headline(run Outcome, nodes []Outcome) Outcome {
	if len(nodes) == 0 {
		return run
	}
	first := nodes[0]
	if len(nodes) > 1 {
		first.Message += fmt.Sprintf(" (and %d more nodes)", len(nodes)-1)
	}
	return first
}

// summarize derives the fields that people read from the state that the run keeps.
func (m *machine) summarize(out Outcome) {
	status, now := m.status, m.stamp()
	phase, reason, message := describe(m.run, out)
	if status.LastProgressTime == nil {
		m.markProgress()
	}
	if status.Phase != phase || status.Reason != reason {
		endWait(status, now)
		status.Since = &now
	}
	if reason != v1alpha1.ReasonAwaitingApproval {
		status.AwaitingApproval = ""
	}
	status.Phase, status.Reason, status.Message = phase, reason, words.Truncate(message, maxMessage)
	status.ObservedGeneration = m.run.Generation

	stalled := !phase.Ended() && phase != v1alpha1.PhaseFailed && !reason.Expected() && now.Sub(StallClockStart(status)) >= stallAfter
	setCondition(m.run, v1alpha1.CompleteCondition, phase == v1alpha1.PhaseSucceeded)
	setCondition(m.run, v1alpha1.ReadyCondition, phase == v1alpha1.PhaseSucceeded)
	setCondition(m.run, v1alpha1.FailedCondition, phase == v1alpha1.PhaseFailed || phase == v1alpha1.PhaseAborted)
	setCondition(m.run, v1alpha1.StalledCondition, stalled)
}

func describe(run *v1alpha1.ClusterUpgrade, out Outcome) (v1alpha1.Phase, v1alpha1.Reason, string) {
	status := &run.Status
	out.Message = words.About(out.Node, out.Message)
	switch {
	case status.Phase.Ended():
		return status.Phase, out.Reason, out.Message
	case runstate.Aborting(run):
		return v1alpha1.PhaseRunning, out.Reason, "aborting: " + out.Message
	case status.Failure != nil && run.Spec.Retries > status.Retries && out.Reason == v1alpha1.ReasonQueued:
		return v1alpha1.PhasePending, out.Reason, "before the retry: " + out.Message
	case status.Failure != nil && run.Spec.Retries > status.Retries:
		return v1alpha1.PhaseRunning, v1alpha1.ReasonRestoring, "before the retry: " + out.Message
	case status.Failure != nil && status.Failure.Reason == v1alpha1.ReasonNodeLost:
		return v1alpha1.PhaseFailed, status.Failure.Reason, words.About(status.Failure.Node, status.Failure.Message)
	case status.Failure != nil:
		return v1alpha1.PhaseFailed, status.Failure.Reason, words.About(status.Failure.Node, status.Failure.Step+" failed: "+status.Failure.Message)
	case out.Reason == v1alpha1.ReasonPaused:
		return v1alpha1.PhasePaused, out.Reason, out.Message
	case out.Reason == v1alpha1.ReasonQueued:
		return v1alpha1.PhasePending, out.Reason, out.Message
	case run.Spec.Paused:
		return v1alpha1.PhaseRunning, out.Reason, "pausing: " + out.Message
	case out.Result == ResultHeld:
		return v1alpha1.PhaseWaiting, out.Reason, out.Message
	}
	return v1alpha1.PhaseRunning, out.Reason, out.Message
}

// countProgress reads every node, so it is not done for each step. An active node is unfinished until its last step, whatever its version says.
func (m *machine) countProgress() {
	if !m.status.Plan.Complete || m.run.Spec.PlanOnly {
		return
	}
	finishing := map[string]bool{}
	for _, node := range m.status.Active {
		if !runstate.PhaseOf(&node).Leaving() {
			finishing[node.Name] = true
		}
	}
	others := slices.DeleteFunc(m.view.Unfinished(), func(node *corev1.Node) bool { return finishing[node.Name] })
	finished := cluster.NodeSet(m.status.Done).Size()
	m.status.Progress = fmt.Sprintf("%d/%d", finished, finished+len(finishing)+len(others))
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

// stallAfter is how long a run may make no progress, expected waits aside, before it says so.
const stallAfter = 90 * time.Minute

// markProgress is the only thing that resets the stall clock.
func (m *machine) markProgress() {
	m.status.LastProgressTime, m.status.ExpectedWaitSeconds = new(m.stamp()), 0
}

// endWait takes the wait that the status shows off the stall clock, if it was expected.
func endWait(status *v1alpha1.ClusterUpgradeStatus, now metav1.Time) {
	if status.Reason.Expected() && status.Since != nil {
		waited := min(now.Sub(status.Since.Time), now.Sub(status.LastProgressTime.Time))
		status.ExpectedWaitSeconds += int64(max(waited, 0) / time.Second)
	}
}

// StallClockStart is the last progress, moved on by the expected waits since.
func StallClockStart(status *v1alpha1.ClusterUpgradeStatus) time.Time {
	return status.LastProgressTime.Add(time.Duration(status.ExpectedWaitSeconds) * time.Second)
}

// restartedSoak reports whether soaks alone hold a node, and one began after the
// run's last progress. A node that flaps would otherwise excuse the run for ever.
func restartedSoak(verdict gates.Verdict, policy *gates.Policy, lastProgress time.Time) bool {
	// The gates date a change when they see it, rounded up.
	const slack = 5 * time.Second
	restarted := false
	for _, result := range verdict.Gates {
		var soak *gates.Soak
		if i := slices.Index(policy.GateNames(), result.Name); i >= 0 {
			soak, _ = policy.Gates[i].Condition.(*gates.Soak)
		}
		switch {
		case result.State == gates.Open:
		case soak == nil || result.Override != "":
			return false
		default:
			began := result.OpensAt.Add(-time.Duration(soak.Duration))
			restarted = restarted || began.After(lastProgress.Add(slack))
		}
	}
	return restarted
}
