package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
)

// watch keeps this replica able to decide until ctx ends.
func (a *Admitter) watch(ctx context.Context) error {
	a.reporter.broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: a.client.CoreV1().Events("")})
	defer a.reporter.broadcaster.Shutdown()
	if err := a.restorePolicy(ctx); err != nil {
		return err
	}
	synced := []toolscache.InformerSynced{a.configMap(PolicyName).Watch(ctx, a.observePolicy)}
	handlers := map[client.Object]toolscache.ResourceEventHandler{&v1alpha1.GateOverride{}: kube.OnChange(a.observeOverride)}
	if a.opts.Runs {
		handlers[&v1alpha1.ClusterUpgrade{}] = kube.OnChange(func(old, run *v1alpha1.ClusterUpgrade) { a.upgrades.observeRun(cmp.Or(run, old).Name, run) })
	} else {
		a.RunsObserved() // There are none, so what earlier ones claimed is free.
	}
	for kind, handler := range handlers {
		informer, err := a.cache.GetInformer(ctx, kind)
		if err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		synced = append(synced, registration.HasSynced)
	}
	a.Watch(ctx)
	if !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		return nil
	}

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { a.Collector.Run(ctx) })
	for a.Store.Ready() != nil && ctx.Err() == nil {
		_ = sleep.Until(ctx, a.Collector.Changes(), time.Second/10)
	}
	a.synced.Store(ctx.Err() == nil)
	a.signal()
	a.relay(ctx)
	return nil
}

func (a *Admitter) observeOverride(old, override *v1alpha1.GateOverride) {
	a.overrides.observe(old, override, time.Now())
	a.signal()
}

// relay passes on the collector's changes, and those that time alone makes: a
// window opens, an override ends, a slot lapses.
func (a *Admitter) relay(ctx context.Context) {
	ticker := time.NewTicker(time.Second / 2)
	defer ticker.Stop()
	var last []string
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.Collector.Changes():
			a.signal()
		case <-ticker.C:
			if facts := a.timedFacts(time.Now()); !slices.Equal(facts, last) {
				last = facts
				a.signal()
			}
		}
	}
}

// timedFacts lists the facts that time can change.
func (a *Admitter) timedFacts(now time.Time) (facts []string) {
	policy, snapshot := a.View(nil)
	for _, node := range slices.Sorted(maps.Keys(snapshot.Slots)) {
		facts = append(facts, fmt.Sprint(node, snapshot.Slots[node].Claims))
	}
	for _, result := range gates.Survey(policy, snapshot, nil, now) {
		facts = append(facts, string(result.State))
	}
	for _, override := range snapshot.Overrides {
		facts = append(facts, strconv.FormatBool(override.InForce(now)))
	}
	return facts
}

// PolicyName is the ConfigMap that holds the policy.
const PolicyName = "nodegate-policy"

var errNoPolicy = errors.New("ConfigMap " + PolicyName + " does not exist")

// livePolicy is the last good policy, and what is wrong with the current one.
type livePolicy struct {
	parsed  *gates.Policy
	text    string
	problem error
}

// restorePolicy starts from the published policy, which is the last good one,
// in case the policy's own ConfigMap went bad before a restart.
func (a *Admitter) restorePolicy(ctx context.Context) error {
	published, err := a.configMap(StateName).Get(ctx)
	if err != nil {
		return err
	}
	if policy, err := gates.ParseConfigMap(published); err == nil {
		a.policy.Store(&livePolicy{parsed: policy, text: published.Data[gates.PolicyKey], problem: errNoPolicy})
		a.Collector.SetPolicy(policy)
	}
	return nil
}

func (a *Admitter) observePolicy(configMap *corev1.ConfigMap) {
	next := *a.policy.Load()
	policy, problem := gates.ParseConfigMap(configMap)
	if !configmap.Exists(configMap) {
		problem = errNoPolicy
	}
	if next.problem = problem; problem == nil {
		next.parsed, next.text = policy, configMap.Data[gates.PolicyKey]
		a.Collector.SetPolicy(policy)
	} else {
		a.reporter.policyInvalid(problem)
	}
	a.policy.Store(&next)
	a.signal()
}

// overrides holds the GateOverrides that have not expired. Expired ones stay in
// the cluster as a record: deleting one would only make GitOps put it back.
type overrides struct {
	mu sync.Mutex
	// all is sorted by name, and replaced rather than changed.
	all []gates.Override
}

func (o *overrides) list() []gates.Override {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.all
}

func (o *overrides) observe(old, current *v1alpha1.GateOverride, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := slices.DeleteFunc(slices.Clone(o.all), func(known gates.Override) bool {
		return old != nil && known.Name == old.Name || known.Until.Before(now)
	})
	if current != nil && current.Spec.Until.After(now) {
		all = append(all, OverrideOf(current))
	}
	slices.SortFunc(all, func(a, b gates.Override) int { return strings.Compare(a.Name, b.Name) })
	o.all = all
}

// OverrideOf is a GateOverride as decisions want it.
func OverrideOf(object *v1alpha1.GateOverride) gates.Override {
	spec := &object.Spec
	override := gates.Override{
		Name: object.Name, State: gates.Closed, Gates: spec.Gates, Nodes: spec.Nodes,
		Until: spec.Until.UTC(), Reason: spec.Reason, Author: spec.Author, Created: object.CreationTimestamp.UTC(),
	}
	if spec.State == v1alpha1.OverrideOpen {
		override.State = gates.Open
	}
	if spec.From != nil {
		override.From = spec.From.UTC()
	}
	return override
}
