package upgrade_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("a chained upgrade", func() {
	It("takes the control plane and then each worker, through an alert and the controller's death", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(1, 3, oldVersion)...)
		namespace := newNamespace(ctx)
		app := cluster.Deployment(namespace, "web", 1)
		app.Spec.Template.Annotations[cluster.ReadyAfter] = "1s"
		cluster.Prefer(&app.Spec.Template.Spec, "worker-1")
		Expect(c.Create(ctx, app, cluster.MinAvailable(namespace, "web", "1"))).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "web", 1)).To(ConsistOf(HaveField("Spec.NodeName", "worker-1")))

		mostCordoned, outages := 0, 0
		cordons := observe(ctx, "nodes", "", &corev1.Node{}, func(nodes map[string]*corev1.Node) {
			mostCordoned = max(mostCordoned, len(cordoned(nodes)))
		})
		pods := observe(ctx, "pods", namespace, &corev1.Pod{}, func(pods map[string]*corev1.Pod) {
			for _, pod := range pods {
				if cluster.IsReady(pod) {
					return
				}
			}
			outages++
		})
		finishFirst, finishSecond := steps.hold("upgrade worker-1"), steps.hold("upgrade worker-2")
		upgrade := start(ctx, byJob)

		By("finishing the admitted node when an alert fires, and then waiting")
		steps.await("upgrade worker-1")
		Expect(c.Pods(ctx, namespace, "web")).To(ConsistOf(HaveField("Spec.NodeName", Not(Equal("worker-1")))))
		Expect(c.Prometheus.Fire(ctx, "DiskFailing", map[string]string{"severity": "critical"})).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, "DiskFailing")
		Eventually(func() string { return c.Nodegate(ctx, "check").Output() }).Should(ContainSubstring("DiskFailing"))
		finishFirst()
		waiting := upgrade.await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed)
		upgrade.says(ctx, "DiskFailing")
		Expect(waiting.Progress).To(Equal("2/4"))
		Expect(kubectl(ctx, "get", "clusterupgrades")).To(MatchRegexp(`v1.34.3 +Waiting +2/4 +GatesClosed`))
		Consistently(steps.titles).Should(HaveLen(2))

		By("going on by itself, and after being killed")
		Expect(c.Prometheus.Resolve(ctx, "DiskFailing")).To(Succeed())
		steps.await("upgrade worker-2")
		release.Replicas[0].Kill()
		finishSecond()
		Expect(release.Replicas[0].Start(ctx)).To(Succeed())
		kubectl(ctx, "wait", "--for=condition=Complete", "clusterupgrade/"+string(upgrade), "--timeout="+patience.String())

		Expect(steps.titles()).To(Equal([]string{"upgrade cp-1", "upgrade worker-1", "upgrade worker-2", "upgrade worker-3"}))
		Expect(versions(ctx)).To(HaveEach(newVersion))
		Expect(traces(ctx)).To(BeEmpty())
		cordons.read(func() { Expect(mostCordoned).To(Equal(1)) })
		pods.read(func() { Expect(outages).To(BeZero()) })
		for _, step := range steps.all() {
			Expect(step.Pod.Spec.NodeName).NotTo(Equal(step.Node))
		}
		Expect(steps.all()[0].Env).To(SatisfyAll(
			HaveKeyWithValue("NODEGATE_ROLE", "first-control-plane"),
			HaveKeyWithValue("NODEGATE_FROM_VERSION", oldVersion),
			HaveKeyWithValue("NODEGATE_TO_VERSION", newVersion)))
		Eventually(func() string { return kubectl(ctx, "describe", "clusterupgrade", string(upgrade)) }).
			Should(SatisfyAll(ContainSubstring("worker-3 is done (4/4)"), ContainSubstring("GatesClosed")))
	})

	It("finishes each minor on every node before the next, and reboots only in the last", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(1, 1, "v1.32.3")...)
		status := start(ctx, byJob+"via: [v1.33.4]\nreboot: Always").succeeds(ctx)

		Expect(status.Plan.Hops).To(Equal([]string{oldVersion, newVersion}))
		Expect(steps.titles()).To(Equal([]string{
			"upgrade cp-1", "upgrade worker-1", "upgrade cp-1", "reboot cp-1", "upgrade worker-1", "reboot worker-1",
		}))
		Expect(steps.all()[1].Env).To(HaveKeyWithValue("NODEGATE_TO_VERSION", oldVersion))
		Expect(steps.all()[1].Pod.Spec.NodeName).To(Equal("cp-1"), "the only worker is the target")
	})

	It("works on a cluster of one node with the longest of names, and leaves nodegate's own pods there", func(ctx context.Context) {
		name := strings.Repeat("long-name.", 25) + "end"
		addNodes(ctx, cluster.Node{Name: name, ControlPlane: true, Version: oldVersion, Labels: map[string]string{corev1.LabelHostname: "short"}})
		ownPods := func() string {
			return kubectl(ctx, "get", "pods", "-n", release.Namespace, "-l", "app.kubernetes.io/name=nodegate", "--field-selector=status.phase=Running", "-o", "name")
		}
		Eventually(func() []string { return strings.Fields(ownPods()) }).Should(HaveLen(2))
		before := ownPods()

		start(ctx, byJob).succeeds(ctx)
		Expect(versions(ctx)).To(Equal([]string{newVersion}))
		Expect(ownPods()).To(Equal(before))
	})

	It("leaves finished nodes alone, and a cordon that someone else made", func(ctx context.Context) {
		addWorkers(ctx, 1)
		Eventually(func() bool {
			c.Kubectl(ctx, "cordon", "worker-1")
			return node(ctx, "worker-1").Spec.Unschedulable
		}).Should(BeTrue())

		status := start(ctx, byJob).succeeds(ctx)
		Expect(steps.titles()).To(Equal([]string{"upgrade worker-1"}))
		Expect(traces(ctx)).To(ConsistOf("worker-1 is cordoned"))
		Expect(status.Notes).To(ConsistOf("worker-1 stays cordoned, because someone else cordoned it"))
	})

	It("skips a node that is deleted, and treats a new one of its name as new", func(ctx context.Context) {
		addWorkers(ctx, 1)
		steps.hold("upgrade worker-1")
		upgrade := start(ctx, byJob)
		steps.await("upgrade worker-1")
		upgrade.steer(ctx, `"paused":true`)

		steps.on("upgrade worker-1", nil)
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		addNodes(ctx, cluster.Node{Name: "worker-1", Version: oldVersion})
		upgrade.steer(ctx, `"paused":false`)

		Expect(upgrade.succeeds(ctx).Notes).To(ConsistOf("worker-1 was deleted during its maintenance, and is skipped"))
		Expect(steps.titles()).To(Equal([]string{"upgrade worker-1", "upgrade worker-1"}))
		Expect(traces(ctx)).To(BeEmpty())
	})

	It("makes a second run wait for the first", func(ctx context.Context) {
		addWorkers(ctx, 1)
		finish := steps.hold("upgrade")
		first := start(ctx, byJob)
		steps.await("upgrade worker-1")
		second := start(ctx, byJob)
		second.says(ctx, "run "+string(first)+" goes first")

		finish()
		Expect(second.succeeds(ctx).Plan.NodeCount).To(BeZero())
		Expect(steps.titles()).To(HaveLen(1))
	})

	It("waits for a node that is not Ready", func(ctx context.Context) {
		addWorkers(ctx, 1)
		Expect(c.SetReady(ctx, "worker-1", false)).To(Succeed())
		upgrade := start(ctx, byJob)
		Expect(upgrade.await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonNodeUnhealthy).Message).To(ContainSubstring("worker-1"))

		Expect(c.SetReady(ctx, "worker-1", true)).To(Succeed())
		upgrade.succeeds(ctx)
	})
})

func cordoned(nodes map[string]*corev1.Node) []*corev1.Node {
	var out []*corev1.Node
	for _, node := range nodes {
		if node.Spec.Unschedulable {
			out = append(out, node)
		}
	}
	return out
}
