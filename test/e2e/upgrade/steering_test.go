package upgrade_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a pause", func() {
	It("lets the node that is being upgraded finish, and starts no other", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		finish := steps.Hold("upgrade worker-1")
		upgrade := rig.Start(ctx, rig.ByJob)
		steps.Await("upgrade worker-1")
		upgrade.Steer(ctx, `"paused":true`)
		upgrade.Says(ctx, "pausing: worker-1")

		finish()
		Expect(upgrade.Await(ctx, v1alpha1.PhasePaused, v1alpha1.ReasonPaused).Progress).To(Equal("1/2"))
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
		Consistently(steps.Titles).Should(HaveLen(1))

		upgrade.Steer(ctx, `"paused":false`)
		upgrade.Succeeds(ctx)
	})

	It("puts back a node that is still being drained", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		rig.SlowPod(ctx, "worker-1")
		upgrade := rig.Start(ctx, rig.ByJob)
		upgrade.Says(ctx, "/slow-")
		upgrade.Steer(ctx, `"paused":true`)

		upgrade.Await(ctx, v1alpha1.PhasePaused, v1alpha1.ReasonPaused)
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
		Expect(steps.Titles()).To(BeEmpty())
	})
})

var _ = Describe("an abort during a node's upgrade", func() {
	It("verifies the node, and says that it is unfinished", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		finish := steps.Hold("upgrade")
		upgrade := rig.Start(ctx, rig.ByJob)
		steps.Await("upgrade worker-1")
		upgrade.Steer(ctx, `"abort":true`)
		upgrade.Says(ctx, "aborting")
		finish()
		Expect(upgrade.Await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted).Notes).
			To(ConsistOf("worker-1 was put back unfinished, and is healthy"))
	})
})

var _ = Describe("an uncordon by hand", func() {
	It("stops the drain, and is not fought", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		rig.SlowPod(ctx, "worker-1")
		upgrade := rig.Start(ctx, rig.ByJob)
		upgrade.Says(ctx, "/slow-")
		rig.Kubectl(ctx, "uncordon", "worker-1")
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())

		Expect(upgrade.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonDrainBlocked).Message).To(ContainSubstring("someone uncordoned"))
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
	})
})

var _ = Describe("deleting a run in the foreground, as Argo CD does", func() {
	It("lets the upgrade on a node finish", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		finish := steps.Hold("upgrade")
		upgrade := rig.Start(ctx, rig.ByJob)
		job := steps.Await("upgrade worker-1").Pod.Labels["job-name"]
		rig.Kubectl(ctx, "delete", "clusterupgrade", string(upgrade), "--cascade=foreground", "--wait=false")
		Eventually(func() string {
			return rig.Kubectl(ctx, "get", "clusterupgrade", string(upgrade), "-o", "jsonpath={.metadata.finalizers}")
		}).ShouldNot(ContainSubstring("foregroundDeletion"))

		finish()
		Eventually(func() string { return c.Kubectl(ctx, "get", "job", "-n", release.Namespace, job).Stderr }).Should(ContainSubstring("NotFound"))
		Expect(rig.Versions(ctx)).To(HaveEach(rig.NewVersion))
		Expect(rig.Traces(ctx)).To(BeEmpty())
	})
})

// Each entry brings a run to rest in one step, and returns what lets that step end.
type reach func(context.Context, func(extra string) rig.Run) (rig.Run, func())

func inJob(step, extra string) reach {
	return func(_ context.Context, begin func(string) rig.Run) (rig.Run, func()) {
		finish := steps.Hold(step)
		upgrade := begin(extra)
		steps.Await(step)
		return upgrade, finish
	}
}

func inHook(point, node string) reach {
	return func(ctx context.Context, begin func(string) rig.Run) (rig.Run, func()) {
		step := "slow " + node
		if node == "" {
			step = "slow"
		}
		upgrade, _ := inJob(step, fmt.Sprintf("reboot: Always\nhooks: [{name: slow, when: %s, template: %s}]", point, rig.Template))(ctx, begin)
		// The abort must stop this hook by itself.
		return upgrade, func() {}
	}
}

func inVerification(ctx context.Context, begin func(string) rig.Run) (rig.Run, func()) {
	steps.On("upgrade", func(ctx context.Context, step cluster.Step) cluster.StepResult {
		_ = c.SetReady(ctx, step.Node, false) // The entry times out if this fails.
		return c.SimulateStep(ctx, step)
	})
	upgrade := begin("")
	upgrade.Says(ctx, "the node is not Ready")
	return upgrade, func() { Expect(c.SetReady(ctx, "worker-1", true)).To(Succeed()) }
}

