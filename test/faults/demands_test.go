package faults_test

import (
	"context"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// mustPass also asks that the run did its work: one that does nothing breaks no rule.
func (t *trial) mustPass(ctx context.Context) {
	Expect(t.verdict(ctx)).To(BeEmpty())
	run := t.run.Load()
	t.mustHaveFailedWithCause()
	t.mustHaveCleanedUp(run)
	if !run.Spec.Abort {
		Expect(run.Status.Phase).To(Equal(v1alpha1.PhaseSucceeded))
		t.mustHaveFinishedNodes(ctx)
	}
	t.mustFreeItsSlots(ctx, run)
	t.tally.Runs[t.scenario.name+", "+string(run.Status.Phase)]++
	for _, failure := range t.failures {
		t.tally.Failures[string(failure.Reason)]++
	}
	t.clear(ctx)
}

func (t *trial) mustHaveFailedWithCause() {
	// The deadlines are short, and a busy machine can miss one.
	caused := []v1alpha1.Reason{v1alpha1.ReasonDeadlineExceeded, v1alpha1.ReasonNodesSkipped}
	if t.destroyed {
		caused = append(caused, v1alpha1.ReasonStepFailed, v1alpha1.ReasonPreflightFailed)
	}
	if t.deleted {
		caused = append(caused, v1alpha1.ReasonNodeLost)
	}
	Expect(t.failures).NotTo(ContainElement(HaveField("Reason", Not(BeElementOf(caused)))))
}

// mustHaveCleanedUp asks that each hook that sets something up is followed by its always hook, or by a note about that.
func (t *trial) mustHaveCleanedUp(run *v1alpha1.ClusterUpgrade) {
	undoes, hooks := map[string]string{"silence": "unsilence", "lock": "unlock"}, t.machines.hooksRun()
	for i, setUp := range hooks {
		cleanUp, needed := undoes[setUp.name]
		// A replacement's name begins with that of the node that it replaces.
		ran := slices.ContainsFunc(hooks[i:], func(later hookRun) bool { return later.name == cleanUp && strings.HasPrefix(later.node, setUp.node) })
		noted := slices.ContainsFunc(run.Status.Notes, func(note string) bool { return strings.Contains(note, cleanUp) && strings.Contains(note, setUp.node) })
		Expect(!needed || ran || noted).To(BeTrue(), "%s %s was not followed by %s: %v", setUp.name, setUp.node, cleanUp, hooks)
	}
	if run.Status.Phase == v1alpha1.PhaseSucceeded && run.Spec.Version != "" && strings.Contains(t.scenario.spec, runHooks) {
		Expect(hooks).To(ContainElements(hookRun{name: "silence"}, hookRun{name: "addons"}))
	}
}

func (t *trial) mustHaveFinishedNodes(ctx context.Context) {
	GinkgoHelper()
	for _, node := range t.nodes(ctx) {
		if i := slices.IndexFunc(t.original, func(old corev1.Node) bool { return old.UID == node.UID }); i >= 0 {
			Expect(node.Status.NodeInfo.KubeletVersion).To(Equal(t.scenario.to), node.Name)
			Expect(node.Status.NodeInfo.BootID).NotTo(Equal(t.original[i].Status.NodeInfo.BootID), "%s was not rebooted", node.Name)
		}
	}
}

// mustFreeItsSlots first does what a person must about the nodes that an aborted run has left cordoned or lost.
func (t *trial) mustFreeItsSlots(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	Expect(t.registerAll(ctx)).To(Succeed())
	for name := range contents[bool](&t.removed) {
		if strings.Contains(run.Status.Message, name+" is lost") {
			Expect(client.IgnoreNotFound(t.Client.Delete(ctx, run))).To(Succeed())
		}
	}
	for _, left := range run.Status.Unverified {
		Eventually(t.makeReady).WithContext(ctx).WithArguments(left.Name).Should(Succeed())
		Expect(t.liftCordon(ctx, left.Name)).To(Succeed())
	}
	Eventually(t.leader.Metrics).WithContext(ctx).Should(ContainSubstring("\nnodegate_nodes_in_maintenance 0\n"), "a slot is left")
}
