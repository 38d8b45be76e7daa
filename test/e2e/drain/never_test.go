package drain_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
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

// sample is a random workload under a budget that allows nothing.
type sample struct {
	Kind, Trouble, Budget string
	Replicas              int32
}

// story is some workloads on two nodes, and the requests at which the drains of those nodes crash.
type story struct {
	Workloads []sample
	Crashes   [2][]int32
}

var stories = rapid.Custom(func(t *rapid.T) (s story) {
	// Every story has every kind of trouble, so that a few stories go far.
	for _, trouble := range []string{"none", "none", "replica down", "quota", "operator's workload", "operator's budget", "irreplaceable"} {
		kinds := []string{"Deployment", "Recreate", "StatefulSet"}
		if trouble == "irreplaceable" {
			kinds = kinds[:1]
		} else if strings.HasPrefix(trouble, "operator") {
			kinds = kinds[2:] // A stateless one is blocked, which would hold every other pod.
		}
		s.Workloads = append(s.Workloads, sample{
			Trouble:  trouble,
			Kind:     rapid.SampledFrom(kinds).Draw(t, "kind"),
			Budget:   rapid.SampledFrom([]string{"count", "100%", "0"}).Draw(t, "budget"),
			Replicas: rapid.Int32Range(2, 3).Draw(t, "replicas"),
		})
	}
	for i := range s.Crashes {
		s.Crashes[i] = rapid.SliceOfN(rapid.Int32Range(2, 40), 3, 6).Draw(t, "crashes")
	}
	return s
})

// start returns how many of the workload's pods must stay Ready throughout.
func (w sample) start(ctx context.Context, s *scene) int {
	ready := int(w.Replicas)
	if w.Trouble == "quota" || w.Trouble == "replica down" {
		ready--
	}
	budget := map[string]*policyv1.PodDisruptionBudget{
		"count": cluster.MinAvailable(s.namespace, "app", fmt.Sprint(ready)),
		"100%":  cluster.MinAvailable(s.namespace, "app", "100%"),
		"0":     cluster.MaxUnavailable(s.namespace, "app", "0"),
	}[w.Budget]
	deployment := s.deployment("app", w.Replicas)
	var workload client.Object = deployment
	switch w.Kind {
	case "Recreate":
		deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	case "StatefulSet":
		workload = s.statefulSet("app", w.Replicas)
		if !strings.HasPrefix(w.Trouble, "operator") {
			workload.SetAnnotations(map[string]string{drain.OnBlockedAnnotation: "delete"})
		}
	}

	switch w.Trouble {
	case "irreplaceable":
		return len(s.startIrreplaceable(ctx, deployment, budget))
	case "replica down":
		pod := s.start(ctx, "app", ready+1, workload, budget)[0]
		merge(ctx, &pod, `{"metadata":{"annotations":{%q:"true",%q:"skip"}}}`, cluster.NeverReady, drain.RuleAnnotation)
		return len(s.start(ctx, "app", ready))
	case "quota":
		s.limitPods(ctx, int64(ready))
	case "operator's workload":
		ownedBy("Cluster", workload)
	case "operator's budget":
		ownedBy("Cluster", budget)
	}
	s.start(ctx, "app", ready, workload, budget)
	if w.Trouble == "none" && w.Kind != "Deployment" {
		return ready - 1
	}
	return ready
}

const allowedWrite = `^/api/v1/(nodes/[^/]+|namespaces/[^/]+/(events|pods/[^/]+(/eviction)?))$`

// expectHarmless checks a request for what no drain may send.
func expectHarmless(request *http.Request) {
	if request.Method == http.MethodGet {
		return
	}
	Expect(request.URL.Path).To(MatchRegexp(allowedWrite))
	var body struct {
		metav1.DeleteOptions
		Nested   *metav1.DeleteOptions      `json:"deleteOptions"`
		Metadata map[string]json.RawMessage `json:"metadata"`
	}
	Expect(json.NewDecoder(must(request.GetBody())).Decode(&body)).To(Succeed())
	Expect(body.Metadata).NotTo(HaveKey("finalizers"))
	if request.Method == http.MethodDelete {
		body.Nested = &body.DeleteOptions
	}
	if request.Method == http.MethodDelete || isEviction(request) {
		Expect(body.Nested).To(And(HaveField("Preconditions.UID", Not(BeNil())), HaveField("GracePeriodSeconds", BeNil())))
	}
}

