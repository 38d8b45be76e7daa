package faults_test

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

// These end a run that keeps busy, or keeps failing, and gets nowhere.
const (
	longestRun   = 15 * time.Minute
	mostFailures = 40
)

// attend is the person on call, who acts only on what the run says. A run that
// waits without naming the cause therefore never ends. Requests that fail, as
// they do while the API server is away, are made again at the next look.
func (t *trial) attend(ctx context.Context) {
	defer close(t.over)
	began, changed, version := time.Now(), time.Now(), ""
	for ctx.Err() == nil && time.Since(changed) < patience && time.Since(began) < longestRun && len(t.failures) < mostFailures {
		time.Sleep(glance)
		run := &v1alpha1.ClusterUpgrade{}
		if t.Client.Get(ctx, client.ObjectKey{Name: t.name}, run) != nil {
			continue
		}
		if run.ResourceVersion != version {
			changed, version = time.Now(), run.ResourceVersion
		}
		if t.run.Store(run); run.Status.Phase.Ended() && len(run.Finalizers) == 0 {
			return
		}
		t.liftBudgets(ctx, run)
		t.orderRepairs(run, time.Since(changed))
		t.vouch(ctx, run)
		t.answerFailure(ctx, run)
	}
}

func (t *trial) liftBudgets(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	for _, workload := range protected {
		named := slices.ContainsFunc(run.Status.Active, func(node v1alpha1.ActiveNode) bool {
			return strings.Contains(node.Message, t.namespace+"/"+workload)
		})
		if named && t.Client.Delete(ctx, cluster.MinAvailable(t.namespace, workload, "0")) == nil {
			t.log("  the drain names %s, whose budget is lifted", workload)
		}
	}
}

// orderRepairs sends for a node's repair once the run waits for it by name, or has stood still for longer than any deadline.
func (t *trial) orderRepairs(run *v1alpha1.ClusterUpgrade, still time.Duration) {
	rests := run.Status.Phase == v1alpha1.PhaseWaiting || run.Status.Phase == v1alpha1.PhaseFailed
	for name, b := range t.machines.breakdowns() {
		if (rests && strings.Contains(run.Status.Message, name)) || still > 2*verifyTimeout {
			b.due.Store(true)
		}
	}
}

// vouch uncordons each node that the run has left unverified, once it works.
func (t *trial) vouch(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	for _, left := range run.Status.Unverified {
		var node corev1.Node
		if t.Client.Get(ctx, client.ObjectKey{Name: left.Name}, &node) != nil || !node.Spec.Unschedulable {
			continue
		}
		if b, down := t.machines.breakdowns()[node.Name]; down {
			b.due.Store(true)
			continue
		}
		// The run may have taken the node up again since it was read.
		if live := (&v1alpha1.ClusterUpgrade{}); t.Client.Get(ctx, client.ObjectKeyFromObject(run), live) != nil || live.ResourceVersion != run.ResourceVersion {
			return
		}
		t.vouchedFor.Store(node.UID, true)
		if t.liftCordon(ctx, node.Name) == nil {
			t.log("  uncordoned %s, which the run left unverified", node.Name)
		}
	}
}

func (t *trial) answerFailure(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	failure := run.Status.Failure
	if failure == nil || run.Spec.Abort || run.Spec.Retries > run.Status.Retries || run.Status.ObservedGeneration != run.Generation {
		return
	}
	if t.machines.isDown(failure.Node) && failure.Reason == v1alpha1.ReasonDeadlineExceeded {
		// A run goes on by itself once the node is healthy. If it does not, the next look retries.
		return
	}
	name, answer := t.chooseAnswer(ctx, run)
	if answer != nil && t.edit(ctx, run, answer) == nil {
		t.log("  %s, in answer to: %s", name, run.Status.Message)
		t.failures = append(t.failures, *failure)
	}
}

// chooseAnswer first brings back the Nodes that can come back. It has no answer while one is on its way.
func (t *trial) chooseAnswer(ctx context.Context, run *v1alpha1.ClusterUpgrade) (string, func(*v1alpha1.ClusterUpgradeSpec)) {
	retry := func(spec *v1alpha1.ClusterUpgradeSpec) { spec.Retries++ }
	failure := run.Status.Failure
	if a, away := t.machines.absences()[failure.Node]; away && a.hasty.Swap(false) {
		return "retry too early", retry
	}
	if t.registerAll(ctx) != nil {
		return "", nil
	}
	removed := func(node string) bool {
		_, is := t.removed.Load(node)
		return is
	}
	lacksReplacement := slices.ContainsFunc(run.Status.Active, func(node v1alpha1.ActiveNode) bool {
		return node.Name == failure.Node && removed(node.Replacement)
	})
	switch {
	case failure.Reason == v1alpha1.ReasonNodesSkipped && t.doomed.Load():
		return "abort", func(spec *v1alpha1.ClusterUpgradeSpec) { spec.Abort = true }
	case failure.Reason == v1alpha1.ReasonNodesSkipped:
		return "take up the skipped", func(spec *v1alpha1.ClusterUpgradeSpec) { spec.Skip, spec.Retries = nil, spec.Retries+1 }
	case (removed(failure.Node) || lacksReplacement) && !slices.Contains(run.Spec.Skip, v1alpha1.SkippedNode{Node: failure.Node}):
		t.doomed.Store(true)
		return "skip", skipping(failure.Node)
	}
	return "retry", retry
}
