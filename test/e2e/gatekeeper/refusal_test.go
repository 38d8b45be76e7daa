package gatekeeper_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

func healthPolicy() string {
	return fmt.Sprintf(`
gates:
  - {name: alerts, alerts: {prometheus: {url: %q}, interval: 1s}}
  - {name: nodes, nodesReady: {maxNotReady: 0}}
  - {name: settled, soak: {duration: 1h, nodes: kubernetes.io/hostname=worker-3}}
`, c.Prometheus.URL)
}

func fire(ctx SpecContext, alert string) {
	GinkgoHelper()
	Expect(c.Prometheus.Fire(ctx, alert, map[string]string{"severity": "critical"})).To(Succeed())
	DeferCleanup(func(ctx SpecContext) error { return c.Prometheus.Resolve(ctx, alert) })
}

var _ = Describe("A gate that is not open", func() {
	DescribeTable("stops kubectl drain and upgrade Jobs, and nothing else",
		func(ctx SpecContext, disturb func(SpecContext), state gates.State, evidence ...string) {
			usePolicy(ctx, healthPolicy())
			web, other := runPod(ctx, "web", "worker-1"), runPod(ctx, "other", "worker-1")
			alice.awaitGates(ctx, "worker-1", gates.Open)
			Expect(alice.cordon(ctx, "cp-1")).To(Succeed())

			disturb(ctx)
			evidence = append(evidence, "To go ahead anyway: nodegate override worker-1 --gates")
			alice.awaitGates(ctx, "worker-1", state, evidence...)

			By("failing the drain, with no pod evicted")
			drain := alice.Kubectl(ctx, "drain", "worker-1", "--force")
			Expect(drain.ExitCode).NotTo(BeZero())
			Expect(drain.Stderr).To(say(append(evidence, "your cordon of worker-1 was refused")...))
			Expect(untouched(ctx, web) && untouched(ctx, other)).To(BeTrue())
			Expect(getNode(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
			Eventually(events(ctx, "worker-1", "MaintenanceRefused")).Should(ContainElement(say("cordon by alice", evidence[0])))

			By("refusing an upgrade Job")
			Expect(alice.Create(ctx, upgradeJob(namespace, "upgrade", "worker-1"))).To(beRefused(evidence...))

			By("passing everything else")
			Expect(alice.uncordon(ctx, "cp-1")).To(Succeed())
			Expect(alice.patchNode(ctx, "worker-1", `{"metadata":{"labels":{"rack":"r1"}}}`)).To(Succeed())
			Expect(alice.taint(ctx, "worker-1", "gpu", corev1.TaintEffectNoSchedule)).To(Succeed())
			Expect(bob.evict(ctx, other)).To(Succeed())
			Expect(alice.evict(ctx, runPod(ctx, "elsewhere", "cp-1"))).To(Succeed())
			healthCheck := cluster.Job("kube-system", "upgrade-health-check-"+namespace)
			Expect(alice.Create(ctx, healthCheck)).To(Succeed())
			Expect(healthCheck.Spec.Template.Spec.Affinity).To(BeNil())
		},
		Entry("an alert fires", func(ctx SpecContext) { fire(ctx, "CephOSDDown") }, gates.Closed, "CephOSDDown"),
		Entry("a node is NotReady", func(ctx SpecContext) {
			Expect(c.SetReady(ctx, "worker-2", false)).To(Succeed())
		}, gates.Closed, "nodes is closed: worker-2"),
		Entry("a soak has not ended", func(ctx SpecContext) {
			Expect(c.Reboot(ctx, "worker-3")).To(Succeed())
		}, gates.Closed, "settled is closed: worker-3 rebooted", "opens at 20"),
		Entry("Prometheus is down", func(SpecContext) {
			c.Prometheus.Stop()
			DeferCleanup(func(ctx SpecContext) error { return c.Prometheus.Start(ctx) })
		}, gates.Unknown, "alerts is unknown"),
	)

	It("says when a soak ends, even after a restart", func(ctx SpecContext) {
		usePolicy(ctx, healthPolicy())
		alice.awaitGates(ctx, "worker-1", gates.Open)
		Expect(c.Reboot(ctx, "worker-3")).To(Succeed())
		opens := alice.awaitGates(ctx, "worker-1", gates.Closed).OpensAt
		Expect(opens).To(BeTemporally("~", time.Now().Add(time.Hour), time.Minute))
		Eventually(func() (changed time.Time, err error) {
			history, err := cluster.ReadHistory(ctx, gates.ConfigMapHistory(c.Clientset, home, "nodegate-history"))
			return history["worker-3"].ChangedAt, err
		}).Should(BeTemporally("~", opens.Add(-time.Hour), time.Second))

		killReplicas()
		startReplicas(ctx)
		Expect(alice.awaitGates(ctx, "worker-1", gates.Closed).OpensAt).To(BeTemporally("~", opens, 5*time.Second))
	})

	It("lets the drain through once it opens", func(ctx SpecContext) {
		usePolicy(ctx, healthPolicy())
		web := runPod(ctx, "web", "worker-1")
		fire(ctx, "CephOSDDown")
		alice.awaitGates(ctx, "worker-1", gates.Closed)
		Expect(alice.cordon(ctx, "worker-1")).To(beRefused())

		Expect(c.Prometheus.Resolve(ctx, "CephOSDDown")).To(Succeed())
		alice.awaitGates(ctx, "worker-1", gates.Open)
		Expect(alice.drain(ctx, "worker-1").Err()).To(Succeed())
		Expect(getNode(ctx, "worker-1").Spec.Unschedulable).To(BeTrue())
		Expect(untouched(ctx, web)).To(BeFalse())
		Eventually(events(ctx, "worker-1", "MaintenanceAdmitted")).Should(ConsistOf(say("cordon by alice: all gates are open")))
	})

	It("holds a listed taint as it does a cordon", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
		Expect(alice.taint(ctx, "worker-1", drainTaint, corev1.TaintEffectPreferNoSchedule)).To(Succeed())
		Expect(alice.taint(ctx, "worker-1", drainTaint, corev1.TaintEffectNoSchedule)).To(beRefused("shut is closed"))
		Expect(alice.evict(ctx, runPod(ctx, "web", "worker-1"))).To(beRefused())
	})

	It("never stops the fencing of a dead node, or an exempt user", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		Expect(c.SetReady(ctx, "worker-2", false)).To(Succeed())
		alice.awaitGates(ctx, "worker-2", gates.Open, "may always be cordoned")
		Expect(alice.cordon(ctx, "worker-2")).To(Succeed())
		Expect(newActor(ctx, "exempt", "cluster-admin").cordon(ctx, "worker-1")).To(Succeed())
	})

	It("only warns, or only records, where the rule says so", func(ctx SpecContext) {
		usePolicy(ctx, shut+`
rules:
  - {name: gently, match: {users: [alice]}, action: warn}
  - {name: quietly, match: {users: [bob]}, action: audit}`)
		Expect(alice.awaitGates(ctx, "worker-1", gates.Closed).Allowed).To(BeTrue())

		Expect(alice.Kubectl(ctx, "cordon", "worker-1").Stderr).To(say("Warning: nodegate:", "shut is closed"))
		Expect(bob.Kubectl(ctx, "cordon", "worker-2").Stderr).To(BeEmpty())
		for _, node := range []string{"worker-1", "worker-2"} {
			Expect(getNode(ctx, node).Spec.Unschedulable).To(BeTrue())
			Eventually(events(ctx, node, "MaintenanceWouldBeRefused")).Should(ConsistOf(say("shut is closed")))
		}
	})
})

