package gatekeeper_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("An upgrade Job", func() {
	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "worker-1", gates.Open)
	})

	It("is scheduled away from its target, even one that it prefers", func(ctx SpecContext) {
		job := upgradeJob(namespace, "upgrade", "worker-1")
		cluster.Prefer(&job.Spec.Template.Spec, "worker-1")
		Expect(alice.Create(ctx, job)).To(Succeed())
		Expect(podOf(ctx, job).Spec.NodeName).To(BeElementOf("worker-2", "worker-3"))
		Expect(job.Spec.Template.Spec.Tolerations).To(BeEmpty())
	})

	It("is scheduled on the control plane when its target is the only worker", func(ctx SpecContext) {
		Expect(c.RemoveNodes(ctx, "worker-2", "worker-3")).To(Succeed())
		alice.awaitGates(ctx, "worker-1", gates.Open)
		job := upgradeJob(namespace, "upgrade", "worker-1")
		Expect(alice.Create(ctx, job)).To(Succeed())
		Expect(podOf(ctx, job).Spec.NodeName).To(Equal("cp-1"))
	})

	It("is steered by the node's name, as is a bare pod, whatever the hostname labels say", func(ctx SpecContext) {
		twin := map[string]string{corev1.LabelHostname: "n1"}
		Expect(c.AddNodes(ctx, cluster.Node{Name: "n1.example.test", Labels: twin}, cluster.Node{Name: "n1.other.test", Labels: twin})).To(Succeed())
		alice.awaitGates(ctx, "n1.other.test", gates.Open)
		job := upgradeJob(namespace, "upgrade", "n1.example.test")
		job.Spec.Template.Spec.NodeSelector = twin
		pod := newPod("bare")
		pod.Labels["nodegate.dev/upgrade"], pod.Labels["nodegate.dev/target-node"] = "true", "n1.other.test"
		pod.Spec.NodeSelector = twin
		Expect(alice.Create(ctx, job, pod)).To(Succeed())

		Expect(podOf(ctx, job).Spec.NodeName).To(Equal("n1.other.test"))
		Expect(must(c.AwaitReady(ctx, namespace, "bare", 1))[0].Spec.NodeName).To(Equal("n1.example.test"))
	})

	It("is refused if it can only run on its target, unless it says that it means to", func(ctx SpecContext) {
		job := upgradeJob(jobNamespace, "pinned", "worker-1")
		job.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "worker-1"}
		job.Spec.Template.Labels["nodegate.dev/upgrade"], job.Spec.Template.Labels["nodegate.dev/target-node"] = "true", "worker-1"
		Expect(alice.Create(ctx, job)).To(beRefused("can only run on worker-1", "nodegate.dev/runs-on-target=true"))
		alice.awaitGates(ctx, "worker-2", gates.Open)

		job.Annotations["nodegate.dev/runs-on-target"] = "true"
		Expect(alice.Create(ctx, job)).To(Succeed())
		Expect(podOf(ctx, job).Spec.NodeName).To(Equal("worker-1"))
	})

	It("is judged when it is resumed, not while it is suspended", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
		job := upgradeJob(jobNamespace, "later", "worker-1")
		job.Spec.Suspend = new(true)
		Expect(alice.Create(ctx, job)).To(Succeed())
		resume := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":false}}`))
		Expect(alice.Client.Patch(ctx, job, resume)).To(beRefused("shut is closed"))

		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "worker-1", gates.Open)
		Expect(alice.Client.Patch(ctx, job, resume)).To(Succeed())
		alice.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is in maintenance")
	})

	It("has the cluster judged when it names no node", func(ctx SpecContext) {
		Expect(alice.Create(ctx, upgradeJob(jobNamespace, "first", ""))).To(Succeed())
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		alice.awaitGates(ctx, "worker-2", gates.Closed)
		Expect(alice.Create(ctx, upgradeJob(jobNamespace, "second", ""))).To(beRefused("not open for the cluster", "nodegate override --all"))
	})

	It("is unknown when its target is no node, whatever the rules select", func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime+"\nrules: [{name: gpus, match: {nodes: gpu}}]")
		Eventually(alice.Client.Create).WithArguments(ctx, upgradeJob(jobNamespace, "typo", "wroker-1"), client.DryRunAll).Should(beRefused(`there is no node "wroker-1"`))
	})
})
