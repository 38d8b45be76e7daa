package drain_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("budgets", func() {
	var s *scene
	BeforeEach(func(ctx context.Context) { s = newScene(ctx) })

	It("are kept while replicas move in turn", func(ctx context.Context) {
		web := s.deployment("web", 4)
		web.Spec.Template.Annotations[cluster.ReadyAfter] = "100ms"
		s.start(ctx, "web", 4, web, cluster.MaxUnavailable(s.namespace, "web", "1"))
		s.addNode(ctx)
		Expect(must(drain.Forecast(ctx, c.Clientset, s.node, wholeLadder)).Pods).To(HaveEach(verdict(drain.Evicting, "", "budget web")))
		fewestReady := s.watchReady(ctx, "web")
		Expect(s.drain(ctx, wholeLadder).succeeds().Pods).To(HaveEach(verdict(drain.Gone, "", "was evicted")))
		Expect(fewestReady()).To(Equal(3))
	})

	It("are kept though Kubernetes forgets a workload whose only pod has gone", func(ctx context.Context) {
		budget := cluster.MaxUnavailable(s.namespace, "shared", "1")
		budget.Spec.Selector = selecting("a", "b")
		s.start(ctx, "a", 1, s.statefulSet("a", 1), budget)
		s.start(ctx, "b", 1, s.statefulSet("b", 1))
		s.awaitBudget(ctx, "shared", 2)
		s.addNode(ctx)
		s.slowPodCreation(ctx, 500*time.Millisecond)
		fewestReady := s.watchReady(ctx, "a", "b")
		s.drain(ctx, surge).succeeds()
		Expect(fewestReady()).To(Equal(1))
	})

	It("that overlap are both named before the cordon, and not bypassed", func(ctx context.Context) {
		pod := s.start(ctx, "web", 1, s.deployment("web", 1), cluster.MaxUnavailable(s.namespace, "web", "1"))[0]
		// Only now: Kubernetes recounts just one of a pod's budgets, any one, when the pod changes.
		second := cluster.MaxUnavailable(s.namespace, "web", "1")
		second.Name = "platform"
		Expect(c.Create(ctx, second)).To(Succeed())
		overlap := verdict(drain.Blocked, drain.ReasonBudgetOverlap, "budgets platform and web overlap")

		Expect(must(drain.Forecast(ctx, c.Clientset, s.node, wholeLadder)).Pods).To(ConsistOf(overlap))
		run := s.drain(ctx, wholeLadder)
		run.holds(overlap)
		s.expectAsBefore(ctx, &pod)

		merge(ctx, &pod, `{"metadata":{"annotations":{%q:"delete"}}}`, drain.OnBlockedAnnotation)
		run.succeeds()
	})

	It("that cannot be computed are named, and not bypassed", func(ctx context.Context) {
		job := cluster.Job(s.namespace, "batch")
		job.Spec.Template.Spec.NodeName, job.Spec.Template.Annotations[cluster.NeverEnds] = s.node, "true"
		s.start(ctx, "batch", 1, job)
		Expect(c.Create(ctx, cluster.MaxUnavailable(s.namespace, "batch", "1"))).To(Succeed())
		Eventually(func() (drain.Result, error) { return drain.Forecast(ctx, c.Clientset, s.node, wholeLadder) }).Should(
			HaveField("Pods", ConsistOf(verdict(drain.Blocked, drain.ReasonBudgetBroken, "scale subresource", "minAvailable"))))
	})

	It("keep unready pods until their policy lets those go", func(ctx context.Context) {
		web, budget := s.deployment("web", 2), cluster.MinAvailable(s.namespace, "web", "1")
		web.Spec.Template.Annotations[cluster.NeverReady] = "true"
		s.start(ctx, "web", 0, web, budget)
		Eventually(s.pods).WithArguments(ctx, "web").Should(And(HaveLen(2), HaveEach(HaveField("Status.Phase", BeEquivalentTo("Running")))))

		run := s.drain(ctx, wholeLadder)
		run.holds(verdict(drain.Waiting, drain.ReasonUnhealthy, "unhealthyPodEvictionPolicy: AlwaysAllow"))
		Expect(run.pods()).To(HaveEach(HaveField("State", drain.Waiting)))

		merge(ctx, budget, `{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}`)
		run.succeeds()
	})
})
