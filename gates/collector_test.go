package gates

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nodegate/nodegate/internal/sleep"
)

func patient(t *testing.T) *WithT {
	t.Helper()
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	return g
}

func startCollector(t *testing.T, client *fake.Clientset, policy *Policy, options Options) *Collector {
	t.Helper()
	collector := NewCollector(client, policy, options)
	var running sync.WaitGroup
	running.Go(func() { collector.Run(t.Context()) })
	t.Cleanup(running.Wait)
	patient(t).Eventually(collector.Synced()).Should(BeClosed())
	return collector
}

// firstGate gives the state and evidence of the collector's first gate for node a.
func firstGate(c *Collector) func() string {
	return func() string {
		policy, snapshot := c.Current()
		result := Survey(policy, snapshot, &Node{Name: "a"}, c.env.Clock.Now())[0]
		return string(result.State) + ": " + result.Evidence
	}
}

func TestDataAgesOnlyWhileItsWatchIsDown(t *testing.T) {
	g, client, clock := patient(t), fake.NewClientset(node("a")), clocktesting.NewFakePassiveClock(noon)
	var down atomic.Bool
	watches := make(chan *watch.RaceFreeFakeWatcher, 100)
	client.PrependReactor("list", "nodes", func(k8stesting.Action) (bool, runtime.Object, error) {
		return down.Load(), nil, errors.New("no route")
	})
	client.PrependWatchReactor("nodes", func(k8stesting.Action) (bool, watch.Interface, error) {
		if down.Load() {
			return true, nil, errors.New("no route")
		}
		w := watch.NewRaceFreeFake()
		watches <- w
		return true, w, nil
	})
	collector := startCollector(t, client, oneGate(t, "nodesReady: {}"), Options{Clock: clock})
	first := <-watches

	clock.SetTime(noon.Add(time.Hour))
	g.Eventually(firstGate(collector)).Should(HavePrefix("open"))

	down.Store(true)
	first.Stop()
	g.Eventually(func() string {
		clock.SetTime(clock.Now().Add(time.Hour))
		return firstGate(collector)()
	}).Should(And(HavePrefix("unknown: stale data"), HaveSuffix("cannot read nodes: no route")))

	down.Store(false)
	g.Eventually(firstGate(collector)).Should(HavePrefix("open"))
}

func TestAHeartbeatIsNoChange(t *testing.T) {
	g, changed := NewWithT(t), sleep.NewSignal()
	cache := newSources(&environment{Options: Options{Clock: clocktesting.NewFakePassiveClock(noon)}, client: fake.NewClientset(), changed: changed}).nodes
	g.Expect(cache.Replace([]any{node("a")}, "1")).To(Succeed())
	g.Expect(changed).To(Receive())
	var versions []string
	cache.Subscribe(func(_, current *corev1.Node) { versions = append(versions, current.ResourceVersion) })

	g.Expect(cache.Update(node("a", func(n *corev1.Node) {
		n.ResourceVersion, n.Annotations = "2", map[string]string{"any": "thing"}
		n.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(noon)
		n.Status.Images = []corev1.ContainerImage{{Names: []string{"image"}}}
	}))).To(Succeed())
	g.Expect(changed).NotTo(Receive())
	g.Expect(versions).To(Equal([]string{"", "2"}))
	g.Expect(cache.Get("a").ResourceVersion).To(Equal("2"))

	g.Expect(cache.Update(node("a", cordoned))).To(Succeed())
	g.Expect(changed).To(Receive())
}

func TestANewPolicyKeepsWhatIsUnchangedAndStopsWhatIsGone(t *testing.T) {
	g := patient(t)
	var keptCalls atomic.Int32
	asking, stopped := make(chan struct{}), make(chan struct{})
	checks := map[string]Check{
		"kept": func(context.Context, map[string]string) (Answer, error) {
			keptCalls.Add(1)
			return Answer{Open: true, Evidence: "fine"}, nil
		},
		"slow": func(ctx context.Context, _ map[string]string) (Answer, error) {
			close(asking)
			<-ctx.Done()
			close(stopped)
			return Answer{}, ctx.Err()
		},
	}
	const kept, slow = "{name: kept, custom: {check: kept, interval: 10m}}", "{name: slow, custom: {check: slow, timeout: 10m}}"
	collector := startCollector(t, fake.NewClientset(node("a")), mustParse(t, "gates: ["+kept+"]"), Options{Checks: checks})

	collector.SetPolicy(mustParse(t, "gates: ["+slow+","+kept+"]"))
	g.Expect(collector.Changes()).To(Receive())
	g.Expect(firstGate(collector)()).To(Equal("unknown: no data yet"))
	g.Eventually(asking).Should(BeClosed())

	collector.SetPolicy(mustParse(t, "gates: [{name: n, nodesReady: {}}, "+kept+"]"))
	g.Expect(firstGate(collector)()).To(Equal("open: 1 of 1 node healthy"))
	g.Eventually(stopped).Should(BeClosed())
	g.Expect(keptCalls.Load()).To(BeEquivalentTo(1))
}

