// Package upgrader is the controller of ClusterUpgrade and UpgradeSchedule.
//
// A run is lists of repeatable steps, given in chain.go: one for the run, one
// for each node being worked on, and one of each for undoing. The status holds a
// place in each list and nothing is kept in memory. A pass (pass.go) walks the
// lists as far as it can without waiting, and stores each place before the step
// there acts, so any replica can take over at any instant.
package upgrader

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/jobs"
	"github.com/nodegate/nodegate/internal/maintenance"
	"github.com/nodegate/nodegate/internal/notify"
)

// Options are what the controllers need from the process that runs them.
type Options struct {
	// Namespace is where nodegate is installed, and where its Jobs run.
	Namespace string
	// Image is nodegate's own image, which the host and ssh executors run.
	Image            string
	ImagePullPolicy  corev1.PullPolicy
	ImagePullSecrets []string
	// Keeper admits nodes to maintenance, for the webhook as well.
	Keeper *maintenance.Keeper
	// Notifier may be nil.
	Notifier *notify.Notifier
}

// Setup adds the controllers and their metrics to a manager.
func Setup(mgr ctrl.Manager, opts Options) error {
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("making a clientset: %w", err)
	}
	live, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
	})
	if err != nil {
		return fmt.Errorf("making a client: %w", err)
	}
	r := &reconciler{
		namespace: opts.Namespace,
		image:     jobs.Image{Name: opts.Image, PullPolicy: opts.ImagePullPolicy, PullSecrets: opts.ImagePullSecrets},
		cache:     mgr.GetCache(),
		live:      live,
		clientset: clientset,
		keeper:    opts.Keeper,
		events:    mgr.GetEventRecorder("nodegate"),
		notifier:  opts.Notifier,
	}
	if err := r.watch(mgr); err != nil {
		return fmt.Errorf("setting up the ClusterUpgrade controller: %w", err)
	}
	if err := metrics.Registry.Register(runCollector{mgr.GetCache()}); err != nil {
		return fmt.Errorf("registering the metrics of runs: %w", err)
	}
	return setupSchedules(mgr, opts)
}

func (r *reconciler) watch(mgr ctrl.Manager) error {
	everyRun := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return r.unendedRuns(ctx)
	})
	itsRun := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, job client.Object) []reconcile.Request {
		if name := job.GetLabels()[v1alpha1.RunLabel]; name != "" {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: name}}}
		}
		return nil
	})
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.ClusterUpgrade{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.ClusterUpgrade{}, everyRun, builder.WithPredicates(predicate.Funcs{UpdateFunc: gaveUpTurn})).
		Watches(&corev1.Node{}, everyRun, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		Watches(&batchv1.Job{}, itsRun).
		WatchesRawSource(source.Func(r.wakeOnGates)).
		WithOptions(controller.Options{
			// One worker is what makes taking turns safe.
			MaxConcurrentReconciles: 1,
			// The default backs off for a quarter of an hour after the API server has been away.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, busyPoll),
		}).
		Complete(r)
}

func (r *reconciler) wakeOnGates(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	changes := r.keeper.Subscribe()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changes:
				for _, request := range r.unendedRuns(ctx) {
					queue.Add(request)
				}
			}
		}
	}()
	return nil
}

func (r *reconciler) unendedRuns(ctx context.Context) []reconcile.Request {
	var runs v1alpha1.ClusterUpgradeList
	if err := r.cache.List(ctx, &runs, client.UnsafeDisableDeepCopy); err != nil {
		// Every unended run also polls.
		return nil
	}
	var requests []reconcile.Request
	for i := range runs.Items {
		if !runs.Items[i].Status.Phase.Ended() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&runs.Items[i])})
		}
	}
	return requests
}

func gaveUpTurn(update event.UpdateEvent) bool {
	before, _ := update.ObjectOld.(*v1alpha1.ClusterUpgrade)
	after, _ := update.ObjectNew.(*v1alpha1.ClusterUpgrade)
	return holdsTurn(before) && !holdsTurn(after)
}

// nodeChanged ignores heartbeats.
func nodeChanged(update event.UpdateEvent) bool {
	before, _ := update.ObjectOld.(*corev1.Node)
	after, _ := update.ObjectNew.(*corev1.Node)
	return isReady(before) != isReady(after) ||
		before.Spec.Unschedulable != after.Spec.Unschedulable ||
		beingRemoved(before) != beingRemoved(after) ||
		!reflect.DeepEqual(before.Status.NodeInfo, after.Status.NodeInfo) ||
		!maps.Equal(before.Labels, after.Labels)
}
