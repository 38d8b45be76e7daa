package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kured"
)

// jobSelectors select the Jobs that the chart sends to the webhook, each once.
var jobSelectors = []string{"nodegate.dev/upgrade=true", "nodegate.dev/upgrade!=true,upgrade.cattle.io/node"}

// watch keeps this replica able to judge until ctx ends.
func (k *Keeper) watch(ctx context.Context) error {
	k.events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: k.client.CoreV1().Events("")})
	defer k.events.Shutdown()

	if err := k.restorePolicy(ctx); err != nil {
		return err
	}
	synced, err := k.startWatches(ctx)
	if err != nil {
		return err
	}
	if toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		k.collect(ctx)
	}
	return nil
}

// feed is an informer, and the handler that takes in its events.
type feed struct {
	informer interface {
		AddEventHandler(toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error)
	}
	handler toolscache.ResourceEventHandler
}

func (k *Keeper) startWatches(ctx context.Context) ([]toolscache.InformerSynced, error) {
	feeds, err := k.sharedFeeds(ctx)
	if err != nil {
		return nil, err
	}
	feeds = append(feeds, k.configMaps.watch(ctx, PolicyName, k.sawPolicy), k.configMaps.watch(ctx, ledgerName, k.ledger.watched))
	feeds = append(feeds, k.watchLocks(ctx))
	for _, selector := range jobSelectors {
		feeds = append(feeds, k.watchJobs(ctx, selector))
	}
	synced := make([]toolscache.InformerSynced, len(feeds))
	for i, feed := range feeds {
		registration, err := feed.informer.AddEventHandler(feed.handler)
		if err != nil {
			return nil, fmt.Errorf("starting a watch: %w", err)
		}
		synced[i] = registration.HasSynced
	}
	return synced, nil
}

// sharedFeeds come from the manager's cache.
func (k *Keeper) sharedFeeds(ctx context.Context) ([]feed, error) {
	handlers := map[client.Object]toolscache.ResourceEventHandler{
		&corev1.Node{}:           onChange(k.sawNode),
		&v1alpha1.GateOverride{}: onChange(k.sawOverride),
	}
	if k.opts.Runs {
		handlers[&v1alpha1.ClusterUpgrade{}] = onChange(k.sawRun)
	}
	var feeds []feed
	for kind, handler := range handlers {
		informer, err := k.cache.GetInformer(ctx, kind)
		if err != nil {
			return nil, fmt.Errorf("watching %T: %w", kind, err)
		}
		feeds = append(feeds, feed{informer, handler})
	}
	return feeds, nil
}

func (k *Keeper) watchJobs(ctx context.Context, selector string) feed {
	informer := batchinformers.NewFilteredJobInformer(k.client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = selector
	})
	runTrimmed(ctx, informer, func(job *batchv1.Job) {
		job.Annotations, job.ManagedFields, job.Spec.Template = nil, nil, corev1.PodTemplateSpec{}
	})
	return feed{informer, onChange(func(old, job *batchv1.Job) { k.signalIf(k.seen.sawJob(old, job, now())) })}
}

func (k *Keeper) watchLocks(ctx context.Context) feed {
	informer := appsinformers.NewDaemonSetInformer(k.client, metav1.NamespaceAll, 0, nil)
	runTrimmed(ctx, informer, func(set *appsv1.DaemonSet) {
		maps.DeleteFunc(set.Annotations, func(key, value string) bool { return !kured.IsLock(key, value) })
		set.ManagedFields, set.Spec = nil, appsv1.DaemonSetSpec{}
	})
	locks := func(set *appsv1.DaemonSet) []kured.Lock {
		if set == nil {
			return nil
		}
		return kured.Locks(set.Annotations)
	}
	return feed{informer, onChange(func(old, set *appsv1.DaemonSet) { k.signalIf(k.seen.sawLocks(locks(old), locks(set), now())) })}
}

func runTrimmed[T any](ctx context.Context, informer toolscache.SharedIndexInformer, trim func(*T)) {
	_ = informer.SetTransform(func(object any) (any, error) { // It fails only on an informer that has started.
		if typed, ok := object.(*T); ok {
			trim(typed)
		}
		return object, nil
	})
	go informer.RunWithContext(ctx)
}

func (k *Keeper) sawNode(old, node *corev1.Node) {
	k.upgrades.sawNode(old, node)
	matters := k.seen.sawNode(old, node, now())
	k.signalIf(k.glass.saw(old, node) || matters)
}

func (k *Keeper) sawOverride(old, override *v1alpha1.GateOverride) {
	k.overrides.saw(old, override, now())
	k.signal()
}

func (k *Keeper) sawRun(old, run *v1alpha1.ClusterUpgrade) {
	name := cmp.Or(run, old).Name
	k.upgrades.sawRun(name, run)
	k.signalIf(k.seen.saw(runHolder(name), run != nil, now()))
}

func (k *Keeper) signalIf(changed bool) {
	if changed {
		k.signal()
	}
}

// relay passes on the collector's changes, and those that time alone makes: a
// window opens, an override ends, a slot lapses.
func (k *Keeper) relay(ctx context.Context, collected <-chan struct{}) {
	ticker := time.NewTicker(time.Second / 2)
	defer ticker.Stop()
	var last []string
	for {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			k.signal()
		case <-ticker.C:
			k.forget()
			outlook := k.outlook()
			k.signalIf(!slices.Equal(outlook, last))
			last = outlook
		}
	}
}

// outlook lists the facts that time can change.
func (k *Keeper) outlook() []string {
	snapshot, at := k.Snapshot(), now()
	var facts []string
	for _, node := range slices.Sorted(maps.Keys(snapshot.Slots)) {
		facts = append(facts, fmt.Sprint(node, snapshot.Slots[node].Claims))
	}
	for _, result := range gates.Survey(k.Policy(), snapshot, nil, at) {
		facts = append(facts, string(result.State))
	}
	for _, override := range snapshot.Overrides {
		facts = append(facts, strconv.FormatBool(!at.Before(override.From) && at.Before(override.Until)))
	}
	return facts
}

func (k *Keeper) forget() {
	k.seen.forget(now())
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unstored.sweep(k.seen, now())
}
