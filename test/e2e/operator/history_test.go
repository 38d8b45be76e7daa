package operator_test

import (
	"context"
	"encoding/json"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// history polls the entries since the spec began.
func history(ctx context.Context, node string) func() ([]journal.Entry, error) {
	return func() ([]journal.Entry, error) {
		var stored journal.Journal
		err := json.Unmarshal([]byte(c.Nodegate(ctx, "history", node, "-o", "json").Stdout), &stored)
		return slices.DeleteFunc(stored.Entries, func(e journal.Entry) bool { return e.From.Before(CurrentSpecReport().StartTime) }), err
	}
}

var _ = Describe("history", func() {
	It("tells who took what, what moved, and what was or would be refused, across a restart", func(ctx context.Context) {
		runOn(ctx, "worker-1", "web")
		cordon(ctx, alice, "worker-1")
		Eventually(ownConditions(ctx, "worker-1")).Should(ConsistOf("MaintenanceInProgress=True"))
		Expect(alice.Kubectl(ctx, "drain", "worker-1", "--ignore-daemonsets")).To(exit(0))
		Eventually(ownConditions(ctx, "worker-1")).Should(ConsistOf("MaintenanceInProgress=True", "Drained=True"))

		frank, wanda := admin("frank"), admin("wanda")
		for range 3 {
			Expect(frank.Kubectl(ctx, "cordon", "worker-2").Output()).To(say("one-at-a-time is closed"))
		}
		Expect(tryCordon(ctx, frank, "worker-2")()).To(HaveOccurred(), "a dry run is not recorded")
		Eventually(nodegateStatus(ctx)).Should(MatchRegexp(`frank +worker-2 +\d +.* one-at-a-time is closed`))
		cordon(ctx, wanda, "worker-3")
		Expect(bob.Nodegate(ctx, "override", "worker-2", "--for=1h", "--reason=bad DIMM")).To(exit(0))
		cordon(ctx, frank, "worker-2")
		Eventually(history(ctx, "worker-2")).Should(ContainElement(HaveField("Kind", journal.Taken)))
		restart(ctx, func() { rig.Kubectl(ctx, "uncordon", "worker-1", "worker-2", "worker-3") })

		ended := HaveField("Until", Not(BeZero()))
		Eventually(history(ctx, "worker-1")).Should(ConsistOf(And(
			HaveField("Kind", journal.Taken), HaveField("User", "alice"), ended, HaveField("Moved", ContainElement("Deployment "+namespace+"/web")))))
		Eventually(history(ctx, "worker-2")).Should(ConsistOf(
			And(HaveField("Kind", journal.Refused), HaveField("User", "frank"), HaveField("Count", 3), HaveField("Gates", ConsistOf("one-at-a-time"))),
			And(HaveField("Kind", journal.Overridden), HaveField("Reason", "bad DIMM"), HaveField("Message", "made by bob")),
			And(HaveField("Kind", journal.Taken), HaveField("User", "frank"), ended)))
		Expect(c.Nodegate(ctx, "history", "worker-2").Stdout).To(MatchRegexp(`cordon refused 3 times in \S+ +frank`))
		Expect(c.Nodegate(ctx, "history", "--summary").Stdout).To(And(
			MatchRegexp(`would be refused +wanda +one-at-a-time +1 .* worker-3`), say("action: enforce would have refused 1 request more")))
		Expect(c.Nodegate(ctx, "history", "--summary", "--since=1ms").Stdout).To(say("nothing tells whether it is safe"))
		Expect(c.Nodegate(ctx, "history", "wroker-1")).To(exit(1, "wroker-1"))
		Eventually(nodegateStatus(ctx)).ShouldNot(say("frank"))
		Expect(release.Logs()).To(MatchRegexp(`History.*Overridden.*bad DIMM`))
		for _, node := range rig.Nodes(ctx) {
			Eventually(ownConditions(ctx, node.Name)).Should(BeEmpty())
		}
	})

	It("neither delays nor fails an admission while it cannot be stored, and loses nothing", func(ctx context.Context) {
		Expect(c.Apply(ctx, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-journal}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [nodegate-journal], operations: [UPDATE]}]},
  validations: [{expression: "false"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-journal}, spec: {policyName: no-journal, validationActions: [Deny]}}`).Err()).To(Succeed())
		mend := func(ctx context.Context) {
			rig.Kubectl(ctx, "delete", "validatingadmissionpolicy/no-journal", "validatingadmissionpolicybinding/no-journal", "--ignore-not-found")
		}
		DeferCleanup(mend)
		Eventually(c.Kubectl).WithArguments(ctx, "annotate", "configmap/nodegate-journal", "a=b", "-n", "nodegate", "--dry-run=server").Should(exit(1, "no-journal"))

		cordon(ctx, alice, "worker-1")
		Expect(bob.Kubectl(ctx, "cordon", "worker-2").Output()).To(say("one-at-a-time is closed"))
		Eventually(release.Logs).Should(say("Cannot store the history"))
		mend(ctx)
		Eventually(history(ctx, "worker-1")).Should(ConsistOf(HaveField("User", "alice")))
		Eventually(history(ctx, "worker-2")).Should(ConsistOf(HaveField("Count", 1)))
	})
})

var _ = Describe("Node conditions", func() {
	It("that another program has set are left alone", func(ctx context.Context) {
		Expect(c.SetCondition(ctx, "worker-1", corev1.NodeDrained, corev1.ConditionTrue)).To(Succeed())
		cordon(ctx, alice, "worker-1")
		Eventually(ownConditions(ctx, "worker-1")).Should(ConsistOf("MaintenanceInProgress=True"))
		rig.Kubectl(ctx, "uncordon", "worker-1")
		Eventually(ownConditions(ctx, "worker-1")).Should(BeEmpty())
		Expect(rig.Node(ctx, "worker-1").Status.Conditions).To(ContainElements(HaveField("Type", corev1.NodeDrained), HaveField("Type", corev1.NodeReady)))
	})
})