func saying(text, extra string, prepare func(context.Context)) reach {
	return func(ctx context.Context, begin func(string) rig.Run) (rig.Run, func()) {
		if prepare != nil {
			prepare(ctx)
		}
		upgrade := begin(extra)
		upgrade.Says(ctx, text)
		return upgrade, func() {}
	}
}

var _ = DescribeTable("an abort leaves no taint, label, cordon or parked workload",
	func(ctx context.Context, controlPlane string, reach reach) {
		rig.AddNodes(ctx, append(cluster.Nodes(1, 0, controlPlane), cluster.Nodes(0, 2, rig.OldVersion)...)...)
		namespace := rig.NewNamespace(ctx)
		Expect(c.Create(ctx, cluster.Deployment(namespace, "operator", 2))).To(Succeed())
		upgrade, finish := reach(ctx, func(extra string) rig.Run {
			if !strings.HasPrefix(extra, "drain:") {
				extra += "\ndrain: {leaveLoadBalancers: 0s}"
			}
			return rig.Start(ctx, rig.ByJob+"scaleDownDuring: [{kind: Deployment, name: operator, namespace: "+namespace+"}]\n"+extra)
		})
		begun := steps.Titles()
		upgrade.Steer(ctx, `"abort":true`)
		Eventually(upgrade.Status).WithContext(ctx).Should(HaveField("Message", HavePrefix("abort")))
		finish()

		upgrade.Await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted)
		Expect(rig.Traces(ctx)).To(BeEmpty())
		Expect(rig.Replicas(ctx, namespace, "operator")).To(BeEquivalentTo(2))
		Expect(steps.Titles()).To(Equal(begun))
		Expect(rig.Kubectl(ctx, "get", "pods", "-n", release.Namespace, "-l", v1alpha1.RunLabel+"="+string(upgrade), "--field-selector=status.phase=Running", "-o", "name")).To(BeEmpty())
		Eventually(func() string {
			return rig.Kubectl(ctx, "get", "clusterupgrade", string(upgrade), "-o", "jsonpath={.metadata.finalizers}")
		}).Should(BeEmpty())
	},
	Entry("in a hook before the run", rig.OldVersion, inHook("BeforeRun", "")),
	Entry("in the control plane's upgrade", rig.OldVersion, inJob("upgrade cp-1", "")),
	Entry("at closed gates", rig.NewVersion, saying("DiskFailing", "", func(ctx context.Context) {
		Expect(c.Prometheus.Fire(ctx, "DiskFailing", nil)).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, "DiskFailing")
		Eventually(func() string { return c.Nodegate(ctx, "check").Output() }).Should(ContainSubstring("DiskFailing"))
	})),
	Entry("while leaving load balancers", rig.NewVersion, saying("out of external load balancers", "drain: {leaveLoadBalancers: 1h}", nil)),
	Entry("in a hook before the drain", rig.NewVersion, inHook("BeforeDrain", "worker-1")),
	Entry("in the drain", rig.NewVersion, saying("/slow-", "", func(ctx context.Context) { rig.SlowPod(ctx, "worker-1") })),
	Entry("in a hook before the upgrade", rig.NewVersion, inHook("BeforeUpgrade", "worker-1")),
	Entry("in a worker's upgrade", rig.NewVersion, inJob("upgrade worker-1", "reboot: Always")),
	Entry("in a hook before the reboot", rig.NewVersion, inHook("BeforeReboot", "worker-1")),
	Entry("in the reboot", rig.NewVersion, inJob("reboot worker-1", "reboot: Always")),
	Entry("while verifying", rig.NewVersion, reach(inVerification)),
	Entry("in a hook after the node", rig.NewVersion, inHook("AfterNode", "worker-1")),
	Entry("in a pool's soak", rig.NewVersion, saying("soaks until", "pools: [{name: canary, soak: 1h, selector: {matchLabels: {kubernetes.io/hostname: worker-1}}}]", nil)),
	Entry("awaiting an approval", rig.NewVersion, saying("approve", "pools: [{name: canary, approval: true, selector: {matchLabels: {kubernetes.io/hostname: worker-1}}}]", nil)),
)