func TestCustomGates(t *testing.T) {
	answer := func(a Answer, err error) Check {
		return func(context.Context, map[string]string) (Answer, error) { return a, err }
	}
	for want, check := range map[string]Check{
		`unknown: this program has no check named "c"`: nil,
		"unknown: no luck":                     answer(Answer{Open: true}, errors.New("no luck")),
		"closed: check c says so":              answer(Answer{}, nil),
		"closed: busy":                         answer(Answer{Evidence: "busy", Nodes: []string{"b", "a"}}, nil),
		"open: check c holds only other nodes": answer(Answer{Evidence: "busy", Nodes: []string{"b"}}, nil),
	} {
		collector := startCollector(t, fake.NewClientset(), oneGate(t, "custom: {check: c}"), Options{Checks: map[string]Check{"c": check}})
		NewWithT(t).Expect(firstGate(collector)()).To(Equal(want))
	}
}

func TestSoakIsUnknownUntilItsHistoryCanBeRead(t *testing.T) {
	g, client := patient(t), fake.NewClientset(node("a"))
	var readable atomic.Bool
	client.PrependReactor("get", "configmaps", func(k8stesting.Action) (bool, runtime.Object, error) {
		return !readable.Load(), nil, errors.New("forbidden")
	})
	collector := startCollector(t, client, oneGate(t, "soak: {duration: 1m}"), Options{History: ConfigMapHistory(client, "ns", "h")})
	g.Expect(firstGate(collector)()).To(Equal("unknown: cannot read the history: reading ConfigMap h: forbidden"))
	readable.Store(true)
	g.Eventually(firstGate(collector)).Should(Equal("open: no node has changed"))
}

func TestObservedGoesByWhatTheSnapshotWasMadeFrom(t *testing.T) {
	g := NewWithT(t)
	collector := startCollector(t, fake.NewClientset(node("a")), oneGate(t, "budget: {}"), Options{})
	g.Expect(collector.Observed(node("a", label("any", "thing")))).To(BeTrue())
	for _, other := range nodes(node("b"), node("a", cordoned), node("a", notReady), node("a", bootID("second"))) {
		g.Expect(collector.Observed(other)).To(BeFalse())
	}
}

func TestCollectingOnceKeepsTheHistoryForTheNextTime(t *testing.T) {
	g, client, policy := NewWithT(t), fake.NewClientset(node("a")), oneGate(t, "soak: {duration: 1h}")
	options := Options{History: ConfigMapHistory(client, "ns", "h"), Clock: clocktesting.NewFakePassiveClock(noon)}
	g.Expect(Collect(t.Context(), client, policy, options)).Error().NotTo(HaveOccurred())
	g.Expect(client.CoreV1().Nodes().Update(t.Context(), rebootedA[0], metav1.UpdateOptions{})).Error().NotTo(HaveOccurred())

	snapshot, err := Collect(t.Context(), client, policy, options)
	g.Expect(err).NotTo(HaveOccurred())
	expectResult(t, Survey(policy, snapshot, nil, noon)[0], Closed, "a rebooted at 2026-06-10T12:00:00Z, less than 1h ago")
}

func TestTheBlockerFitsKured(t *testing.T) {
	g, policy := NewWithT(t), mustParse(t, "{action: warn, gates: {name: b, budget: {}}}")
	client := fake.NewClientset(node("a", cordoned), node("b"))
	var blocker interface{ IsBlocked() bool } = NewCollector(client, policy, Options{}).Blocker("a")
	g.Expect(blocker.IsBlocked()).To(BeTrue(), "before any data")

	collector := startCollector(t, client, policy, Options{})
	g.Expect(collector.Blocker("a").IsBlocked()).To(BeFalse())
	g.Expect(collector.Blocker("b").IsBlocked()).To(BeTrue())
	g.Expect(collector.Blocker("misspelt").IsBlocked()).To(BeTrue())
}
