package trouble_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("hooks", func() {
	DescribeTable("clean up after a node that is gone, or are named if they needed it", func(ctx context.Context, order string, phase v1alpha1.Phase, reason v1alpha1.Reason) {
		rig.AddWorkers(ctx, 2)
		run, _ := startHeldIn(ctx, rig.ByJob+rig.Hooks(
			"name: unset-noout, when: AfterNode, always: true",
			"name: remount, when: AfterNode, always: true, onNode: true",
			"name: smoke, when: AfterNode",
		), "upgrade worker-1")
		lose(ctx, "worker-1")
		run.Steer(ctx, order)

		Expect(run.Await(ctx, phase, reason).Notes).To(ContainElement(SatisfyAll(ContainSubstring("remount"), ContainSubstring("worker-1"))))
		Expect(steps.Titles()).To(SatisfyAll(
			ContainElement("unset-noout worker-1"), Not(ContainElement(BeElementOf("remount worker-1", "smoke worker-1")))))
	},
		Entry("on a skip", skip("worker-1"), v1alpha1.PhaseFailed, v1alpha1.ReasonNodesSkipped),
		Entry("on an abort", `"abort":true`, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted),
	)

	It("run after a control plane that an earlier run upgraded", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, rig.OldVersion)...)
		spec := rig.ByJob + rig.Hooks("name: addons, when: AfterControlPlane")
		steps.Fail("addons", "the chart is not there")
		first := rig.Start(ctx, spec)
		first.Rests(ctx, v1alpha1.ReasonStepFailed)
		aborts(ctx, first)

		steps.On("addons", nil)
		rig.Start(ctx, spec).Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"upgrade cp-1", "addons", "addons", "upgrade worker-1"}))
	})

	It("run in an upgrade that finds every node done", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, rig.NewVersion)...)
		rig.Start(ctx, rig.ByJob+rig.Hooks("name: before, when: BeforeRun", "name: addons, when: AfterControlPlane", "name: after, when: AfterRun")).Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"before", "addons", "after"}))
	})

	It("set nothing up again when only the last look has failed", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		run, finish := startHeldIn(ctx, byHost+rig.Hooks("name: set, when: BeforeRun", "name: unset, when: AfterRun, always: true"), "unset")
		rig.AddNodes(ctx, cluster.Node{Name: "other", Version: rig.NewVersion})
		setReady(ctx, "other", false)
		run.Steer(ctx, impatient)
		finish()
		run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded)
		setReady(ctx, "other", true)
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"set", "upgrade worker-1", "unset", "unset"}))
	})

	Context("that hang after a node", func() {
		running := func(ctx context.Context, run rig.Run) string {
			return rig.Kubectl(ctx, "get", "pods", "-n", release.Namespace, "-l", v1alpha1.RunLabel+"="+string(run), "--field-selector=status.phase=Running", "-o", "name")
		}
		BeforeEach(func(ctx context.Context) { rig.AddWorkers(ctx, 1) })

		It("are stopped by an abort", func(ctx context.Context) {
			run, _ := startHeldIn(ctx, rig.ByJob+rig.Hooks("name: hang, when: AfterNode"), "hang worker-1")
			aborts(ctx, run)
			Expect(running(ctx, run)).To(BeEmpty())
			Expect(rig.Traces(ctx)).To(BeEmpty())
		})

		It("get five minutes after an abort if they clean up", func(ctx context.Context) {
			run, _ := startHeldIn(ctx, rig.ByJob+rig.Hooks("name: hang, when: AfterNode, always: true"), "hang worker-1")
			run.Steer(ctx, `"abort":true`)
			run.Says(ctx, "aborting")
			Consistently(running).WithArguments(ctx, run).ShouldNot(BeEmpty())

			backdate(ctx, run, "active/0/step/since", 6*time.Minute)
			Consistently(running).WithArguments(ctx, run).ShouldNot(BeEmpty())
			backdate(ctx, run, "abortTime", 6*time.Minute)
			Expect(run.Await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted).Notes).To(ContainElement(ContainSubstring("hang")))
			Eventually(running).WithArguments(ctx, run).Should(BeEmpty())
		})
	})
})
