package gates

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/nodegate/nodegate/gates/internal/history"
	"github.com/nodegate/nodegate/gates/internal/watchcache"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/internal/words"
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

// HistoryStore keeps soak history where a restart, and other replicas, find it. The history's form is private.
type HistoryStore interface {
	// Update reads what is stored, which is empty at first, and passes it to change.
	// Unless that returns nil, it stores the result, provided that nobody has
	// written in between; otherwise it starts again or returns an error.
	Update(ctx context.Context, change func(stored []byte) []byte) error
}

// ConfigMapHistory returns a store that keeps the history, compressed, in one
// ConfigMap. It needs get, create and update, and leaves other keys alone.
func ConfigMapHistory(client kubernetes.Interface, namespace, name string) HistoryStore {
	return configmap.Key{Ref: configmap.Ref{Client: client, Namespace: namespace, Name: name}, Key: configmap.HistoryKey}
}

// environment is what a gate's source may use.
type environment struct {
	Options
	client kubernetes.Interface
	// changed is sent when a source has news.
	changed sleep.Signal
}

func (env *environment) watchOptions() watchcache.Options {
	return watchcache.Options{Client: env.client, Clock: env.Clock, MaxAge: MaxAge, Changed: env.changed}
}

// Collector keeps a Snapshot up to date. It lists and watches Nodes, and those
// Pods, DaemonSets and other objects that the policy selects; it gets the Secrets that the
// policy names. Its methods are safe for concurrent use.
type Collector struct {
	env     *environment
	current atomic.Pointer[publication]
	changes sleep.Signal
	synced  chan struct{}

	mu       sync.Mutex
	policy   *Policy
	sources  *sources
	recorder *history.Recorder
}

type publication struct {
	policy   *Policy
	snapshot *Snapshot
	// nodes are those that the snapshot was made from.
	nodes        []*corev1.Node
	nodesVersion uint64
}

// NewCollector returns a collector that does nothing until Run is called.
func NewCollector(client kubernetes.Interface, policy *Policy, options Options) *Collector {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	env := &environment{Options: options, client: client, changed: sleep.NewSignal()}
	c := &Collector{
		env: env, changes: sleep.NewSignal(), synced: make(chan struct{}),
		sources: newSources(env), recorder: history.NewRecorder(options.History, env.changed),
	}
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
	c.env.changed.Send()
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
	node = NodeOf(c.sources.nodes.Get(name))
	return node, node != nil
}

// Nodes returns the nodes in order of name. They must not be changed. Each lacks its images,
// resources, other programs' annotations, and their conditions that are neither Ready nor True.
func (c *Collector) Nodes() []*corev1.Node {
	nodes, _ := c.sources.nodes.List(c.env.Clock.Now())
	return nodes
}

// HasReadNodes tells a cluster with no nodes from one whose nodes could never be listed.
func (c *Collector) HasReadNodes() bool { return c.current.Load().nodesVersion > 0 }

// OnNode calls handler with each of those nodes, and with each version from then on, before any
// snapshot is made from it. Nil stands for a node that does not exist. The handler must be quick.
func (c *Collector) OnNode(handler func(old, current *corev1.Node)) {
	c.sources.nodes.Subscribe(handler)
}

// Observed tells whether the latest snapshot was made from the node as given:
// with the same readiness, cordon, boot ID, kubelet version and [ReplacesAnnotation]. Waiting for it
// before a slot is dropped keeps the next node from slipping in ahead of a soak.
func (c *Collector) Observed(node *corev1.Node) bool {
	seen := kube.NodeNamed(c.current.Load().nodes, node.Name)
	return seen != nil && seen.Spec.Unschedulable == node.Spec.Unschedulable && history.Same(seen, node)
}

// renewEvery is how often a quiet snapshot's data is dated anew.
const renewEvery = 2 * time.Second

// Run collects until the context ends. Call it once. A source that fails makes
// its gates unknown and is tried again.
func (c *Collector) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.recorder.Run(ctx, c.env.Clock) })
	renew := time.NewTicker(renewEvery)
	defer renew.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		c.mu.Lock()
		c.sources.start(ctx, &running)
		c.publish()
		c.mu.Unlock()
		// However busy the cluster, summarizing it takes a fifth of a core at most.
		_ = sleep.For(ctx, min(max(4*time.Since(began), kube.BatchPause(len(c.current.Load().nodes))), renewEvery/4))
		select {
		case <-ctx.Done():
		case <-c.env.changed:
		case <-renew.C:
		}
	}
}

func (c *Collector) publish() {
	now := c.env.Clock.Now()
	// Asked first: what has answered by now is in the snapshot below.
	answered := c.sources.answered() && c.recorder.Answered()
	next := c.sources.read(c.policy, c.recorder, now)
	if previous := c.current.Swap(next); previous == nil || !next.saysTheSameAs(previous) {
		c.changes.Send()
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
	return p.policy == other.policy && p.nodesVersion == other.nodesVersion && p.snapshot.SameFacts(other.snapshot)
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
	if err := collector.recorder.Save(ctx, collector.env.Clock.Now()); err != nil {
		return nil, fmt.Errorf("storing the soak history: %w", err)
	}
	return collector.Snapshot(), nil
}

// MayReboot tells a program whether it may reboot the named node now. It holds while the node is
// not known, and while a gate is not open, under every action but Allow. The verdict's message
// says why. It takes no slot, so it does not replace the caller's own lock.
func (c *Collector) MayReboot(name string) Verdict {
	now := c.env.Clock.Now()
	node, found := c.Node(name)
	if !found {
		_, status := c.sources.nodes.List(now)
		why := "there is no such node"
		if status.At.IsZero() || status.Failure != "" {
			why = cmp.Or(status.Failure, "the nodes have not been read yet")
		}
		return Undecided(fmt.Sprintf("node %s is not known: %s", words.Quote(name), words.Line(why, maxEvidence)))
	}
	policy, snapshot := c.Current()
	return Decide(policy, snapshot, Request{Operation: OperationReboot, Node: node}, now)
}

// Blocker is [Collector.MayReboot] in the shape of kured's RebootBlocker.
type Blocker struct {
	collector *Collector
	node      string
	logged    *atomic.Value
}

// Blocker returns a Blocker for the named node.
func (c *Collector) Blocker(node string) Blocker {
	return Blocker{collector: c, node: node, logged: &atomic.Value{}}
}

// IsBlocked has no way to return the reason, so it logs each new one through klog.
func (b Blocker) IsBlocked() bool {
	verdict := b.collector.MayReboot(b.node)
	if isNew := b.logged.Swap(verdict.Message) != verdict.Message; isNew && !verdict.Allowed {
		klog.InfoS("The reboot is blocked", "node", b.node, "reason", verdict.Message)
	}
	return !verdict.Allowed
}
