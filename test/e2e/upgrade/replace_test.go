package upgrade_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

const byReplacement = `
version: ` + newVersion + `
executor: {replace: {create: ` + template + `, remove: ` + template + `}}
snapshot: {skip: true}
`

// joinAs plays a create Job. With no name it takes the one that it is offered.
func joinAs(name string) cluster.StepHandler {
	return func(ctx context.Context, step cluster.Step) cluster.StepResult {
		fresh := cluster.Node{Name: name, Version: step.Env["NODEGATE_TO_VERSION"], ControlPlane: step.Env["NODEGATE_ROLE"] != "worker"}
		if name == "" {
			fresh.Name = step.Env["NODEGATE_NEW_NODE"]
		}
		if err := c.AddNodes(ctx, fresh); err != nil {
			return cluster.StepResult{ExitCode: 1, Message: err.Error()}
		}
		return cluster.StepResult{Message: name + "\n"}
	}
}

var _ = Describe("the replace executor", func() {
	It("adds before it removes, control plane first and then the oldest, and carries a node's own marks over", func(ctx context.Context) {
		addNodes(ctx, cluster.Node{Name: "worker-old", Version: oldVersion, Labels: map[string]string{"team": "db"}})
		kubectl(ctx, "annotate", "node", "worker-old", "example.com/owner=ops", "projectcalico.org/IPv4Address=192.0.2.1/24")
		kubectl(ctx, "taint", "node", "worker-old", "dedicated=db:NoSchedule")
		// Ages are kept in whole seconds.
		Eventually(time.Now).Should(BeTemporally(">", node(ctx, "worker-old").CreationTimestamp.Add(time.Second)))
		addNodes(ctx, cluster.Nodes(1, 1, oldVersion)...)
		steps.on("create", joinAs(""))
		steps.on("create worker-old", joinAs("ip-192-0-2-9.internal"))
		leastCapacity := 3
		synced := false
		seen := observe(ctx, "nodes", "", &corev1.Node{}, func(nodes map[string]*corev1.Node) {
			if synced = synced || len(nodes) == 3; synced {
				leastCapacity = min(leastCapacity, len(nodes)-len(cordoned(nodes)))
			}
		})

		start(ctx, byReplacement).succeeds(ctx)
		Expect(steps.titles()).To(Equal([]string{
			"create cp-1", "remove cp-1", "create worker-old", "remove worker-old", "create worker-1", "remove worker-1",
		}))
		Expect(versions(ctx)).To(Equal([]string{newVersion, newVersion, newVersion}))
		Expect(traces(ctx)).To(BeEmpty())
		seen.read(func() { Expect(leastCapacity).To(Equal(3)) })
		fresh := node(ctx, "ip-192-0-2-9.internal")
		Expect(fresh.Labels).To(SatisfyAll(HaveKeyWithValue("team", "db"), HaveKeyWithValue(corev1.LabelHostname, fresh.Name)))
		Expect(fresh.Annotations).To(SatisfyAll(HaveKey("example.com/owner"), Not(HaveKey("projectcalico.org/IPv4Address"))))
		Expect(fresh.Spec.Taints).To(ConsistOf(HaveField("Key", "dedicated")))
	})

	It("makes one machine for one node, across a restart and an abort", func(ctx context.Context) {
		addWorkers(ctx, 1)
		slowPod(ctx, "worker-1")
		proceed := make(chan struct{})
		steps.on("create", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			<-proceed
			return joinAs("fresh")(ctx, step)
		})
		first := start(ctx, byReplacement)
		steps.await("create worker-1")
		release.Replicas[0].Stop()
		close(proceed)
		Expect(release.Replicas[0].Start(ctx)).To(Succeed())
		first.says(ctx, "/slow-")
		first.steer(ctx, `"abort":true`)
		Expect(first.await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted).Notes).
			To(ConsistOf("worker-1 was not removed, and its replacement fresh stays"))

		kubectl(ctx, "delete", "deployments", "-A", "--field-selector=metadata.name=slow")
		start(ctx, byReplacement).succeeds(ctx)
		Expect(steps.titles()).To(Equal([]string{"create worker-1", "remove worker-1"}))
	})

	It("keeps the old node until the new one offers its GPUs", func(ctx context.Context) {
		addWorkers(ctx, 1)
		offerGPU := func(node string) {
			kubectl(ctx, "patch", "node", node, "--subresource=status", "-p", `{"status":{"allocatable":{"example.com/gpu":"1"}}}`)
		}
		offerGPU("worker-1")
		steps.on("create", joinAs("fresh"))
		upgrade := start(ctx, byReplacement)
		upgrade.says(ctx, "its replacement fresh: it offers 0 of example.com/gpu")
		Expect(node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())

		offerGPU("fresh")
		upgrade.succeeds(ctx)
	})

	It("keeps the old node when the new one joins at the wrong version", func(ctx context.Context) {
		addWorkers(ctx, 1)
		steps.on("create", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			step.Env["NODEGATE_TO_VERSION"] = oldVersion
			return joinAs("stale")(ctx, step)
		})
		status := start(ctx, byReplacement+"timeouts: {verify: 1s}").rests(ctx, v1alpha1.ReasonDeadlineExceeded)
		Expect(status.Message).To(ContainSubstring("its replacement stale: the kubelet is at " + oldVersion))
		Expect(node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
	})
})
