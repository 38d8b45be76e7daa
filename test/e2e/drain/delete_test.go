package drain_test

import (
	"context"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

// limitPods lets the namespace hold only so many pods.
func (s *scene) limitPods(ctx context.Context, pods int64) {
	GinkgoHelper()
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": *resource.NewQuantity(pods, resource.DecimalSI)}},
	}
	Expect(c.Create(ctx, quota)).To(Succeed())
	Eventually(func() (*corev1.ResourceQuota, error) {
		return c.Clientset.CoreV1().ResourceQuotas(s.namespace).Get(ctx, "pods", metav1.GetOptions{})
	}).Should(HaveField("Status.Used", Not(BeEmpty())))
}

var _ = Describe("a delete past a budget", func() {
	var s *scene
	BeforeEach(func(ctx context.Context) { s = newScene(ctx) })

	It("gives the pod its full grace period, and leaves an Event", func(ctx context.Context) {
		db := s.statefulSet("db", 1)
		db.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(120))
		db.Spec.Template.Annotations[cluster.TerminateAfter] = "1h"
		s.startSingle(ctx, db)

		s.drain(ctx, wholeLadder).holds(HaveField("State", drain.Terminating))

		Expect(s.pods(ctx, "db")).To(ConsistOf(HaveField("DeletionGracePeriodSeconds", HaveValue(BeEquivalentTo(120)))))
		Expect(must(c.Clientset.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=DeletedPastBudget"})).Items).To(
			ConsistOf(And(HaveField("InvolvedObject.Name", "db-0"), HaveField("Message", ContainSubstring("budget db")))))
	})

	It("takes a workload's pods one at a time", func(ctx context.Context) {
		db := s.statefulSet("db", 3)
		db.Annotations = map[string]string{drain.OnBlockedAnnotation: "delete"}
		db.Spec.Template.Annotations[cluster.ReadyAfter] = "200ms"
		s.start(ctx, "db", 3, db, cluster.MaxUnavailable(s.namespace, "db", "0"))
		s.addNode(ctx)
		fewestReady := s.watchReady(ctx, "db")
		s.drain(ctx, deleteOnly).succeeds()
		Expect(fewestReady()).To(Equal(2))
	})

	It("is never done to a workload with a replica down", func(ctx context.Context) {
		pods := s.start(ctx, "db", 3, s.statefulSet("db", 3), cluster.MinAvailable(s.namespace, "db", "2"))
		merge(ctx, &pods[0], `{"metadata":{"annotations":{%q:"true",%q:"skip"}}}`, cluster.NeverReady, drain.RuleAnnotation)
		s.start(ctx, "db", 2)
		s.drain(ctx, wholeLadder).holds(verdict(drain.Waiting, drain.ReasonBudgetInUse, "StatefulSet db has 2 of 3 replicas Ready"))
		Expect(s.pods(ctx, "db")).To(HaveEach(HaveField("Spec.NodeName", s.node)))
	})

	It("is never done to a workload that a quota keeps short", func(ctx context.Context) {
		s.limitPods(ctx, 1)
		pod := s.startSingle(ctx, s.deployment("web", 2))
		s.drain(ctx, wholeLadder).holds(verdict(drain.Waiting, drain.ReasonBudgetInUse, "1 of 2 replicas Ready"))
		s.expectAsBefore(ctx, pod)
	})

	It("does not follow a surge that a quota holds up", func(ctx context.Context) {
		s.limitPods(ctx, 1)
		pod := s.startSingle(ctx, s.deployment("web", 1))
		run := s.drain(ctx, wholeLadder)
		run.holds(verdict(drain.Surging, drain.ReasonBudgetTooTight, "0 of 1 replicas Ready"))
		run.interrupt()
		s.expectAsBefore(ctx, pod)
	})

	It("removes one pod, wherever a second drain cuts into the first", func(ctx context.Context) {
		other := s.addNode(ctx)
		db := s.statefulSet("db", 2)
		db.Annotations = map[string]string{drain.OnBlockedAnnotation: "delete"}
		db.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: db.Spec.Selector,
		}}
		s.start(ctx, "db", 2, db, cluster.MaxUnavailable(s.namespace, "db", "0"))

		for cut, reached := 1, true; reached; cut++ {
			for _, node := range []string{s.node, other} {
				Expect(drain.Cordon(ctx, c.Clientset, node, "test")).To(Succeed())
			}
			var first, second drain.Result
			requests := 0
			first = must(drain.Pass(ctx, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
				if requests++; requests == cut {
					second = must(drain.Pass(ctx, c.Clientset, other, deleteOnly))
				}
				return send(request)
			}), s.node, deleteOnly))
			reached = requests >= cut
			Expect(append(first.In(drain.Terminating), second.In(drain.Terminating)...)).To(HaveLen(1), "cut before request %d", cut)

			for _, node := range []string{s.node, other} {
				Expect(drain.Uncordon(ctx, c.Clientset, node, "test")).To(Succeed())
			}
			s.start(ctx, "db", 2)
		}
	})
})
