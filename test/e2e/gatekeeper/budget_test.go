package gatekeeper_test

import (
	"bytes"
	"fmt"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("A budget of one", func() {
	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "worker-1", gates.Open)
	})

	It("admits exactly one of 50 cordons sent at once to two replicas, 20 rounds running", func(ctx SpecContext) {
		nodes := cluster.Nodes(0, 50, "")
		Expect(c.AddNodes(ctx, nodes[3:]...)).To(Succeed())
		decisions := func(replica int) float64 { return metric(ctx, release.Replicas[replica], "nodegate_decisions_total")() }
		before := []float64{decisions(0), decisions(1)}
		// The API server need not spread its calls evenly, so one replica may get few requests.
		bothTookPart := func() bool { return min(decisions(0)-before[0], decisions(1)-before[1]) >= 100 }

		for round := 0; round < 20 || !bothTookPart(); round++ {
			Expect(round).To(BeNumerically("<", 200), "a replica is left out")
			for _, replica := range release.Replicas {
				Eventually(metric(ctx, replica, "nodegate_gate_state", `state="open"`)).Should(BeEquivalentTo(1))
			}
			errs := make([]error, len(nodes))
			var sent sync.WaitGroup
			for i, node := range nodes {
				sent.Go(func() { errs[i] = alice.cordon(ctx, node.Name) })
			}
			sent.Wait()

			var admitted []string
			for i, err := range errs {
				if err == nil {
					admitted = append(admitted, nodes[i].Name)
				} else {
					Expect(err).To(beRefused("one-at-a-time is closed"))
				}
			}
			Expect(admitted).To(HaveLen(1), "round %d", round)
			Expect(alice.uncordon(ctx, admitted[0])).To(Succeed())
		}
	})

	It("lets kubectl drain of several nodes evict nothing from those that were refused", func(ctx SpecContext) {
		first, second, third := runPod(ctx, "first", "worker-1"), runPod(ctx, "second", "worker-2"), runPod(ctx, "third", "worker-3")
		hold := func(finalizers string) {
			patch := fmt.Appendf(nil, `{"metadata":{"finalizers":%s}}`, finalizers)
			Expect(c.Client.Patch(ctx, first.DeepCopy(), client.RawPatch(types.MergePatchType, patch))).To(Succeed())
		}
		hold(`["example.com/slow"]`)
		Expect(c.Kubectl(ctx, "annotate", "pod", "first", "-n", namespace, cluster.TerminateAfter+"=1h").Err()).To(Succeed())
		var stderr bytes.Buffer
		drain := alice.Command(ctx, "kubectl", "drain", "worker-1", "worker-2", "worker-3", "--force", "--pod-selector=app")
		drain.Stderr = &stderr
		Expect(drain.Start()).To(Succeed())
		Eventually(untouched).WithArguments(ctx, first).Should(BeFalse())

		By("changing everything while the first node drains: the gates open, and both replicas restart")
		usePolicy(ctx, noGates)
		killReplicas()
		startReplicas(ctx)
		Expect(c.Client.Delete(ctx, first, client.GracePeriodSeconds(0))).To(Succeed())
		hold("null")

		Expect(drain.Wait()).NotTo(Succeed())
		Expect(stderr.String()).To(say("your cordon of worker-2 was refused", "your cordon of worker-3 was refused", "drain it again"))
		Expect(untouched(ctx, second) && untouched(ctx, third)).To(BeTrue())
	})

	It("counts a node that was cordoned without asking, until it is uncordoned", func(ctx SpecContext) {
		Expect(newActor(ctx, "exempt", "cluster-admin").cordon(ctx, "worker-1")).To(Succeed())
		alice.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is cordoned")
		Expect(alice.cordon(ctx, "worker-2")).To(beRefused("worker-1 is cordoned"))
		Eventually(metric(ctx, release.Replicas[0], "nodegate_longest_cordon_seconds")).Should(BeNumerically(">", 0))

		Expect(alice.uncordon(ctx, "worker-1")).To(Succeed())
		alice.awaitGates(ctx, "worker-2", gates.Open)
		Expect(alice.cordon(ctx, "worker-2")).To(Succeed())
	})

	// An unused slot would lapse in a minute, which must not be what frees it here.
	const promptly = "40s"
	freed := func(ctx SpecContext) {
		GinkgoHelper()
		Eventually(alice.cordon, promptly).WithArguments(ctx, "worker-2", metav1.DryRunAll).Should(Succeed())
		alice.awaitGates(ctx, "worker-2", gates.Open)
		Eventually(configMapData(ctx, "nodegate-slots"), promptly).Should(HaveKeyWithValue("slots.json", Not(ContainSubstring(`"slots"`))))
	}

	It("is held by a Job until it finishes, and passes its creator's cordon whatever the gates say", func(ctx SpecContext) {
		job := upgradeJob(jobNamespace, "upgrade", "worker-1")
		Expect(alice.Create(ctx, job)).To(Succeed())
		Expect(bob.cordon(ctx, "worker-2")).To(beRefused("worker-1 is in maintenance"))
		Eventually(metric(ctx, release.Replicas[1], "nodegate_nodes_in_maintenance")).Should(BeEquivalentTo(1))

		usePolicy(ctx, shut)
		bob.awaitGates(ctx, "worker-1", gates.Closed, "shut is closed")
		alice.awaitGates(ctx, "worker-1", gates.Open, "already admitted")
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		Expect(alice.uncordon(ctx, "worker-1")).To(Succeed())
		usePolicy(ctx, oneAtATime)
		bob.awaitGates(ctx, "worker-1", gates.Open, "all gates are open")
		bob.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is in maintenance")

		finishJob(ctx, job)
		freed(ctx)
	})

	It("is held by a cordon, and passes the same user's Job whatever the gates say", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		usePolicy(ctx, shut)
		bob.awaitGates(ctx, "worker-2", gates.Closed, "shut")
		job := upgradeJob(jobNamespace, "upgrade", "worker-1")
		Expect(bob.Create(ctx, job)).To(beRefused("alice has cordoned worker-1"))
		Expect(alice.Create(ctx, job)).To(Succeed())

		usePolicy(ctx, oneAtATime)
		Expect(alice.uncordon(ctx, "worker-1")).To(Succeed())
		bob.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is in maintenance")
		Expect(c.Client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))).To(Succeed())
		freed(ctx)
	})

	It("is no pass for somebody else's nodegate drain", func(ctx SpecContext) {
		web := runPod(ctx, "web", "worker-1")
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		bob.awaitGates(ctx, "worker-1", gates.Closed)
		Eventually(configMapData(ctx, "nodegate-state")).Should(HaveKeyWithValue("snapshot.json", ContainSubstring(`"holdsCordon":true`)))
		Expect(bob.Nodegate(ctx, "drain", "worker-1", "--force")).To(And(HaveField("ExitCode", 2), HaveField("Stderr", say("alice has cordoned worker-1"))))
		Expect(untouched(ctx, web)).To(BeTrue())
		Expect(alice.Nodegate(ctx, "drain", "worker-1", "--force").Err()).To(Succeed())
	})

	It("is held by a drain taint until it is lifted", func(ctx SpecContext) {
		Expect(alice.taint(ctx, "worker-1", drainTaint, corev1.TaintEffectNoSchedule)).To(Succeed())
		bob.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is tainted for a drain")
		Expect(alice.patchNode(ctx, "worker-1", `{"spec":{"taints":null}}`)).To(Succeed())
		freed(ctx)
	})

	It("is freed when the node goes, and a new node of that name inherits nothing", func(ctx SpecContext) {
		Expect(alice.Create(ctx, upgradeJob(jobNamespace, "upgrade", "worker-1"))).To(Succeed())
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		Expect(c.AddNodes(ctx, cluster.Node{Name: "worker-1"})).To(Succeed())
		freed(ctx)
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
	})

	It("cannot be used up by a Job in a namespace that is not listed", func(ctx SpecContext) {
		Expect(alice.Create(ctx, upgradeJob(namespace, "upgrade", "worker-1"))).To(Succeed())
		Expect(bob.cordon(ctx, "worker-2")).To(Succeed())
	})

	It("stays exact after its ConfigMap is deleted", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		Expect(c.Kubectl(ctx, "delete", "configmap", "nodegate-slots", "-n", home).Err()).To(Succeed())
		bob.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is cordoned")
		Expect(alice.uncordon(ctx, "worker-1")).To(Succeed())
		bob.awaitGates(ctx, "worker-2", gates.Open)
		Expect(bob.Create(ctx, upgradeJob(jobNamespace, "upgrade", "worker-2"))).To(Succeed())
		Expect(alice.cordon(ctx, "worker-3")).To(beRefused("worker-2 is in maintenance"))
	})
})