// passUntilCrash dies at its nth write, which lands although nothing is heard of it.
func passUntilCrash(ctx context.Context, node string, writes int32) {
	var sent atomic.Int32
	life, die := context.WithCancel(ctx)
	defer die()
	dying := through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
		expectHarmless(request)
		if life.Err() != nil {
			return nil, life.Err()
		}
		response, err := send(request)
		if request.Method != http.MethodGet && sent.Add(1) >= writes && err == nil {
			die()
			return nil, errors.Join(life.Err(), response.Body.Close())
		}
		return response, err
	})
	// A drain that only waits writes nothing, so it would never reach its crash.
	for idle := 0; life.Err() == nil && idle < 5; {
		before := sent.Load()
		if result, err := drain.Pass(life, dying, node, wholeLadder); err == nil && result.Done {
			return
		}
		if sent.Load() == before {
			idle++
		}
	}
}

var _ = DescribeTable("two drains at once, which crash at random and may surge and delete, never harm a workload", func(ctx context.Context, seed int) {
	story := stories.Example(seed)
	AddReportEntry("story", fmt.Sprintf("%+v", story), ReportEntryVisibilityFailureOrVerbose)
	pool := newScene(ctx)
	nodes := []string{pool.node, pool.addNode(ctx)}
	scenes, floors := make([]*scene, len(story.Workloads)), make([]int, len(story.Workloads))
	inParallel(len(scenes), func(i int) {
		scenes[i] = &scene{namespace: must(c.NewNamespace(ctx)), pool: pool.pool}
		floors[i] = story.Workloads[i].start(ctx, scenes[i])
	})
	var fewestReady []func() int
	for _, s := range scenes {
		fewestReady = append(fewestReady, s.watchReady(ctx, "app"))
	}
	spare := pool.addNode(ctx)

	for _, node := range nodes {
		Expect(drain.Cordon(ctx, c.Clientset, node, "drain")).To(Succeed())
	}
	inParallel(len(nodes), func(i int) {
		for _, writes := range story.Crashes[i] {
			passUntilCrash(ctx, nodes[i], writes)
		}
	})
	watched := through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
		expectHarmless(request)
		return send(request)
	})
	runs := []*running{startDrain(ctx, watched, nodes[0], wholeLadder), startDrain(ctx, watched, nodes[1], wholeLadder)}
	for i, w := range story.Workloads {
		if w.Trouble == "none" {
			Eventually(scenes[i].pods).WithArguments(ctx, "app").Should(HaveEach(HaveField("Spec.NodeName", spare)), "%+v must move", w)
		}
	}
	for _, run := range runs {
		Eventually(run.latest.Load).Should(HaveField("Node", Not(BeEmpty())), "only a drain that has begun undoes anything")
		run.cancel()
		Expect(run.wait()).To(Or(Succeed(), MatchError(context.Canceled)))
	}

	for i, w := range story.Workloads {
		Eventually(scenes[i].pods).WithArguments(ctx, "app").Should(HaveEach(Satisfy(func(pod corev1.Pod) bool {
			return metav1.GetControllerOf(&pod) != nil
		})), "%+v has a stray pod", w)
		Consistently(fewestReady[i], 50*time.Millisecond).Should(BeNumerically(">=", floors[i]), "%+v", w)
	}
}, EntryDescription("seed %d"), Entry(nil, 1), Entry(nil, 2), Entry(nil, 3), Entry(nil, 4))

func inParallel(n int, work func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			defer GinkgoRecover()
			work(i)
		})
	}
	group.Wait()
}
