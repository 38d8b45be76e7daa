// Package admission is the server's [slots.Store], for the webhook and the upgrader
// alike. It adds what only an install has: the live policy, overrides, Events, metrics,
// the journal and the published state that nodegate check reads.
//
// Every replica decides, from its own watches. The leader only tidies and publishes.
package admission

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/lifecycle"
	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/internal/webhookconfig"
)

// Options configures an Admitter.
type Options struct {
	// Namespace holds the policy and all that the Admitter stores.
	Namespace string
	// Name is the release's full name.
	Name string
	// ServiceAccount is the one that our runs are judged as.
	ServiceAccount string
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

// Admitter admits nodes to maintenance. It is safe for concurrent use.
type Admitter struct {
	*slots.Store
	// Collector holds the replica's one copy of the Nodes.
	Collector *gates.Collector

	opts      Options
	client    kubernetes.Interface
	cache     cache.Cache
	reporter  *reporter
	follower  *lifecycle.Follower
	policy    atomic.Pointer[livePolicy]
	upgrades  *upgrades
	overrides overrides
	synced    atomic.Bool

	mu          sync.Mutex
	subscribers []sleep.Signal
}

// Setup makes an Admitter that runs with mgr. The client must work on a replica
// whose leadership is in doubt, since that replica still answers the webhook.
func Setup(mgr manager.Manager, client kubernetes.Interface, opts Options) (*Admitter, error) {
	a := &Admitter{opts: opts, client: client, cache: mgr.GetCache(), upgrades: newUpgrades()}
	a.reporter = newReporter(mgr.GetLogger(), &opts, journal.NewWriter(a.configMap(journal.Name), mgr.GetLogger().WithName("history")))
	a.policy.Store(&livePolicy{problem: errNoPolicy})
	a.Collector = gates.NewCollector(client, &gates.Policy{}, gates.Options{
		Namespace: opts.Namespace, InCluster: opts.InCluster, DrainTaints: opts.DrainTaints,
		History: configmap.Key{Ref: a.configMap(historyName), Key: configmap.HistoryKey},
	})
	a.Collector.OnNode(a.upgrades.observeNode)
	a.Store = slots.New(client, a.Collector, slots.Options{
		Namespace: opts.Namespace, OwnerRole: opts.Name, RunUser: kube.AccountUser(opts.Namespace, opts.ServiceAccount),
		Changed: a.signal,
		Complete: func(snapshot *gates.Snapshot) {
			snapshot.Overrides, snapshot.Upgrades = a.overrides.list(), a.upgrades.periods()
		},
	})
	a.follower = lifecycle.New(a.configMap(journal.Name), a.Collector, a.Store, a.reporter.journal, a.reporter.contained)
	return a, errors.Join(
		metrics.Registry.Register(a.reporter.decisions),
		metrics.Registry.Register(stateCollector{a}),
		mgr.Add(kube.OnEveryReplica(a.watch)),
		mgr.Add(kube.OnEveryReplica(a.reporter.journal.Run)),
		mgr.Add(manager.RunnableFunc(a.runLeaderTasks)),
	)
}

const historyName = "nodegate-history"

func (a *Admitter) configMap(name string) configmap.Ref {
	return configmap.Ref{Client: a.client, Namespace: a.opts.Namespace, Name: name, OwnerRole: a.opts.Name}
}

// Ready returns nil once the Admitter can judge, and otherwise says why not.
func (a *Admitter) Ready() error {
	if !a.synced.Load() {
		return errors.New("nodegate is still reading the cluster")
	}
	if policy := a.policy.Load(); policy.parsed == nil {
		return fmt.Errorf("nodegate has no valid policy: %w", policy.problem)
	}
	return nil
}

// Policy returns the policy in force, which is empty until the Admitter is Ready.
// It must not be changed.
func (a *Admitter) Policy() *gates.Policy {
	policy, _ := a.Collector.Current()
	return policy
}

const (
	// refusalSpread is how long the API servers are given to learn that a user's pod deletes must come to us.
	refusalSpread = 300 * time.Millisecond
	// longRefused is when they surely have. That user's further refusals need not wait.
	longRefused = 5 * time.Second
)

// Admit is [slots.Store.Admit], and tells people what was decided.
func (a *Admitter) Admit(ctx context.Context, request gates.Request, holder slots.Holder) (slots.Decision, error) {
	decision, err := a.Store.Admit(ctx, request, holder)
	isCordon := request.Operation == gates.OperationCordon
	// A run asks in each pass, and a cordon that changes nothing repeats one that was reported.
	if request.Operation.IsOwnWork() && !decision.Stored {
		return decision, err
	}
	a.reporter.count(&request, &decision.Verdict)
	a.reporter.recordRefusal(&request, &decision.Verdict)
	if decision.Stored || err != nil || !isCordon {
		a.reporter.decided(&request, &decision.Verdict, a.overrides.list())
	}
	if isCordon && !decision.Allowed && err == nil && holder != (slots.Holder{}) {
		a.spreadRefusal(ctx, request.User, decision.Stored)
	}
	return decision, err
}

// BeginDrain is [slots.Store.BeginDrain], and tells people of the overrides that let the drain in.
func (a *Admitter) BeginDrain(ctx context.Context, request gates.Request) (isNew bool, err error) {
	if isNew, err = a.Store.BeginDrain(ctx, request); isNew {
		policy, snapshot := a.View(request.Node)
		a.reporter.overridesUsed(&request, new(gates.Decide(policy, snapshot, request, time.Now())), snapshot.Overrides)
	}
	return isNew, err
}

// spreadRefusal returns once the pod deletes that follow a refusal would meet it.
func (a *Admitter) spreadRefusal(ctx context.Context, user string, isNew bool) {
	changed, err := a.opts.Configurations.GuardDeletes(ctx, a)
	if err != nil {
		log.FromContext(ctx).Error(err, "The leader will try again")
	}
	isGuarded := err == nil && slices.ContainsFunc(slices.Collect(maps.Values(a.RefusedCordons(user))), func(at time.Time) bool {
		return time.Since(at) > longRefused
	})
	if changed || isNew && !isGuarded {
		_ = sleep.For(ctx, refusalSpread)
	}
}

// Subscribe returns a channel that receives when a node, or anything else that decisions
// rest on, has changed, the passing of time included. Changes coalesce.
func (a *Admitter) Subscribe() <-chan struct{} { return a.subscribe() }

func (a *Admitter) subscribe() sleep.Signal {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.subscribers = append(a.subscribers, sleep.NewSignal())
	return a.subscribers[len(a.subscribers)-1]
}

func (a *Admitter) signal() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, subscriber := range a.subscribers {
		subscriber.Send()
	}
}