var _ = Describe("A drain of a node that somebody else has cordoned", func() {
	var web, spare *corev1.Pod
	shutForBob := func(ctx context.Context) {
		usePolicy(ctx, shut)
		bob.awaitGates(ctx, "worker-2", gates.Closed)
	}
	expectRefused := func(ctx context.Context, pod *corev1.Pod) {
		GinkgoHelper()
		Expect(bob.drain(ctx, "worker-1").Err()).To(MatchError(say("worker-1 was not admitted for you", "shut is closed")))
		for _, dryRun := range []string{"--dry-run=none", "--dry-run=server"} {
			result := bob.Nodegate(ctx, "drain", "worker-1", "--force", "--pod-selector=app", "--timeout=5s", dryRun)
			Expect(result).To(And(HaveField("ExitCode", 2), HaveField("Stderr", say("shut is closed"))), dryRun)
		}
		Expect(untouched(ctx, pod)).To(BeTrue())
	}

	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime)
		web, spare = runPod(ctx, "web", "worker-1"), runPod(ctx, "spare", "worker-1")
		alice.awaitGates(ctx, "worker-1", gates.Open)
	})

	It("is judged by the drainer's own rule until it has begun", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		Expect(bob.drain(ctx, "worker-1", "--dry-run=server").Err()).To(Succeed())
		shutForBob(ctx)
		expectRefused(ctx, web)

		usePolicy(ctx, oneAtATime)
		Eventually(bob.evict).WithArguments(ctx, web).Should(Succeed())

		shutForBob(ctx)
		for _, replica := range release.Replicas {
			release.RouteTo(replica)
			Expect(bob.drain(ctx, "worker-1", "--dry-run=server").Err()).To(Succeed())
		}
		Expect(bob.evict(ctx, spare)).To(Succeed())
	})

	It("is held by a claim for nodegate drain, which need not see nodegate's state or a pod", func(ctx SpecContext) {
		ask := func(user actor, node string, flags ...string) cluster.Result {
			return user.Nodegate(ctx, append([]string{"drain", node, "--pod-selector=app=none", "--namespace=default"}, flags...)...)
		}
		beHeld := func(by string) OmegaMatcher { return And(HaveField("ExitCode", 2), HaveField("Stderr", say(by))) }
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		Expect(ask(bob, "worker-1")).To(beHeld("alice has cordoned worker-1"))
		Expect(newActor(ctx, "exempt", "cluster-admin").cordon(ctx, "worker-2")).To(Succeed())
		Expect(ask(bob, "worker-2")).To(beHeld("somebody has cordoned worker-2"))
		Expect(ask(bob, "worker-2", "--dry-run=server")).To(beHeld("somebody has cordoned worker-2"))
		Expect(ask(alice, "worker-1").Err()).To(Succeed())
		Expect(ask(bob, "worker-2", "--output=json").Stdout).To(say(`"error"`, "somebody has cordoned worker-2"))
		Expect(ask(newActor(ctx, "viewer", "view"), "worker-2")).To(And(HaveField("ExitCode", 1), HaveField("Stderr", say("cannot patch"))))
		Expect(bob.uncordon(ctx, "worker-2")).To(Succeed())

		By("reporting a handover once, and letting the drain finish before it has evicted anything")
		Expect(bob.Nodegate(ctx, "override", "worker-1", "--gates=claim", "--for=1h", "--reason=agreed").Err()).To(Succeed())
		Eventually(func() error { return ask(bob, "worker-1").Err() }).Should(Succeed())
		shutForBob(ctx)
		Expect(bob.evict(ctx, web)).To(Succeed())
		Eventually(events(ctx, "worker-1", "OverrideUsed")).Should(ConsistOf(say("cordon by bob", "agreed")))
	})

	It("needs a handover under another's drain taint, and no open gate once the node is dead", func(ctx SpecContext) {
		drain := func() error { return bob.Nodegate(ctx, "drain", "worker-1", "--pod-selector=app=none").Err() }
		Expect(alice.taint(ctx, "worker-1", drainTaint, corev1.TaintEffectNoSchedule)).To(Succeed())
		Expect(drain()).To(MatchError(say("alice has cordoned worker-1")))
		shutForBob(ctx)
		Expect(c.SetReady(ctx, "worker-1", false)).To(Succeed())
		Expect(drain()).To(MatchError(say("alice has cordoned worker-1")))
		Expect(bob.Nodegate(ctx, "override", "worker-1", "--gates=claim", "--for=1h", "--reason=agreed").Err()).To(Succeed())
		Eventually(drain).Should(Succeed())
	})

	It("says that break-glass does not open it", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		shutForBob(ctx)
		Expect(bob.breakGlass(ctx, "worker-1", "bad DIMM")).To(Succeed())
		Eventually(events(ctx, "worker-1", "BreakGlass")).Should(ConsistOf(say("a drain is still judged")))
		expectRefused(ctx, web)
	})

	It("gets no pass from the pods that others have moved", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		shutForBob(ctx)
		Expect(alice.evict(ctx, web)).To(Succeed())
		Eventually(getNode).WithArguments(ctx, "worker-1").Should(HaveField("Status.Conditions", ContainElement(HaveField("Type", corev1.NodeDrainInProgress))))
		expectRefused(ctx, spare)
	})

	It("is judged too if the node was cordoned while it was not Ready", func(ctx SpecContext) {
		Expect(c.SetCondition(ctx, "worker-1", corev1.NodeReady, corev1.ConditionFalse)).To(Succeed())
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		Expect(c.SetCondition(ctx, "worker-1", corev1.NodeReady, corev1.ConditionTrue)).To(Succeed())
		shutForBob(ctx)
		expectRefused(ctx, web)

		By("letting it go on once it has begun, as it can while the node is not Ready")
		Expect(c.SetCondition(ctx, "worker-1", corev1.NodeReady, corev1.ConditionFalse)).To(Succeed())
		Eventually(bob.evict).WithArguments(ctx, web).Should(Succeed())
		Expect(c.SetCondition(ctx, "worker-1", corev1.NodeReady, corev1.ConditionTrue)).To(Succeed())
		Eventually(func() error { return alice.drain(ctx, "worker-1", "--dry-run=server").Err() }).Should(MatchError(say("shut is closed")))
		Expect(bob.Nodegate(ctx, "drain", "worker-1", "--force", "--pod-selector=app", "--timeout=30s").Err()).To(Succeed())
	})
})

