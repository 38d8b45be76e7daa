package upgrade_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

func hooks(fields ...string) string {
	return "hooks:\n- {" + strings.Join(fields, ", template: "+template+"}\n- {") + ", template: " + template + "}\n"
}

var _ = Describe("hooks", func() {
	It("run at their points, on or away from their node, and only in their range of versions", func(ctx context.Context) {
		addNodes(ctx, append(cluster.Nodes(1, 1, oldVersion), cluster.Node{Name: "worker-new", Version: newVersion})...)
		start(ctx, byJob+"reboot: Always\nnodes: {matchLabels: {kubernetes.io/hostname: worker-new}}\n"+hooks(
			"name: after, when: AfterRun",
			"name: before, when: BeforeRun",
			"name: addons, when: AfterControlPlane",
			"name: noout, when: BeforeDrain",
			`name: migrate, when: BeforeUpgrade, onNode: true, from: "1.33.x", to: ">=1.34.0"`,
			`name: ancient, when: BeforeUpgrade, from: "<1.30.0"`,
			`name: sync, when: BeforeReboot, to: "1.34.x"`,
			"name: smoke, when: AfterNode",
		)).succeeds(ctx)

		Expect(steps.titles()).To(Equal([]string{
			"before",
			"noout cp-1", "migrate cp-1", "upgrade cp-1", "sync cp-1", "reboot cp-1", "smoke cp-1",
			"addons",
			"noout worker-new", "reboot worker-new", "smoke worker-new",
			"after",
		}))
		Expect(steps.await("migrate cp-1").Pod.Spec.NodeName).To(Equal("cp-1"))
		Expect(steps.await("noout worker-new").Pod.Spec.NodeName).To(Equal("worker-1"))
		Expect(node(ctx, "worker-1").Status.NodeInfo.KubeletVersion).To(Equal(oldVersion), "it is outside spec.nodes")
	})

	It("can visit each node still to be upgraded, five at a time, while the gates are closed", func(ctx context.Context) {
		addWorkers(ctx, 7)
		Expect(c.Prometheus.Fire(ctx, "DiskFailing", nil)).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, "DiskFailing")
		finish := steps.hold("pull")
		upgrade := start(ctx, byJob+hooks("name: pull, when: BeforeRun, eachNode: true, onNode: true"))
		Eventually(steps.titles).Should(HaveLen(5))
		Consistently(steps.titles).Should(HaveLen(5))

		finish()
		upgrade.await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed)
		Expect(steps.titles()).To(SatisfyAll(HaveLen(7), HaveEach(HavePrefix("pull worker-"))))
	})

	It("clean up after a failure and an abort, and set up again before a retry", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(1, 1, oldVersion)...)
		namespace := newNamespace(ctx)
		Expect(c.Create(ctx, cluster.Deployment(namespace, "operator", 3))).To(Succeed())
		parked := make(chan int32, 2)
		steps.on("upgrade", func(ctx context.Context, _ cluster.Step) cluster.StepResult {
			defer GinkgoRecover()
			parked <- replicas(ctx, namespace, "operator")
			return cluster.StepResult{ExitCode: 1}
		})
		steps.fail("unsilence", "no such silence")
		upgrade := start(ctx, byJob+"scaleDownDuring: [{kind: Deployment, name: operator, namespace: "+namespace+"}]\n"+hooks(
			"name: silence, when: BeforeRun",
			"name: unsilence, when: AfterRun, always: true",
			"name: celebrate, when: AfterRun",
			"name: unlock, when: AfterNode, always: true",
		))

		Expect(upgrade.rests(ctx, v1alpha1.ReasonStepFailed).Notes).To(ConsistOf(HavePrefix("AfterRun/unsilence")))
		Expect(parked).To(Receive(BeZero()))
		Expect(replicas(ctx, namespace, "operator")).To(BeEquivalentTo(3))

		upgrade.steer(ctx, `"retries":1`)
		Eventually(parked).Should(Receive(BeZero()))
		upgrade.rests(ctx, v1alpha1.ReasonStepFailed)
		upgrade.steer(ctx, `"abort":true`)
		upgrade.await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted)
		Expect(steps.titles()).To(Equal([]string{
			"silence", "upgrade cp-1", "unsilence", "silence", "upgrade cp-1", "unsilence", "unlock cp-1",
		}))
		Expect(replicas(ctx, namespace, "operator")).To(BeEquivalentTo(3))
	})

	It("that fail before the drain put the node back, and can be edited out", func(ctx context.Context) {
		addWorkers(ctx, 1)
		steps.fail("check", "not now")
		upgrade := start(ctx, byJob+"drain: {leaveLoadBalancers: 0s}\n"+hooks("name: check, when: BeforeDrain"))
		Expect(upgrade.rests(ctx, v1alpha1.ReasonStepFailed).Failure.Step).To(Equal("BeforeDrain/check"))
		Expect(traces(ctx)).To(BeEmpty())

		upgrade.steer(ctx, `"hooks":null,"retries":1`)
		upgrade.succeeds(ctx)
	})
})
