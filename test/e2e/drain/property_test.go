package drain_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

// mix is some apps on one node, their budgets, and how they are drained.
type mix struct {
	Apps        []mixedApp
	Budgets     []mixedBudget
	WebhookTime time.Duration
	ByPasses    bool
	// Lagging names the watches that are slow, as delayWatches does.
	Lagging []string
}

type mixedApp struct {
	Name, Kind, Placement string
	Replicas              int32
}

type mixedBudget struct {
	Name, Rule string
	Apps       []string
}

// oneOf is uniform, where rapid's own choices favour the first few.
func oneOf[T any](t *rapid.T, choices ...T) T {
	index := 0
	for range 8 {
		if index *= 2; rapid.Bool().Draw(t, "bit") {
			index++
		}
	}
	return choices[index%len(choices)]
}

// What blocks a drain is rare, because one blocked pod leaves the rest of a mix untried.
var mixes = rapid.Custom(func(t *rapid.T) mix {
	m := mix{WebhookTime: oneOf(t, 0, 300*time.Millisecond, 300*time.Millisecond), ByPasses: oneOf(t, false, true)}
	var members [3][]string // the last have no budget
	for i := range oneOf(t, 2, 3, 4) {
		app := mixedApp{
			Name: fmt.Sprint("app", i), Replicas: oneOf[int32](t, 1, 1, 1, 2, 3),
			Kind:      oneOf(t, append(slices.Repeat([]string{"Deployment"}, 8), "Recreate", "StatefulSet")...),
			Placement: oneOf(t, append(slices.Repeat([]string{"free"}, 10), "tolerates", "returns", "pinned", "together", "alone")...),
		}
		if app.Placement == "alone" {
			app.Replicas = 1
		}
		budget := oneOf(t, 0, 0, 0, 0, 1, 2)
		m.Apps, members[budget] = append(m.Apps, app), append(members[budget], app.Name)
	}
	members[2] = nil
	if oneOf(t, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9) == 0 {
		members[2] = []string{m.Apps[0].Name, m.Apps[1].Name} // likely to overlap another
	}
	for i, apps := range members {
		if len(apps) > 0 {
			rule := oneOf(t, "max 0", "max 0", "min 100%", "min all", "max 1", "max 34%", "min 50%", "min 1")
			m.Budgets = append(m.Budgets, mixedBudget{Name: fmt.Sprint("budget", i), Rule: rule, Apps: apps})
		}
	}
	for _, watch := range []string{"spec.nodeName", "labelSelector", "poddisruptionbudgets", "apps/v1"} {
		if oneOf(t, false, false, true) {
			m.Lagging = append(m.Lagging, watch)
		}
	}
	return m
})

func (a mixedApp) object(s *scene) client.Object {
	deployment := s.deployment(a.Name, a.Replicas)
	deployment.Spec.Template.Annotations[cluster.ReadyAfter] = "100ms"
	pod := &deployment.Spec.Template.Spec
	switch a.Placement {
	case "returns":
		cluster.Prefer(pod, s.node)
		fallthrough
	case "tolerates":
		pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	case "pinned":
		pod.NodeSelector[corev1.LabelHostname] = s.node
	case "together":
		pod.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onOneHost(a.Name)}}
	case "alone":
		pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "pool", LabelSelector: selecting(a.Name)}},
		}}
	}
	switch a.Kind {
	case "Recreate":
		deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	case "StatefulSet":
		set := s.statefulSet(a.Name, a.Replicas)
		set.Spec.Template = deployment.Spec.Template
		return set
	}
	return deployment
}

// start returns how many of the budget's pods must stay Ready.
func (b mixedBudget) start(ctx context.Context, s *scene, apps []mixedApp) int {
	GinkgoHelper()
	pods := 0
	for _, app := range apps {
		if slices.Contains(b.Apps, app.Name) {
			pods += int(app.Replicas)
		}
	}
	kind, amount, _ := strings.Cut(strings.Replace(b.Rule, "all", strconv.Itoa(pods), 1), " ")
	budget := map[string]*policyv1.PodDisruptionBudget{
		"min": cluster.MinAvailable(s.namespace, b.Name, amount), "max": cluster.MaxUnavailable(s.namespace, b.Name, amount),
	}[kind]
	budget.Spec.Selector = selecting(b.Apps...)
	Expect(c.Create(ctx, budget)).To(Succeed())
	s.awaitBudget(ctx, b.Name, pods)
	return int(must(c.Clientset.PolicyV1().PodDisruptionBudgets(s.namespace).Get(ctx, b.Name, metav1.GetOptions{})).Status.DesiredHealthy)
}

