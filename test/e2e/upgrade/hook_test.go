package upgrade_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("hooks", func() {
	It("run at their points, on or away from their node, and only in their range of versions", func(ctx context.Context) {
		rig.AddNodes(ctx, append(cluster.Nodes(1, 1, rig.OldVersion), cluster.Node{Name: "worker-new", Version: rig.NewVersion})...)
		rig.Start(ctx, rig.ByJob+"reboot: Always\nnodes: {matchLabels: {kubernetes.io/hostname: worker-new}}\n"+rig.Hooks(
			"name: after, when: AfterRun",
			"name: before, when: BeforeRun",
			"name: addons, when: AfterControlPlane",
			"name: noout, when: BeforeDrain",
			`name: migrate, when: BeforeUpgrade, onNode: true, from: "1.33.x", to: ">=1.34.0"`,
			`name: ancient, when: BeforeUpgrade, from: "<1.30.0"`,
			`name: sync, when: BeforeReboot, to: "1.34.x"`,
			"name: smoke, when: AfterNode",
		)).Succeeds(ctx)

		Expect(steps.Titles()).To(Equal([]string{
			"before",
			"noout cp-1", "migrate cp-1", "upgrade cp-1", "sync cp-1", "reboot cp-1", "smoke cp-1",
			"addons",
			"noout worker-new", "reboot worker-new", "smoke worker-new",
			"after",
		}))
		Expect(steps.Await("migrate cp-1").Pod.Spec.NodeName).To(Equal("cp-1"))
		Expect(steps.Await("noout worker-new").Pod.Spec.NodeName).To(Equal("worker-1"))
		Expect(rig.Node(ctx, "worker-1").Status.NodeInfo.KubeletVersion).To(Equal(rig.OldVersion), "it is outside spec.nodes")
	})

	It("can visit each node still to be upgraded, five at a time, while the gates are closed", func(ctx context.Context) {
		rig.AddWorkers(ctx, 7)
		Expect(c.Prometheus.Fire(ctx, "DiskFailing", nil)).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, "DiskFailing")
		finish := steps.Hold("pull")
		upgrade := rig.Start(ctx, rig.ByJob+rig.Hooks("name: pull, when: BeforeRun, eachNode: true, onNode: true"))
		Eventually(steps.Titles).Should(HaveLen(5))
		Consistently(steps.Titles).Should(HaveLen(5))

		finish()
		upgrade.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed)
		Expect(steps.Titles()).To(SatisfyAll(HaveLen(7), HaveEach(HavePrefix("pull worker-"))))
	})

	It("clean up after a failure and an abort, and set up again before a retry", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, rig.OldVersion)...)
		namespace := rig.NewNamespace(ctx)
		Expect(c.Create(ctx, cluster.Deployment(namespace, "operator", 3))).To(Succeed())
		parked := make(chan int32, 2)
		steps.On("upgrade", func(ctx context.Context, _ cluster.Step) cluster.StepResult {
			defer GinkgoRecover()
			parked <- rig.Replicas(ctx, namespace, "operator")
			return cluster.StepResult{ExitCode: 1}
		})
		steps.Fail("unsilence", "no such silence")
		upgrade := rig.Start(ctx, rig.ByJob+"scaleDownDuring: [{kind: Deployment, name: operator, namespace: "+namespace+"}]\n"+rig.Hooks(
			"name: silence, when: BeforeRun",
			"name: unsilence, when: AfterRun, always: true",
			"name: celebrate, when: AfterRun",
			"name: unlock, when: AfterNode, always: true",
		))

		Expect(upgrade.Rests(ctx, v1alpha1.ReasonStepFailed).Notes).To(ConsistOf(HavePrefix("AfterRun/unsilence")))
		Expect(parked).To(Receive(BeZero()))
		Expect(rig.Replicas(ctx, namespace, "operator")).To(BeEquivalentTo(3))

		upgrade.Steer(ctx, `"retries":1`)
		Eventually(parked).Should(Receive(BeZero()))
		upgrade.Rests(ctx, v1alpha1.ReasonStepFailed)
		upgrade.Steer(ctx, `"abort":true`)
		upgrade.Await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted)
		Expect(steps.Titles()).To(Equal([]string{
			"silence", "upgrade cp-1", "unsilence", "silence", "upgrade cp-1", "unsilence", "unlock cp-1",
		}))
		Expect(rig.Replicas(ctx, namespace, "operator")).To(BeEquivalentTo(3))
	})

	It("that fail before the drain put the node back, and can be edited out", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.Fail("check", "not now")
		upgrade := rig.Start(ctx, rig.ByJob+"drain: {leaveLoadBalancers: 0s}\n"+rig.Hooks("name: check, when: BeforeDrain"))
		Expect(upgrade.Rests(ctx, v1alpha1.ReasonStepFailed).Failure.Step).To(Equal("BeforeDrain/check"))
		Expect(rig.Traces(ctx)).To(BeEmpty())

		upgrade.Steer(ctx, `"hooks":null,"retries":1`)
		upgrade.Succeeds(ctx)
	})
})
