// Package maintenance admits nodes to maintenance, for the webhook and the
// upgrader alike. It keeps what the pure decision in package gates needs from
// outside: the live policy, slots, overrides and the nodes' history.
//
// Every replica judges, from its own watches. They agree through one ConfigMap
// that is written by compare-and-swap. The leader only tidies and publishes.
package maintenance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/webhookconfig"
)

// Options configures a Keeper.
type Options struct {
	// Namespace holds the policy and all that the Keeper stores.
	Namespace string
	// Name is the release's full name.
	Name string
	// ServiceAccount is the one that our runs are judged as.
	ServiceAccount string
	// JobNamespaces are those whose Jobs take slots, whoever creates them.
	JobNamespaces []string
	// DrainTaints are the keys of taints that count as a cordon.
	DrainTaints []string
	// Runs is set if the upgrader is on, so that ClusterUpgrades can hold slots.
	Runs bool
	// InCluster lets gates reach a Service by its DNS name.
	InCluster bool
	// Configurations is told whose cordons are refused.
	Configurations *webhookconfig.Writer
	// Notify, if set, is told when an override or break-glass is used. It must not block.
	Notify func(text string)
}

// Keeper admits nodes to maintenance. It is safe for concurrent use.
type Keeper struct {
	opts       Options
	client     kubernetes.Interface
	cache      cache.Cache
	configMaps configMaps
	events     record.EventBroadcaster
	reporter   *reporter

	collector *gates.Collector
	policy    atomic.Pointer[livePolicy]
	ledger    *ledgerStore
	seen      *sightings
	upgrades  *upgrades
	overrides overrides
	glass     brokenGlass
	synced    atomic.Bool

	mu          sync.Mutex
	subscribers []chan struct{}
	// unstored holds the refusals that could not be written to the ledger.
	unstored ledger
}

// Setup makes a Keeper that runs with mgr. The client must work on a replica
// whose leadership is in doubt, since that replica still answers the webhook.
func Setup(mgr manager.Manager, client kubernetes.Interface, opts Options) (*Keeper, error) {
	k := &Keeper{
		opts:       opts,
		client:     client,
		cache:      mgr.GetCache(),
		configMaps: configMaps{client: client, namespace: opts.Namespace, release: opts.Name},
		events:     newEventBroadcaster(),
		seen:       newSightings(opts.DrainTaints, now()),
		upgrades:   newUpgrades(),
		unstored:   ledger{}.clone(),
		glass:      brokenGlass{nodes: map[string]*corev1.Node{}},
	}
	k.policy.Store(&livePolicy{problem: errNoPolicy})
	k.ledger = newLedgerStore(k.configMaps, k.signal)
	k.collector = newCollector(k.configMaps, &opts)
	k.reporter = &reporter{
		events:    k.events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "nodegate"}),
		decisions: newDecisionCounter(),
		log:       mgr.GetLogger().WithName("keeper"),
		notify:    opts.Notify,
		policy:    &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: opts.Namespace, Name: PolicyName},
	}
	return k, errors.Join(
		metrics.Registry.Register(k.reporter.decisions),
		metrics.Registry.Register(stateCollector{k}),
		mgr.Add(onEveryReplica(k.watch)),
		mgr.Add(manager.RunnableFunc(k.lead)),
	)
}

type onEveryReplica func(context.Context) error

func (f onEveryReplica) Start(ctx context.Context) error { return f(ctx) }
func (onEveryReplica) NeedLeaderElection() bool          { return false }

// Ready returns nil once the Keeper can judge, and otherwise says why not.
func (k *Keeper) Ready() error {
	if !k.synced.Load() {
		return errors.New("nodegate is still reading the cluster")
	}
	if policy := k.policy.Load(); policy.parsed == nil {
		return fmt.Errorf("nodegate has no valid policy: %w", policy.problem)
	}
	return nil
}

// Policy returns the policy in force, which is empty until the Keeper is Ready.
// It must not be changed.
func (k *Keeper) Policy() *gates.Policy {
	policy, _ := k.collector.Current()
	return policy
}

// Snapshot returns what a decision would rest on now.
func (k *Keeper) Snapshot() *gates.Snapshot {
	c := k.court()
	c.snapshot.Slots = k.ledger.cached().liveSlots(c.seen, c.now)
	return &c.snapshot
}

func (k *Keeper) court() court {
	policy, snapshot := k.collector.Current()
	c := court{policy: policy, snapshot: *snapshot, seen: k.seen, ownUser: k.ownUser(), now: now()}
	c.snapshot.Overrides, c.snapshot.Upgrades = k.overrides.list(), k.upgrades.periods()
	return c
}

// Subscribe returns a channel that receives when anything that decisions rest
// on has changed, the passing of time included. Changes coalesce.
func (k *Keeper) Subscribe() <-chan struct{} {
	changes := make(chan struct{}, 1)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.subscribers = append(k.subscribers, changes)
	return changes
}

func (k *Keeper) signal() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, changes := range k.subscribers {
		select {
		case changes <- struct{}{}:
		default:
		}
	}
}

// Node returns the cached Node of that name, or nil. It must not be changed.
func (k *Keeper) Node(ctx context.Context, name string) *corev1.Node {
	node := &corev1.Node{}
	if k.cache.Get(ctx, client.ObjectKey{Name: name}, node, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	return node
}

// Nodes returns the cached Nodes, or none before the Keeper is Ready. They must not be changed.
func (k *Keeper) Nodes(ctx context.Context) []*corev1.Node {
	var list corev1.NodeList
	if k.cache.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	nodes := make([]*corev1.Node, len(list.Items))
	for i := range list.Items {
		nodes[i] = &list.Items[i]
	}
	return nodes
}

// now is in the form that survives a round trip through the ledger.
func now() time.Time { return time.Now().UTC() }
