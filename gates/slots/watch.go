package slots

import (
	"cmp"
	"context"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/kuredlock"
)

// jobSelectors select the Jobs that the chart sends to the webhook, each once.
var jobSelectors = []string{"nodegate.dev/upgrade=true", "nodegate.dev/upgrade!=true,upgrade.cattle.io/node"}

// Watch makes the Store fit for a webhook: it answers from memory where nothing is to be stored, and sees
// upgrade Jobs and kured's locks end. It returns once all have been read, and watches until the context ends.
// It needs list and watch on the ConfigMap, on Jobs and on DaemonSets.
func (s *Store) Watch(ctx context.Context) {
	synced := []cache.InformerSynced{s.ledger.ref.Watch(ctx, s.ledger.watched), s.watchLocks(ctx)}
	for _, selector := range jobSelectors {
		synced = append(synced, s.watchJobs(ctx, selector))
	}
	s.observed.watching.Store(cache.WaitForCacheSync(ctx.Done(), synced...))
	go wait.UntilWithContext(ctx, func(context.Context) {
		s.observed.forget(now())
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unstored.sweep(s.observed, now())
	}, time.Second)
}

func (s *Store) watchJobs(ctx context.Context, selector string) cache.InformerSynced {
	informer := batchinformers.NewFilteredJobInformer(s.client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = selector
	})
	trim := func(job *batchv1.Job) {
		job.Annotations, job.ManagedFields, job.Spec.Template = nil, nil, corev1.PodTemplateSpec{}
	}
	return kube.RunInformer(ctx, informer, trim, func(old, job *batchv1.Job) { s.changedIf(s.observed.job(old, job, now())) })
}

func (s *Store) watchLocks(ctx context.Context) cache.InformerSynced {
	trim := func(set *appsv1.DaemonSet) {
		maps.DeleteFunc(set.Annotations, func(key, value string) bool { return !kuredlock.IsLock(key, value) })
		set.ManagedFields, set.Spec = nil, appsv1.DaemonSetSpec{}
	}
	locks := func(set *appsv1.DaemonSet) []kuredlock.Lock {
		return kuredlock.Locks(cmp.Or(set, &appsv1.DaemonSet{}).Annotations)
	}
	return kube.RunInformer(ctx, appsinformers.NewDaemonSetInformer(s.client, metav1.NamespaceAll, 0, nil), trim, func(old, set *appsv1.DaemonSet) {
		s.changedIf(s.observed.locks(locks(old), locks(set), now()))
	})
}

// ObserveRun tells whether a ClusterUpgrade exists; see [Options].
func (s *Store) ObserveRun(name string, exists bool) {
	s.changedIf(s.observed.holder(Run(name).key, exists, now()))
}

// Sweep removes the slots, claims and refusals that have ended. No decision waits for it, but a program that
// does not watch takes a Job's or a lock's claim to last until then. It does nothing before the Nodes have been read.
func (s *Store) Sweep(ctx context.Context) error {
	sweep := func(l ledger) { l.sweep(s.observed, now()) }
	if _, changed := applyAll(s.ledger.cached(), []ledgerChange{{apply: sweep}}); !changed || s.Ready() != nil {
		return nil
	}
	return s.ledger.update(ctx, sweep)
}

// LongestCordon is how long the oldest cordon or drain taint has stood.
func (s *Store) LongestCordon() time.Duration { return s.observed.longestOut(now()) }