var _ = Describe("A refused cordon", func() {
	var web *corev1.Pod

	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, shut)
		web = runPod(ctx, "web", "worker-1")
		alice.awaitGates(ctx, "worker-1", gates.Closed)
	})

	It("is known to the other replica at once", func(ctx SpecContext) {
		direct := newDirectLine(ctx)
		release.RouteTo(release.Replicas[1])
		Expect(must(direct.reviewCordon(ctx, release.Replicas[0], alice.name, getNode(ctx, "worker-1"), false)).Allowed).To(BeFalse())
		Expect(alice.evict(ctx, web)).To(beRefused("your cordon of worker-1 was refused"))
	})

	It("reaches the other replica before a pod's delete does", func(ctx SpecContext) {
		release.RouteTo(release.Replicas[1])
		Expect(must(newDirectLine(ctx).reviewCordon(ctx, release.Replicas[0], alice.name, getNode(ctx, "worker-1"), false)).Allowed).To(BeFalse())
		Expect(alice.Client.Delete(ctx, web)).To(beRefused("your cordon of worker-1 was refused"))
		Expect(bob.Client.Delete(ctx, web)).To(Succeed())

		By("doing so without a wait once the user has long been refused")
		spare, other := runPod(ctx, "spare", "worker-1"), runPod(ctx, "other", "worker-2")
		Consistently(func() error { return alice.Client.Delete(ctx, spare) }, 5*time.Second, time.Second).Should(beRefused("your cordon of worker-1"))
		Expect(must(newDirectLine(ctx).reviewCordon(ctx, release.Replicas[0], alice.name, getNode(ctx, "worker-2"), false)).Allowed).To(BeFalse())
		Expect(alice.Client.Delete(ctx, other)).To(beRefused("your cordon of worker-2 was refused"))
	})

	It("stops a drain that deletes instead of evicting", func(ctx SpecContext) {
		Expect(alice.drain(ctx, "worker-1", "--disable-eviction").Err()).To(MatchError(say("your cordon of worker-1 was refused")))
		Expect(untouched(ctx, web)).To(BeTrue())
	})

	It("does so for a user of any name, and only while the refusal stands", func(ctx SpecContext) {
		odd := actor{User: must(c.As(`zoë"] || true || ["\`, "system:masters"))}
		Expect(odd.cordon(ctx, "worker-1")).To(beRefused())
		Expect(odd.Client.Delete(ctx, web)).To(beRefused("your cordon of worker-1 was refused"))
		Expect(bob.breakGlass(ctx, "worker-1", "bad DIMM")).To(Succeed())
		Eventually(guardedDeleters).WithContext(ctx).Should(HaveSuffix("in []"))
	})

	It("lets the pods of a node that has died since be deleted", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(beRefused())
		Expect(alice.Client.Delete(ctx, web)).To(beRefused("your cordon of worker-1 was refused"))
		Expect(c.SetReady(ctx, "worker-1", false)).To(Succeed())
		Eventually(func() error { return alice.Client.Delete(ctx, web, client.GracePeriodSeconds(0)) }).Should(Succeed())
	})

	It("is forgotten once somebody has cordoned the node", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(beRefused())
		Expect(bob.breakGlass(ctx, "worker-1", "bad DIMM")).To(Succeed())
		Expect(bob.uncordon(ctx, "worker-1")).To(Succeed())
		Eventually(alice.evict).WithArguments(ctx, web).Should(Succeed())
	})

	It("leaves no trace when it was a dry run", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1", metav1.DryRunAll)).To(beRefused("shut is closed"))
		Expect(alice.evict(ctx, web)).To(Succeed())

		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "worker-1", gates.Open)
		Expect(alice.cordon(ctx, "worker-1", metav1.DryRunAll)).To(Succeed())
		Expect(alice.Client.Create(ctx, upgradeJob(jobNamespace, "upgrade", "worker-1"), client.DryRunAll)).To(Succeed())
		Expect(alice.cordon(ctx, "worker-2")).To(Succeed())
		Eventually(events(ctx, "worker-2", "MaintenanceAdmitted")).ShouldNot(BeEmpty())
		Expect(events(ctx, "worker-1", "MaintenanceRefused")()).To(BeEmpty())
		Expect(events(ctx, "worker-1", "MaintenanceAdmitted")()).To(BeEmpty())
	})
})
