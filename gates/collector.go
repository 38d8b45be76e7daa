package gates

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
)

// Options are a Collector's surroundings. The zero value is usable.
type Options struct {
	// Namespace holds the Secrets that the policy names.
	Namespace string
	// History keeps soak history across restarts. Without it, a reboot that left
	// Ready untouched is seen only if it happens while the collector runs.
	History HistoryStore
	// Checks are the program's own kinds of gate, by the name that Custom gives.
	Checks map[string]Check
	// DrainTaints are the keys of further taints that count as a cordon; see [Cordoned].
	DrainTaints []string
	// InCluster reaches a Service by its DNS name, not through the API server.
	InCluster bool
	// Clock dates the data. The default is the system's.
	Clock clock.PassiveClock
}

// environment is what a gate's source may use.
type environment struct {
	Options
	client kubernetes.Interface
}

// Collector keeps a Snapshot up to date. It lists and watches Nodes, and those
// Pods and DaemonSets that the policy selects; it gets the Secrets that the
// policy names. Its methods are safe for concurrent use.
type Collector struct {
	env     *environment
	current atomic.Pointer[publication]
	dirty   signal
	changes signal
	synced  chan struct{}

	mu       sync.Mutex
	policy   *Policy
	sources  *sources
	recorder *recorder
}

type publication struct {
	policy   *Policy
	snapshot *Snapshot
	// nodes are those that the snapshot was digested from.
	nodes []*corev1.Node
}

// signal wakes one receiver, and coalesces.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// NewCollector returns a collector that does nothing until Run is called.
func NewCollector(client kubernetes.Interface, policy *Policy, options Options) *Collector {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	c := &Collector{
		env:   &environment{Options: options, client: client},
		dirty: make(signal, 1), changes: make(signal, 1), synced: make(chan struct{}),
	}
	c.sources = newSources(c.env, c.dirty)
	c.recorder = newRecorder(options.History, c.dirty)
	c.SetPolicy(policy)
	return c
}

// SetPolicy replaces the policy. Gates that did not change keep their data; one
// that needs a new source is unknown until that has answered.
func (c *Collector) SetPolicy(policy *Policy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy = policy
	c.sources.follow(policy)
	c.publish()
	c.dirty.send()
}

// Snapshot returns the latest snapshot, at no cost. It has no slots or overrides.
func (c *Collector) Snapshot() *Snapshot { return c.current.Load().snapshot }

// Current returns the policy together with the snapshot that was made for it.
func (c *Collector) Current() (*Policy, *Snapshot) {
	current := c.current.Load()
	return current.policy, current.snapshot
}

// Changes receives after the policy, a gate's data or a node has changed. It
// coalesces, is meant for one receiver, and is silent when only time has passed.
func (c *Collector) Changes() <-chan struct{} { return c.changes }

// Synced is closed once every source has answered or failed for the first time.
func (c *Collector) Synced() <-chan struct{} { return c.synced }

// Node looks up a node's facts. If there is no such node, hold: a [Request]
// without one is about the cluster, and passes over the rules that select nodes.
func (c *Collector) Node(name string) (node *Node, found bool) {
	node = NodeOf(c.sources.nodes.get(name))
	return node, node != nil
}

// Observed tells whether the latest snapshot was made from the node as given:
// with the same readiness, cordon, boot ID, kubelet version and [ReplacesAnnotation]. Waiting for it
// before a slot is dropped keeps the next node from slipping in ahead of a soak.
func (c *Collector) Observed(node *corev1.Node) bool {
	seen := findNode(c.current.Load().nodes, node.Name)
	return seen != nil && isReady(seen) == isReady(node) && seen.Spec.Unschedulable == node.Spec.Unschedulable &&
		isReplacing(seen) == isReplacing(node) && seen.Status.NodeInfo.BootID == node.Status.NodeInfo.BootID &&
		seen.Status.NodeInfo.KubeletVersion == node.Status.NodeInfo.KubeletVersion
}

// renewEvery is how often a quiet snapshot's data is dated anew.
const renewEvery = 2 * time.Second

// Run collects until the context ends. Call it once. A source that fails makes
// its gates unknown and is tried again.
func (c *Collector) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.recorder.run(ctx, c.env.Clock) })
	renew := time.NewTicker(renewEvery)
	defer renew.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		c.mu.Lock()
		c.sources.start(ctx, &running)
		c.publish()
		c.mu.Unlock()
		// However busy the cluster, digesting it takes a fifth of a core at most.
		pause(ctx, min(4*time.Since(began), renewEvery/4))
		select {
		case <-ctx.Done():
		case <-c.dirty:
		case <-renew.C:
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (c *Collector) publish() {
	now := c.env.Clock.Now()
	// Asked first: what has answered by now is in the readings below.
	answered := c.sources.answered() && c.recorder.answered()
	readings, nodes := c.sources.read(c.policy, c.recorder, now)
	next := &publication{policy: c.policy, snapshot: &Snapshot{TakenAt: now, Readings: readings, DrainTaints: c.env.DrainTaints}, nodes: nodes}
	if previous := c.current.Swap(next); previous == nil || !next.saysTheSameAs(previous) {
		c.changes.send()
	}
	select {
	case <-c.synced:
	default:
		if answered {
			close(c.synced)
		}
	}
}

func (p *publication) saysTheSameAs(other *publication) bool {
	if p.policy != other.policy || !slices.Equal(p.nodes, other.nodes) {
		return false
	}
	for name, a := range p.snapshot.Readings {
		b := other.snapshot.Readings[name]
		b.At = a.At
		if !reflect.DeepEqual(a, b) {
			return false
		}
	}
	return true
}

// Collect reads every source once. A source that fails makes its gates unknown;
// it is an error only if the context ends first or the history cannot be stored.
func Collect(ctx context.Context, client kubernetes.Interface, policy *Policy, options Options) (*Snapshot, error) {
	collector := NewCollector(client, policy, options)
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { collector.Run(ctx) })
	select {
	case <-collector.Synced():
	case <-ctx.Done():
		return nil, fmt.Errorf("reading the gates' sources: %w", context.Cause(ctx))
	}
	if err := collector.recorder.save(ctx, collector.env.Clock.Now()); err != nil {
		return nil, fmt.Errorf("storing the soak history: %w", err)
	}
	return collector.Snapshot(), nil
}
