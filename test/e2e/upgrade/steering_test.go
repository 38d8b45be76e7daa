package upgrade_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

// slowPod keeps a drain of the node going.
func slowPod(ctx context.Context, node string) {
	GinkgoHelper()
	namespace := newNamespace(ctx)
	app := cluster.Deployment(namespace, "slow", 1)
	app.Spec.Template.Annotations["nodegate.dev/drain"] = "wait-completed"
	app.Spec.Template.Spec.NodeName = node
	Expect(c.Create(ctx, app)).To(Succeed())
	Expect(c.AwaitReady(ctx, namespace, "slow", 1)).To(HaveLen(1))
}

var _ = Describe("a pause", func() {
	It("lets the node that is being upgraded finish, and starts no other", func(ctx context.Context) {
		addWorkers(ctx, 2)
		finish := steps.hold("upgrade worker-1")
		upgrade := start(ctx, byJob)
		steps.await("upgrade worker-1")
		upgrade.steer(ctx, `"paused":true`)
		upgrade.says(ctx, "pausing: worker-1")

		finish()
		Expect(upgrade.await(ctx, v1alpha1.PhasePaused, v1alpha1.ReasonPaused).Progress).To(Equal("1/2"))
		Expect(node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
		Consistently(steps.titles).Should(HaveLen(1))

		upgrade.steer(ctx, `"paused":false`)
		upgrade.succeeds(ctx)
	})

	It("puts back a node that is still being drained", func(ctx context.Context) {
		addWorkers(ctx, 1)
		slowPod(ctx, "worker-1")
		upgrade := start(ctx, byJob)
		upgrade.says(ctx, "/slow-")
		upgrade.steer(ctx, `"paused":true`)

		upgrade.await(ctx, v1alpha1.PhasePaused, v1alpha1.ReasonPaused)
		Expect(node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
		Expect(steps.titles()).To(BeEmpty())
	})
})

var _ = Describe("an abort during a node's upgrade", func() {
	It("says that the node has not been verified", func(ctx context.Context) {
		addWorkers(ctx, 1)
		finish := steps.hold("upgrade")
		upgrade := start(ctx, byJob)
		steps.await("upgrade worker-1")
		upgrade.steer(ctx, `"abort":true`)
		upgrade.says(ctx, "aborting")
		finish()
		Expect(upgrade.await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted).Notes).
			To(ConsistOf("worker-1 was put back after work on its host began, and has not been verified"))
	})
})

var _ = Describe("an uncordon by hand", func() {
	It("stops the drain, and is not fought", func(ctx context.Context) {
		addWorkers(ctx, 1)
		slowPod(ctx, "worker-1")
		upgrade := start(ctx, byJob)
		upgrade.says(ctx, "/slow-")
		kubectl(ctx, "uncordon", "worker-1")

		Expect(upgrade.await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonDrainBlocked).Message).To(ContainSubstring("someone uncordoned"))
		Expect(node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
	})
})

var _ = Describe("deleting a run in the foreground, as Argo CD does", func() {
	It("lets the upgrade on a node finish", func(ctx context.Context) {
		addWorkers(ctx, 1)
		finish := steps.hold("upgrade")
		upgrade := start(ctx, byJob)
		job := steps.await("upgrade worker-1").Pod.Labels["job-name"]
		kubectl(ctx, "delete", "clusterupgrade", string(upgrade), "--cascade=foreground", "--wait=false")
		Eventually(func() string {
			return kubectl(ctx, "get", "clusterupgrade", string(upgrade), "-o", "jsonpath={.metadata.finalizers}")
		}).ShouldNot(ContainSubstring("foregroundDeletion"))

		finish()
		Eventually(func() string { return c.Kubectl(ctx, "get", "job", "-n", release.Namespace, job).Stderr }).Should(ContainSubstring("NotFound"))
		Expect(versions(ctx)).To(HaveEach(newVersion))
		Expect(traces(ctx)).To(BeEmpty())
	})
})

// Each entry brings a run to rest in one step, and returns what lets that step end.
type reach func(context.Context, func(extra string) run) (run, func())

func inJob(step, extra string) reach {
	return func(_ context.Context, begin func(string) run) (run, func()) {
		finish := steps.hold(step)
		upgrade := begin(extra)
		steps.await(step)
		return upgrade, finish
	}
}

func inHook(point, node string) reach {
	return func(ctx context.Context, begin func(string) run) (run, func()) {
		step := "slow " + node
		if node == "" {
			step = "slow"
		}
		upgrade, finish := inJob(step, fmt.Sprintf("reboot: Always\nhooks: [{name: slow, when: %s, template: %s}]", point, template))(ctx, begin)
		if point == "AfterNode" {
			return upgrade, finish
		}
		// The abort must stop this hook by itself.
		return upgrade, func() {}
	}
}

func saying(text, extra string, prepare func(context.Context)) reach {
	return func(ctx context.Context, begin func(string) run) (run, func()) {
		if prepare != nil {
			prepare(ctx)
		}
		upgrade := begin(extra)
		upgrade.says(ctx, text)
		return upgrade, func() {}
	}
}

var _ = DescribeTable("an abort leaves no taint, label, cordon or parked workload",
	func(ctx context.Context, controlPlane string, reach reach) {
		addNodes(ctx, append(cluster.Nodes(1, 0, controlPlane), cluster.Nodes(0, 2, oldVersion)...)...)
		namespace := newNamespace(ctx)
		Expect(c.Create(ctx, cluster.Deployment(namespace, "operator", 2))).To(Succeed())
		upgrade, finish := reach(ctx, func(extra string) run {
			if !strings.HasPrefix(extra, "drain:") {
				extra += "\ndrain: {leaveLoadBalancers: 0s}"
			}
			return start(ctx, byJob+"scaleDownDuring: [{kind: Deployment, name: operator, namespace: "+namespace+"}]\n"+extra)
		})
		begun := steps.titles()
		upgrade.steer(ctx, `"abort":true`)
		Eventually(upgrade.status).WithContext(ctx).Should(HaveField("Message", HavePrefix("abort")))
		finish()

		upgrade.await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted)
		Expect(traces(ctx)).To(BeEmpty())
		Expect(replicas(ctx, namespace, "operator")).To(BeEquivalentTo(2))
		Expect(steps.titles()).To(Equal(begun))
		Expect(kubectl(ctx, "get", "pods", "-n", release.Namespace, "-l", v1alpha1.RunLabel+"="+string(upgrade), "--field-selector=status.phase=Running", "-o", "name")).To(BeEmpty())
		Eventually(func() string {
			return kubectl(ctx, "get", "clusterupgrade", string(upgrade), "-o", "jsonpath={.metadata.finalizers}")
		}).Should(BeEmpty())
	},
	Entry("in a hook before the run", oldVersion, inHook("BeforeRun", "")),
	Entry("in the control plane's upgrade", oldVersion, inJob("upgrade cp-1", "")),
	Entry("at closed gates", newVersion, saying("DiskFailing", "", func(ctx context.Context) {
		Expect(c.Prometheus.Fire(ctx, "DiskFailing", nil)).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, "DiskFailing")
		Eventually(func() string { return c.Nodegate(ctx, "check").Output() }).Should(ContainSubstring("DiskFailing"))
	})),
	Entry("while leaving load balancers", newVersion, saying("out of external load balancers", "drain: {leaveLoadBalancers: 1h}", nil)),
	Entry("in a hook before the drain", newVersion, inHook("BeforeDrain", "worker-1")),
	Entry("in the drain", newVersion, saying("/slow-", "", func(ctx context.Context) { slowPod(ctx, "worker-1") })),
	Entry("in a hook before the upgrade", newVersion, inHook("BeforeUpgrade", "worker-1")),
	Entry("in a worker's upgrade", newVersion, inJob("upgrade worker-1", "reboot: Always")),
	Entry("in a hook before the reboot", newVersion, inHook("BeforeReboot", "worker-1")),
	Entry("in the reboot", newVersion, inJob("reboot worker-1", "reboot: Always")),
	Entry("while verifying", newVersion, saying("the node is not Ready", "", func(context.Context) {
		steps.on("upgrade", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			_ = c.SetReady(ctx, step.Node, false) // The entry times out if this fails.
			return c.SimulateStep(ctx, step)
		})
	})),
	Entry("in a hook after the node", newVersion, inHook("AfterNode", "worker-1")),
	Entry("in a pool's soak", newVersion, saying("soaks until", "pools: [{name: canary, soak: 1h, selector: {matchLabels: {kubernetes.io/hostname: worker-1}}}]", nil)),
	Entry("awaiting an approval", newVersion, saying("approve", "pools: [{name: canary, approval: true, selector: {matchLabels: {kubernetes.io/hostname: worker-1}}}]", nil)),
)
