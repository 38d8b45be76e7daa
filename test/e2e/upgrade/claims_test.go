package upgrade_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a run beside other actors", func() {
	nodegate := func(ctx context.Context, args ...string) {
		GinkgoHelper()
		Expect(c.Nodegate(ctx, args...).Err()).To(Succeed())
		DeferCleanup(func(ctx context.Context) error { return c.Client.DeleteAllOf(ctx, &v1alpha1.GateOverride{}) })
	}
	check := func(ctx context.Context, args ...string) func() string {
		return func() string { return c.Nodegate(ctx, append([]string{"check"}, args...)...).Output() }
	}
	fire := func(ctx context.Context, labels map[string]string) {
		GinkgoHelper()
		Expect(c.Prometheus.Fire(ctx, "Trouble", labels)).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, "Trouble")
		Eventually(check(ctx)).Should(ContainSubstring("alerts is closed: Trouble"))
	}
	// draining starts a run whose drain of worker-1 lasts until end is called.
	draining := func(ctx context.Context) (run rig.Run, namespace string, end func()) {
		rig.AddWorkers(ctx, 1)
		namespace = rig.NewNamespace(ctx)
		slow := cluster.Deployment(namespace, "slow", 1)
		slow.Spec.Template.Annotations["nodegate.dev/drain"] = "wait-completed"
		Expect(c.Create(ctx, slow)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "slow", 1)).To(HaveLen(1))
		run = rig.Start(ctx, rig.ByJob)
		run.Says(ctx, namespace+"/slow")
		return run, namespace, func() { Expect(c.Client.Delete(ctx, slow, client.GracePeriodSeconds(0))).To(Succeed()) }
	}
	isPutBack := func(ctx context.Context, run rig.Run, reason v1alpha1.Reason) {
		GinkgoHelper()
		Expect(run.Await(ctx, v1alpha1.PhaseWaiting, reason).Notes).To(ContainElement(ContainSubstring("worker-1 was put back untouched")))
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
		Expect(steps.Titles()).To(BeEmpty())
	}

	It("does the other nodes, then waits for whoever has cordoned one, until an override names it", func(ctx context.Context) {
		nodes := cluster.Nodes(0, 2, rig.OldVersion)
		for i := range nodes {
			nodes[i].Labels = map[string]string{"rack": "r1"}
		}
		rig.AddNodes(ctx, append(nodes, cluster.Nodes(1, 0, rig.NewVersion)...)...)
		Expect(c.Grant(ctx, "cluster-admin", "alice")).To(Succeed())
		Eventually(func() string { return c.Kubectl(ctx, "cordon", "worker-1", "--as=alice").Stdout }).Should(ContainSubstring("cordoned"))

		run := rig.Start(ctx, rig.ByJob)
		waiting := run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed)
		Expect(waiting.Message).To(ContainSubstring("alice has cordoned worker-1"))
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-2"}))
		Eventually(check(ctx, "worker-1", "--operation=upgrade")).Should(ContainSubstring(strings.TrimPrefix(waiting.Message, "worker-1: ")))

		nodegate(ctx, "override", "worker-1", "--gates=claim", "--for=1h", "--reason=alice agrees")
		run.Succeeds(ctx)
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeTrue())
	})

	It("keeps others off its node, and finishes a host that it has touched through a freeze", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		proceed := steps.Hold("upgrade worker-1")
		run := rig.Start(ctx, rig.ByJob+"reboot: Always\nnodes: {matchLabels: {kubernetes.io/hostname: worker-1}}")
		steps.Await("upgrade worker-1")
		Eventually(check(ctx, "worker-1", "--operation=lock", "--for-user=kured")).Should(ContainSubstring("run " + string(run) + " is working on worker-1"))
		nodegate(ctx, "freeze", "--for=1h", "--reason=incident")
		Eventually(check(ctx)).Should(ContainSubstring("frozen"))
		proceed()
		steps.Await("reboot worker-1")
	})

	It("puts a drained node back for a freeze", func(ctx context.Context) {
		run, _, end := draining(ctx)
		nodegate(ctx, "freeze", "--for=1h", "--reason=incident")
		Eventually(check(ctx)).Should(ContainSubstring("frozen"))
		end()
		isPutBack(ctx, run, v1alpha1.ReasonWindowOrSoak)
		Expect(c.Client.DeleteAllOf(ctx, &v1alpha1.GateOverride{})).To(Succeed())
		run.Succeeds(ctx)
	})

	It("keeps it cordoned for a Job that was only warned off it", func(ctx context.Context) {
		run, _, end := draining(ctx)
		job := cluster.Job(rig.NewNamespace(ctx), "reboot")
		job.Labels = map[string]string{"upgrade.cattle.io/controller": "c", "upgrade.cattle.io/node": "worker-1"}
		job.Spec.Template.Spec.SchedulerName = "none"
		lax, err := c.As("lax", "system:masters")
		Expect(err).NotTo(HaveOccurred())
		Expect(lax.Create(ctx, job)).To(Succeed())
		end()
		run.Says(ctx, "stays cordoned while lax is working on worker-1")
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeTrue())
		Expect(steps.Titles()).To(BeEmpty())
		Expect(c.Client.Delete(ctx, job, client.PropagationPolicy("Background"))).To(Succeed())
		run.Succeeds(ctx)
	})

	It("puts it back for an alert about another node", func(ctx context.Context) {
		run, _, end := draining(ctx)
		fire(ctx, map[string]string{"node": "cp-1"})
		end()
		isPutBack(ctx, run, v1alpha1.ReasonGatesClosed)
	})

	It("goes on past an alert about a workload that it has moved", func(ctx context.Context) {
		run, namespace, end := draining(ctx)
		fire(ctx, map[string]string{"namespace": namespace, "deployment": "slow"})
		end()
		Expect(run.Succeeds(ctx).Notes).To(BeEmpty())
	})

	It("puts it back once for an alert that names nothing, and not when its next drain brings that alert again", func(ctx context.Context) {
		run, _, end := draining(ctx)
		fire(ctx, nil)
		end()
		isPutBack(ctx, run, v1alpha1.ReasonGatesClosed)

		namespace := rig.NewNamespace(ctx)
		again := cluster.Deployment(namespace, "again", 1)
		again.Spec.Template.Annotations["nodegate.dev/drain"] = "wait-completed"
		Expect(c.Create(ctx, again)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "again", 1)).To(HaveLen(1))
		Expect(c.Prometheus.Resolve(ctx, "Trouble")).To(Succeed())
		run.Says(ctx, namespace+"/again")
		fire(ctx, nil)
		Expect(c.Client.Delete(ctx, again)).To(Succeed())
		Expect(run.Succeeds(ctx).Notes).To(ContainElement(ContainSubstring("worker-1 went ahead although alerts is closed")))
	})
})
