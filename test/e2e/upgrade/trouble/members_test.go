package trouble_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a control-plane node whose Node goes while the run is on another", func() {
	BeforeEach(func(ctx context.Context) { rig.AddNodes(ctx, cluster.Nodes(3, 0, rig.OldVersion)...) })

	DescribeTable("stops the run until it is back and a person retries", func(ctx context.Context, spec, step string) {
		run, finish := startHeldIn(ctx, spec, step+" cp-1")
		Expect(c.RemoveNodes(ctx, "cp-3")).To(Succeed())
		finish()
		awaitLoss(ctx, run, "cp-3")
		registerAgain(ctx, "cp-3")
		Consistently(steps.Titles).Should(Equal([]string{step + " cp-1"}))

		run.Steer(ctx, `"retries":1`)
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{step + " cp-1", step + " cp-2", step + " cp-3"}))
		Expect(rig.Traces(ctx)).To(BeEmpty())
	},
		Entry("in an upgrade", byHost+"snapshot: {skip: true}", "upgrade"),
		Entry("in a reboot", "reboot: Always", "reboot"),
	)

	It("keeps a drained node from its upgrade, through a retry and a skip", func(ctx context.Context) {
		run, finish := startHeldIn(ctx, rig.ByJob+rig.Hooks("name: slow, when: BeforeUpgrade, onNode: true"), "slow cp-1")
		Expect(c.RemoveNodes(ctx, "cp-3")).To(Succeed())
		finish()
		awaitLoss(ctx, run, "cp-3")
		run.Steer(ctx, `"retries":1`)
		run.Shows(ctx, HaveField("Retries", BeEquivalentTo(1)))
		awaitLoss(ctx, run, "cp-3")
		Consistently(steps.Titles).ShouldNot(ContainElement(HavePrefix("upgrade")))

		run.Steer(ctx, skip("cp-3"))
		Expect(run.Rests(ctx, v1alpha1.ReasonNodesSkipped).Message).To(ContainSubstring("cp-3"))
		Expect(steps.Titles()).NotTo(ContainElement(HavePrefix("upgrade")))
	})

	It("stops the run even if it was skipped before", func(ctx context.Context) {
		run, finish := startHeldIn(ctx, byHost+"snapshot: {skip: true}\nskip: [{node: cp-3}]", "upgrade cp-1")
		Expect(c.RemoveNodes(ctx, "cp-3")).To(Succeed())
		finish()
		Expect(run.Rests(ctx, v1alpha1.ReasonNodesSkipped).Message).To(ContainSubstring("lost a member"))
		Expect(steps.Titles()).To(Equal([]string{"upgrade cp-1"}))
	})

	It("keeps other runs and actors off the rest, even after an abort", func(ctx context.Context) {
		run, finish := startHeldInDrain(ctx, rig.ByJob, "cp-1")
		lose(ctx, "cp-3")
		run.Rests(ctx, v1alpha1.ReasonNodeLost)
		finish()
		second := rig.Start(ctx, rebootAllByJob)
		second.Await(ctx, v1alpha1.PhasePending, v1alpha1.ReasonQueued)
		Expect(cordoning(ctx, "cp-2")()).To(BeFalse())

		Expect(aborts(ctx, run).Message).To(ContainSubstring("cp-3 is lost"))
		Expect(second.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed).Message).To(ContainSubstring("cp-3"))
		Expect(steps.Titles()).To(BeEmpty())
		registerAgain(ctx, "cp-3")
		steps.Await("reboot cp-1")
	})
})

var _ = Describe("a member of etcd that had no Node when the run began", func() {
	It("keeps the run off every host until it is removed", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(2, 0, rig.NewVersion)...)
		steps.ProbeWith(func(_ string, facts *host.Facts) { facts.EtcdMembers = []string{"cp-1", "cp-2", "cp-3"} })
		run := rig.Start(ctx, "reboot: Always")
		run.Shows(ctx, SatisfyAll(HaveField("Phase", v1alpha1.PhaseFailed), HaveField("Message", ContainSubstring("cp-3"))))
		Expect(steps.Titles()).To(BeEmpty())

		steps.ProbeWith(func(_ string, facts *host.Facts) { facts.EtcdMembers = []string{"cp-1", "cp-2"} })
		run.Steer(ctx, `"retries":1`)
		run.Succeeds(ctx)
	})
})
