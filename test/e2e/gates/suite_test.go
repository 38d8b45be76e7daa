// Package gates_test runs the gates library against a real control plane,
// Prometheus and Alertmanager.
package gates_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

var (
	c         *cluster.Cluster
	namespace string
)

func TestGates(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Gates", AroundNode(cluster.Bounded))
}

var _ = BeforeSuite(func(ctx SpecContext) {
	var err error
	c, err = cluster.Start(ctx, cluster.Options{Nodes: cluster.Nodes(1, 3, ""), Prometheus: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Stop)
})

var _ = BeforeEach(func(ctx SpecContext) {
	var err error
	namespace, err = c.NewNamespace(ctx)
	Expect(err).NotTo(HaveOccurred())
})

func parse(policy string) *gates.Policy {
	GinkgoHelper()
	parsed, err := gates.Parse([]byte(policy))
	Expect(err).NotTo(HaveOccurred())
	return parsed
}

// oneGate is a policy with a single gate of the given settings.
func oneGate(settings string) *gates.Policy {
	GinkgoHelper()
	return parse("gates: [{name: g, " + settings + "}]")
}

// collector runs until the spec ends, or until it is stopped.
type collector struct {
	*gates.Collector
	stop func()
}

func collect(policy *gates.Policy, options gates.Options) collector {
	GinkgoHelper()
	started := gates.NewCollector(c.Clientset, policy, options)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		started.Run(ctx)
	}()
	stop := func() {
		cancel()
		<-done
	}
	DeferCleanup(stop)
	Eventually(started.Synced()).Should(BeClosed())
	return collector{started, stop}
}

// gate gives the state and evidence of the first gate, with worker-1 as the target.
func (col collector) gate() string {
	policy, snapshot := col.Current()
	target, _ := col.Node("worker-1")
	return describe(gates.Survey(policy, snapshot, target, time.Now())[0])
}

// readOnce is gate for a one-shot collection, with the spec's namespace for Secrets.
func readOnce(ctx context.Context, client kubernetes.Interface, settings string) string {
	GinkgoHelper()
	policy := oneGate(settings)
	snapshot, err := gates.Collect(ctx, client, policy, gates.Options{Namespace: namespace})
	Expect(err).NotTo(HaveOccurred())
	return describe(gates.Survey(policy, snapshot, nil, time.Now())[0])
}

func describe(result gates.Result) string { return string(result.State) + ": " + result.Evidence }

func fire(ctx context.Context, name string, labels map[string]string) {
	GinkgoHelper()
	Expect(c.Prometheus.Fire(ctx, name, labels)).To(Succeed())
	DeferCleanup(func(ctx SpecContext) error { return c.Prometheus.Resolve(ctx, name) })
}

func kubectl(ctx context.Context, args ...string) {
	GinkgoHelper()
	Expect(c.Kubectl(ctx, args...).Err()).To(Succeed())
}

// addNode adds a node that has only just become Ready, for the length of the spec.
func addNode(ctx context.Context, name string, labels map[string]string) {
	GinkgoHelper()
	Expect(c.AddNodes(ctx, cluster.Node{Name: name, Labels: labels, Age: time.Nanosecond})).To(Succeed())
	DeferCleanup(func(ctx SpecContext) error { return c.RemoveNodes(ctx, name) })
}
