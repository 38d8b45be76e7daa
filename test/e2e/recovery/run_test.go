package recovery_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

const impatient = `"timeouts":{"verify":"3s"}`

var _ = Describe("a run whose rule asks neither gate", func() {
	losesDevice := func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		steps.On("upgrade worker-1", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			c.Kubectl(ctx, "label", "node", "worker-1", "device-")
			return c.SimulateStep(ctx, step)
		})
	}

	It("stops after the node whose workload is not back, and goes on after the repair", func(ctx context.Context) {
		losesDevice(ctx)
		run := rig.Start(ctx, rig.ByJob)
		run.Says(ctx, "zigbee has 0 of 1 pods Ready")
		run.Steer(ctx, impatient)
		Expect(run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded).Failure).To(HaveValue(And(HaveField("Node", "worker-1"), HaveField("Message", ContainSubstring("zigbee")))))
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-1"}))
		run.Steer(ctx, `"timeouts":null`)
		giveDevice(ctx)
		run.Succeeds(ctx)
	})

	It("keeps even the last node cordoned while its smoke test fails", func(ctx context.Context) {
		failsOn(noForwarding, "worker-3")
		run := rig.Start(ctx, rig.ByJob)
		run.Says(ctx, "it passes")
		run.Steer(ctx, impatient)
		Expect(run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded).Failure).To(HaveValue(HaveField("Message", ContainSubstring("the check peer failed"))))
		Expect(rig.Node(ctx, "worker-3").Spec.Unschedulable).To(BeTrue())
		run.Steer(ctx, `"timeouts":null`)
		rig.PassEverySmokeCheck()
		run.Succeeds(ctx)
	})

	It("leaves a node cordoned whose smoke test fails, when it is aborted", func(ctx context.Context) {
		failsOn(noForwarding, "worker-1")
		run := rig.Start(ctx, rig.ByJob)
		run.Says(ctx, "it passes")
		run.Steer(ctx, impatient+`,"abort":true`)
		Expect(run.Await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted).Message).To(ContainSubstring("worker-1 stays cordoned, since it failed verification: the check peer failed"))
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeTrue())
	})

	It("does not succeed past a skipped node until its workloads are back", func(ctx context.Context) {
		losesDevice(ctx)
		run := rig.Start(ctx, rig.ByJob)
		run.Says(ctx, "zigbee has 0 of 1")
		run.Steer(ctx, impatient+`,"skip":[{"node":"worker-1"}]`)
		run.Shows(ctx, HaveField("Unverified", ConsistOf(HaveField("Message", HavePrefix("is in service, but its workloads are not back: Deployment")))))
		run.Steer(ctx, `"timeouts":null`)
		run.Rests(ctx, v1alpha1.ReasonNodesSkipped)
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())

		Expect(c.Nodegate(ctx, "retry", string(run)).Err()).To(Succeed())
		run.Shows(ctx, HaveField("Active", ConsistOf(And(HaveField("Step.Name", "workloads"), HaveField("Message", ContainSubstring("zigbee has 0 of 1"))))))
		giveDevice(ctx)
		run.Succeeds(ctx)
	})

	It("tests a node only once the work on it has ended, though the last run has just asked for a test", func(ctx context.Context) {
		Expect(c.RemoveNodes(ctx, "worker-3")).To(Succeed())
		rig.Start(ctx, rig.ByJob+"verify: {workloads: false}").Succeeds(ctx)
		Expect(c.SetKubeletVersion(ctx, "worker-1", rig.OldVersion)).To(Succeed())
		Expect(c.ChangeBootID(ctx, "worker-1")).To(Succeed())
		awaitRecord(ctx)

		steps.On("upgrade worker-1", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			defer GinkgoRecover()
			result := c.SimulateStep(ctx, step)
			Eventually(gate(ctx, "smoke", "worker-2")).Should(beClosed("has not begun"))
			Consistently(gate(ctx, "smoke", "worker-2"), 2*stableFor).Should(beClosed("has not begun"))
			failsOn(noForwarding, "worker-1")
			return result
		})
		rig.Start(ctx, rig.ByJob).Says(ctx, "worker-1: the check peer failed")
	})

	It("says what it could not check", func(ctx context.Context) {
		failsOn(`{"dns":"cannot resolve","api":"","peer":""}`)
		Expect(rig.Start(ctx, rig.ByJob).Succeeds(ctx).Notes).To(ContainElement(ContainSubstring("worker-1 was not fully checked: dns is left out")))
	})

	It("makes neither check if its spec says so", func(ctx context.Context) {
		losesDevice(ctx)
		failsOn(noForwarding, "worker-1")
		rig.Start(ctx, rig.ByJob+"verify: {workloads: false, smokeTest: false}").Succeeds(ctx)
	})
})
