package drain_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("a surge", func() {
	var s *scene
	BeforeEach(func(ctx context.Context) { s = newScene(ctx) })

	type newBudget func(namespace, name, amount string) *policyv1.PodDisruptionBudget
	DescribeTable("moves every replica with no downtime and no write to the Deployment",
		func(ctx context.Context, replicas int, budget newBudget, amount string, paused bool) {
			web := s.deployment("web", int32(replicas))
			web.Spec.Template.Annotations[cluster.ReadyAfter] = "200ms"
			s.start(ctx, "web", replicas, web, budget(s.namespace, "web", amount))
			merge(ctx, web, `{"spec":{"paused":%t}}`, paused)
			spare, fewestReady := s.addNode(ctx), s.watchReady(ctx, "web")

			result := s.drain(ctx, surge).succeeds()

			Expect(result.Pods).To(HaveEach(verdict(drain.Gone, drain.ReasonBudgetTooTight, "evicted after a surge")))
			Expect(s.pods(ctx, "web")).To(And(HaveLen(replicas), HaveEach(HaveField("Spec.NodeName", spare))))
			Expect(fewestReady()).To(Equal(replicas))
			after := must(c.Clientset.AppsV1().Deployments(s.namespace).Get(ctx, "web", metav1.GetOptions{}))
			Expect(after.Generation).To(Equal(web.Generation))
		},
		Entry("under minAvailable: 1", 1, newBudget(cluster.MinAvailable), "1", false),
		Entry("under minAvailable: 100%", 2, newBudget(cluster.MinAvailable), "100%", false),
		Entry("under maxUnavailable: 0", 3, newBudget(cluster.MaxUnavailable), "0", false),
		Entry("of a paused Deployment", 1, newBudget(cluster.MinAvailable), "1", true),
	)

	DescribeTable("takes nothing from a budget that two apps share, though pods are slow to be created",
		func(ctx context.Context, newBudget newBudget, amount string) {
			budget := newBudget(s.namespace, "shared", amount)
			budget.Spec.Selector = &metav1.LabelSelector{}
			s.start(ctx, "web", 1, s.deployment("web", 1), budget)
			s.start(ctx, "api", 1, s.deployment("api", 1))
			s.awaitBudget(ctx, "shared", 2)
			s.addNode(ctx)
			s.slowPodCreation(ctx, 300*time.Millisecond)
			web, api, lowest := s.watchReady(ctx, "web"), s.watchReady(ctx, "api"), s.watchDemand(ctx, "shared")

			Expect(s.drain(ctx, surge).succeeds().Pods).To(HaveEach(verdict(drain.Gone, drain.ReasonBudgetTooTight, "evicted after a surge")))
			Expect([]int{web(), api()}).To(HaveEach(1))
			Expect(lowest()).To(BeEquivalentTo(2), "the budget asked for fewer pods")
		},
		Entry("under maxUnavailable: 0", newBudget(cluster.MaxUnavailable), "0"),
		Entry("under minAvailable: 100%", newBudget(cluster.MinAvailable), "100%"),
		Entry("under minAvailable: 2", newBudget(cluster.MinAvailable), "2"),
	)

	It("keeps the pod until its replacement is Ready, even if its budget goes", func(ctx context.Context) {
		budget := cluster.MinAvailable(s.namespace, "web", "1")
		pod := s.startIrreplaceable(ctx, s.deployment("web", 1), budget)[0]
		s.addNode(ctx)
		run := s.drain(ctx, surge)
		run.holds(verdict(drain.Surging, drain.ReasonBudgetTooTight, "until replacement web-"))
		Expect(c.Client.Delete(ctx, budget)).To(Succeed())
		run.holds(verdict(drain.Surging, drain.ReasonBudgetTooTight, "until replacement web-"))
		run.interrupt()
		s.expectAsBefore(ctx, &pod)
	})

	DescribeTable("is no success if the replacement lands on the cordoned node, and no other pod is evicted",
		func(ctx context.Context, lagging ...string) {
			web := s.deployment("web", 1)
			web.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			cluster.Prefer(&web.Spec.Template.Spec, s.node)
			s.startSingle(ctx, web)
			// Otherwise it would have a surge of its own, which may be over first.
			evicted := s.deployment("api", 1)
			metav1.SetMetaDataAnnotation(&evicted.Spec.Template.ObjectMeta, drain.RuleAnnotation, "evict")
			api := s.start(ctx, "api", 1, evicted)[0]
			s.addNode(ctx)
			fewestReady := s.watchReady(ctx, "web")

			run := startDrain(ctx, through(delayWatches(lagging...)), s.node, wholeLadder)
			run.holds(verdict(drain.Blocked, drain.ReasonComesBack, "in spite of the cordon", "nodegate.dev/drain=skip"))
			s.expectAsBefore(ctx, &api)
			Expect(fewestReady()).To(Equal(1))
		},
		Entry("with prompt watches"),
		Entry("while the watch of the node's pods lags", "spec.nodeName"),
		Entry("while the watch of the workload's pods lags", "labelSelector"),
		Entry("while both lag", "spec.nodeName", "labelSelector"),
		Entry("while the watch of budgets lags", "poddisruptionbudgets"),
	)

	It("that version 0.1.0 began is seen through", func(ctx context.Context) {
		pod := s.startSingle(ctx, s.deployment("web", 1))
		fewestReady := s.watchReady(ctx, "web")
		s.kubectlCordon(ctx, true)
		detachAsReleased(ctx, pod, time.Now())
		spare := s.addNode(ctx)
		s.start(ctx, "web", 2)
		s.drain(ctx, surge).succeeds()
		Expect(s.pods(ctx, "web")).To(ConsistOf(HaveField("Spec.NodeName", spare)))
		Expect(fewestReady()).To(Equal(1))
	})

	It("is not tried unless asked for", func(ctx context.Context) {
		pod := s.startSingle(ctx, s.deployment("web", 1))
		s.addNode(ctx)
		s.drain(ctx, drain.Options{}).holds(verdict(drain.Blocked, drain.ReasonBudgetTooTight, "budget web", "allow surge"))
		s.expectAsBefore(ctx, pod)
	})

	It("starts as soon as the workload is annotated", func(ctx context.Context) {
		web := s.deployment("web", 1)
		s.startSingle(ctx, web)
		s.addNode(ctx)
		run := s.drain(ctx, drain.Options{})
		Eventually(s.cordoned).WithArguments(ctx).Should(BeTrue())
		merge(ctx, web, `{"metadata":{"annotations":{%q:"surge"}}}`, drain.OnBlockedAnnotation)
		run.succeeds()
	})

	DescribeTable("is known before the cordon to be impossible",
		func(ctx context.Context, workload func(context.Context) client.Object, why string) {
			s.startSingle(ctx, workload(ctx))
			Expect(must(drain.Forecast(ctx, c.Clientset, s.node, surge)).Pods).To(
				ConsistOf(verdict(drain.Blocked, drain.ReasonBudgetTooTight, "budget web", why, "allow delete")))
		},
		Entry("for a StatefulSet", func(context.Context) client.Object { return s.statefulSet("web", 1) }, "only a Deployment"),
		Entry("with the Recreate strategy", func(context.Context) client.Object {
			web := s.deployment("web", 1)
			web.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
			return web
		}, "Recreate"),
		Entry("with a ReadWriteOnce volume", func(ctx context.Context) client.Object {
			web := s.deployment("web", 1)
			s.attachVolume(ctx, &web.Spec.Template.Spec, "data")
			return web
		}, "volume data"),
	)

	Context("whose replacement cannot be scheduled", func() {
		impatient := func(opts drain.Options) drain.Options { opts.SurgeTimeout = 300 * time.Millisecond; return opts }

		It("is undone, and tried only once", func(ctx context.Context) {
			pod := s.startSingle(ctx, s.deployment("web", 1))
			run := s.drain(ctx, impatient(surge))
			run.holds(verdict(drain.Blocked, drain.ReasonBudgetTooTight, "no node could take the replacement", "make room", "allow delete"))
			Eventually(s.pods).WithArguments(ctx, "web").Should(HaveLen(1))
			Consistently(s.pods).WithArguments(ctx, "web").Should(ConsistOf(HaveField("UID", pod.UID)))
			run.interrupt()
			s.expectAsBefore(ctx, pod)
		})

		It("gives way to a delete where anti-affinity forbids a second pod", func(ctx context.Context) {
			web := s.deployment("web", 1)
			web.Spec.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "pool", LabelSelector: web.Spec.Selector}},
			}}
			s.startSingle(ctx, web)
			spare := s.addNode(ctx)
			result := s.drain(ctx, impatient(wholeLadder)).succeeds()
			Expect(result.Pods).To(ConsistOf(verdict(drain.Gone, drain.ReasonBudgetTooTight, "deleted in spite of its budget")))
			Expect(s.start(ctx, "web", 1)).To(ConsistOf(HaveField("Spec.NodeName", spare)))
		})

		It("is tried again by the next drain, though a killed one left its failure behind", func(ctx context.Context) {
			s.startSingle(ctx, s.deployment("web", 1))
			Expect(drain.Cordon(ctx, c.Clientset, s.node, "drain")).To(Succeed())
			Eventually(func() (drain.Result, error) { return drain.Pass(ctx, c.Clientset, s.node, impatient(surge)) }).Should(
				HaveField("Pods", ConsistOf(verdict(drain.Blocked, drain.ReasonBudgetTooTight, "no node could take the replacement"))))
			Eventually(s.pods).WithArguments(ctx, "web").Should(HaveLen(1))
			s.addNode(ctx)
			Expect(s.drain(ctx, wholeLadder).succeeds().Pods).To(ConsistOf(verdict(drain.Gone, drain.ReasonBudgetTooTight, "evicted after a surge")))
		})

		It("goes on when a node is added in time", func(ctx context.Context) {
			s.startSingle(ctx, s.deployment("web", 1))
			run := s.drain(ctx, drain.Options{OnBlocked: surge.OnBlocked, SurgeTimeout: patience})
			Eventually(run.pods).Should(ConsistOf(verdict(drain.Surging, drain.ReasonBudgetTooTight, "no node can take it")))
			s.addNode(ctx)
			run.succeeds()
		})
	})

	It("never leads to deleting a pod whose replacement fails to start", func(ctx context.Context) {
		pod := s.startIrreplaceable(ctx, s.deployment("web", 1), cluster.MinAvailable(s.namespace, "web", "1"))[0]
		s.addNode(ctx)
		run := s.drain(ctx, drain.Options{OnBlocked: wholeLadder.OnBlocked, SurgeTimeout: time.Millisecond})
		run.holds(verdict(drain.Surging, drain.ReasonBudgetTooTight, "until replacement web-"))
		run.interrupt()
		s.expectAsBefore(ctx, &pod)
		Expect(s.cordoned(ctx)).To(BeFalse())
	})

	Context("that a crash left half done", func() {
		var (
			web *appsv1.Deployment
			pod *corev1.Pod
		)
		BeforeEach(func(ctx context.Context) {
			web = s.deployment("web", 1)
			pod = s.startSingle(ctx, web)
			Expect(drain.Cordon(ctx, c.Clientset, s.node, "drain")).To(Succeed())
			Expect(must(drain.Pass(ctx, c.Clientset, s.node, surge)).Pods).To(ConsistOf(HaveField("State", drain.Surging)))
			Eventually(s.pods).WithArguments(ctx, "web").Should(HaveLen(2))
		})

		It("is finished by a drain that would not have begun it", func(ctx context.Context) {
			spare := s.addNode(ctx)
			s.drain(ctx, drain.Options{Leave: func(*corev1.Pod) bool { return true }}).succeeds()
			Expect(s.pods(ctx, "web")).To(ConsistOf(HaveField("Spec.NodeName", spare)))
		})

		It("is undone by UndoSurges", func(ctx context.Context) {
			Expect(drain.UndoSurges(ctx, c.Clientset, s.node)).To(Succeed())
			s.expectAsBefore(ctx, pod)
		})

		It("is undone after its ReplicaSet has gone", func(ctx context.Context) {
			Expect(c.Client.Delete(ctx, &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: pod.OwnerReferences[0].Name}})).To(Succeed())
			Eventually(s.pods).WithArguments(ctx, "web").Should(ContainElement(And(HaveField("UID", pod.UID), HaveField("OwnerReferences", HaveLen(1)))))
			Expect(drain.UndoSurges(ctx, c.Clientset, s.node)).To(Succeed())
			Eventually(s.pods).WithArguments(ctx, "web").ShouldNot(ContainElement(HaveField("UID", pod.UID)))
		})

		It("leaves no pod when the Deployment is deleted", func(ctx context.Context) {
			Expect(c.Client.Delete(ctx, web)).To(Succeed())
			Eventually(s.pods).WithArguments(ctx, "web").Should(BeEmpty())
		})

		It("leaves no pod when the Deployment is scaled to zero", func(ctx context.Context) {
			merge(ctx, web, `{"spec":{"replicas":0}}`)
			s.drain(ctx, surge).succeeds()
			Eventually(s.pods).WithArguments(ctx, "web").Should(BeEmpty())
		})

		It("leaves no old pod after a rollout", func(ctx context.Context) {
			merge(ctx, web, `{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`)
			s.addNode(ctx)
			s.drain(ctx, surge).succeeds()
			Eventually(s.pods).WithArguments(ctx, "web").Should(ConsistOf(HaveField("Labels", HaveKey("version"))))
		})
	})
})
