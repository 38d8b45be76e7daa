package upgrade_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("the replace executor", func() {
	It("adds before it removes, control plane first and then the oldest, and carries a node's own marks over", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Node{Name: "worker-old", Version: rig.OldVersion, Labels: map[string]string{"team": "db"}})
		rig.Kubectl(ctx, "annotate", "node", "worker-old", "example.com/owner=ops", "projectcalico.org/IPv4Address=192.0.2.1/24")
		rig.Kubectl(ctx, "taint", "node", "worker-old", "dedicated=db:NoSchedule")
		// Ages are kept in whole seconds.
		Eventually(time.Now).Should(BeTemporally(">", rig.Node(ctx, "worker-old").CreationTimestamp.Add(time.Second)))
		rig.AddNodes(ctx, cluster.Nodes(1, 1, rig.OldVersion)...)
		steps.On("create", rig.JoinAs(""))
		steps.On("create worker-old", rig.JoinAs("ip-192-0-2-9.internal"))
		leastCapacity := 3
		seen := rig.Observe(ctx, "nodes", "", &corev1.Node{}, func(nodes map[string]*corev1.Node) {
			leastCapacity = min(leastCapacity, len(nodes)-len(cordoned(nodes)))
		})

		rig.Start(ctx, rig.ByReplacement).Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{
			"create cp-1", "remove cp-1", "create worker-old", "remove worker-old", "create worker-1", "remove worker-1",
		}))
		Expect(rig.Versions(ctx)).To(Equal([]string{rig.NewVersion, rig.NewVersion, rig.NewVersion}))
		Expect(rig.Traces(ctx)).To(BeEmpty())
		seen.Read(func() { Expect(leastCapacity).To(Equal(3)) })
		fresh := rig.Node(ctx, "ip-192-0-2-9.internal")
		Expect(fresh.Labels).To(SatisfyAll(HaveKeyWithValue("team", "db"), HaveKeyWithValue(corev1.LabelHostname, fresh.Name)))
		Expect(fresh.Annotations).To(SatisfyAll(HaveKey("example.com/owner"), Not(HaveKey("projectcalico.org/IPv4Address"))))
		Expect(fresh.Spec.Taints).To(ConsistOf(HaveField("Key", "dedicated")))
	})

	It("makes one machine for one node, across a restart and an abort", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		rig.SlowPod(ctx, "worker-1")
		proceed := make(chan struct{})
		steps.On("create", cluster.Hold(proceed, rig.JoinAs("fresh")))
		first := rig.Start(ctx, rig.ByReplacement)
		steps.Await("create worker-1")
		release.Replicas[0].Stop()
		close(proceed)
		Expect(release.Replicas[0].Start(ctx)).To(Succeed())
		first.Says(ctx, "/slow-")
		first.Steer(ctx, `"abort":true`)
		Expect(first.Await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted).Notes).
			To(ContainElement("worker-1 was not removed, and its replacement fresh stays"))

		rig.Kubectl(ctx, "delete", "deployments", "-A", "--field-selector=metadata.name=slow")
		rig.Start(ctx, rig.ByReplacement).Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"create worker-1", "remove worker-1"}))
	})

	It("keeps the old node until the new one offers its GPUs", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		offerGPU := func(node string) {
			rig.Kubectl(ctx, "patch", "node", node, "--subresource=status", "-p", `{"status":{"allocatable":{"example.com/gpu":"1"}}}`)
		}
		offerGPU("worker-1")
		steps.On("create", rig.JoinAs("fresh"))
		upgrade := rig.Start(ctx, rig.ByReplacement)
		upgrade.Says(ctx, "its replacement fresh: it offers 0 of example.com/gpu")
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())

		offerGPU("fresh")
		upgrade.Succeeds(ctx)
	})

	It("keeps the old node when the new one joins at the wrong version", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.On("create", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			step.Env["NODEGATE_TO_VERSION"] = rig.OldVersion
			return rig.JoinAs("stale")(ctx, step)
		})
		status := rig.Start(ctx, rig.ByReplacement+"timeouts: {verify: 1s}").Rests(ctx, v1alpha1.ReasonDeadlineExceeded)
		Expect(status.Message).To(ContainSubstring("its replacement stale: the kubelet is at " + rig.OldVersion))
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
	})
})