// drainToEnd goes on until the drain is done or names a blocked pod, and then for a moment more.
func (m mix) drainToEnd(ctx context.Context, s *scene) (result drain.Result, surged []string) {
	GinkgoHelper()
	opts := drain.Options{OnBlocked: surge.OnBlocked, SurgeTimeout: 3 * time.Second, Started: time.Now()}
	var next func() drain.Result
	if m.ByPasses {
		Expect(drain.Cordon(ctx, c.Clientset, s.node, "test")).To(Succeed())
		next = func() drain.Result { return must(drain.Pass(ctx, c.Clientset, s.node, opts)) }
		defer func() { Expect(drain.UndoSurges(ctx, c.Clientset, s.node)).To(Succeed()) }()
	} else {
		run := startDrain(ctx, through(delayWatches(m.Lagging...)), s.node, opts)
		next = func() drain.Result { return *run.latest.Load() }
		defer func() { run.cancel(); Expect(run.wait()).To(Or(Succeed(), MatchError(context.Canceled))) }()
	}
	Eventually(func() bool {
		result = next()
		for _, pod := range result.Pods {
			if strings.Contains(pod.Message, "evicted after a surge") {
				surged = append(surged, strings.Split(pod.Name, "-")[0])
			}
		}
		return result.Done || len(result.In(drain.Blocked)) > 0
	}).MustPassRepeatedly(8).Should(BeTrue(), func() string { return "neither done nor blocked: " + result.Summary() })
	return result, surged
}

// seeds are NODEGATE_DRAINS in number, from NODEGATE_DRAIN_SEED on.
func seeds() (entries []TableEntry) {
	first, count := must(strconv.Atoi(cmp.Or(os.Getenv("NODEGATE_DRAIN_SEED"), "1"))), must(strconv.Atoi(cmp.Or(os.Getenv("NODEGATE_DRAINS"), "12")))
	for seed := first; seed < first+count; seed++ {
		entries = append(entries, Entry(fmt.Sprint("seed ", seed), seed))
	}
	return entries
}

var _ = Describe("a random mix of workloads", func() {
	DescribeTable("is drained within every budget, or the drain says what blocks it", func(ctx context.Context, seed int) {
		m, s := mixes.Example(seed), newScene(ctx)
		for _, app := range m.Apps {
			Expect(c.Create(ctx, app.object(s))).To(Succeed())
		}
		appReady, budgetReady, floors := map[string]func() int{}, map[string]func() int{}, map[string]int{}
		for _, app := range m.Apps {
			s.start(ctx, app.Name, int(app.Replicas))
			appReady[app.Name] = s.watchReady(ctx, app.Name)
		}
		for _, budget := range m.Budgets {
			floors[budget.Name], budgetReady[budget.Name] = budget.start(ctx, s, m.Apps), s.watchReady(ctx, budget.Apps...)
		}
		s.addNode(ctx)
		s.slowPodCreation(ctx, m.WebhookTime)
		forecast, before := must(drain.Forecast(ctx, c.Clientset, s.node, surge)), s.activeUIDs(ctx)
		AddReportEntry("mix", fmt.Sprintf("%+v", m), ReportEntryVisibilityFailureOrVerbose)

		result, surged := m.drainToEnd(ctx, s)

		AddReportEntry("end", fmt.Sprintf("surged: %t; %s", len(surged) > 0, result.Summary()), ReportEntryVisibilityFailureOrVerbose)
		for name, fewest := range budgetReady {
			Expect(fewest()).To(BeNumerically(">=", floors[name]), "%s was broken", name)
		}
		for _, name := range surged {
			Expect(appReady[name]()).To(BeNumerically(">", 0), "%s was surged, yet had no Ready pod", name)
		}
		for _, pod := range result.In(drain.Blocked) {
			Expect(pod.Remedy).NotTo(BeEmpty(), pod.String())
		}
		if len(forecast.In(drain.Blocked)) > 0 {
			Expect(s.activeUIDs(ctx)).To(Equal(before), "pods were evicted in vain")
		}
		m.expectEnd(ctx, s, result, floors)
	}, seeds())
})

// expectEnd allows a finished drain only pods that came back, and that their budgets can do without.
func (m mix) expectEnd(ctx context.Context, s *scene, result drain.Result, floors map[string]int) {
	GinkgoHelper()
	staying, elsewhere := map[string]int{}, map[string]int{}
	for _, app := range m.Apps {
		for _, pod := range s.pods(ctx, app.Name) {
			if pod.DeletionTimestamp != nil {
				continue
			}
			Expect(pod.Labels).NotTo(HaveKey(drain.SurgeLabel))
			switch {
			case pod.Spec.NodeName != s.node && cluster.IsReady(&pod):
				elsewhere[app.Name]++
			case pod.Spec.NodeName == s.node && result.Done:
				staying[app.Name]++
				Expect(app.Placement).To(BeElementOf("tolerates", "returns"), "%s is on the drained node", pod.Name)
			}
		}
	}
	for _, budget := range m.Budgets {
		stay, serve := 0, 0
		for _, app := range budget.Apps {
			stay, serve = stay+staying[app], serve+elsewhere[app]
		}
		Expect(stay == 0 || serve >= floors[budget.Name]).To(BeTrue(), "%s would be broken if the node went down", budget.Name)
	}
}
