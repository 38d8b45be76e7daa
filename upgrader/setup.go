// Package upgrader is the controller of ClusterUpgrade, UpgradeSchedule and NodeRequest. [Setup] adds
// it to a controller-runtime manager.
//
// The reconcilers here are thin. A run is decided by the pure state machine in internal/machine,
// and carried out by internal/steps. All its state is in its status, so any replica can take
// over at any instant.
package upgrader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/recovery"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/nodecondition"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
	"github.com/nodegate/nodegate/upgrader/internal/requests"
	"github.com/nodegate/nodegate/upgrader/internal/steps"
)

// Admitter decides and stores which nodes may be taken out of service. A [slots.Store] is one.
type Admitter interface {
	Ready() error
	View(node *gates.Node) (*gates.Policy, *gates.Snapshot)
	Admit(ctx context.Context, request gates.Request, holder slots.Holder) (slots.Decision, error)
	Restore(ctx context.Context, request gates.Request, holder slots.Holder) error
	EndClaim(ctx context.Context, node string, holder slots.Holder) error
	ClaimedBy(holder slots.Holder) map[string]types.UID
	Refresh(ctx context.Context) error
	ObserveRun(name string, exists bool)
	ObserveRequest(uid types.UID, exists bool)
	RunsObserved()
}

// Nodes is the cache of nodes that the Admitter decides by. A [gates.Collector] is one.
type Nodes interface {
	Nodes() []*corev1.Node
	HasReadNodes() bool
	Observed(node *corev1.Node) bool
}

// Options are what the controllers need from the process that runs them.
type Options struct {
	// Namespace is where the Jobs run, and ServiceAccount the one in it that runs are judged as.
	Namespace, ServiceAccount string
	// Image is nodegate's own image, which the host and ssh executors run.
	Image            string
	ImagePullPolicy  corev1.PullPolicy
	ImagePullSecrets []string
	// Admitter, Nodes and Recovery are required. The caller runs the last, on the leader.
	Admitter Admitter
	Nodes    Nodes
	Recovery *recovery.Tracker
	// Changes receives when a node or a verdict may have changed. Without it, runs notice that within 30 seconds.
	Changes <-chan struct{}
	// Notify, if set, is told what a person would want to hear. It must not block.
	Notify func(text string)
	// RequestEnded, if set, is told of each NodeRequest that has ended. It must not block.
	RequestEnded func(*v1alpha1.NodeRequest)
	// Configuration refers to the webhook configuration that stamps the authors of NodeRequests, once
	// that is known. Without it no author could be believed, so no request is served.
	Configuration func() (metav1.OwnerReference, bool)
	// Clock is the system's by default.
	Clock clock.PassiveClock

	requirements requirements
	requestAhead func(active []string) string
}

func (o *Options) canJudge() bool { return o.Admitter.Ready() == nil }

func (o *Options) objects() cluster.Objects {
	return cluster.Objects{
		Nodes: o.Nodes.Nodes(), Namespace: o.Namespace, ServiceAccount: o.ServiceAccount, Requirement: o.requirements.result, RequestAhead: o.requestAhead,
		Gates: func(node *gates.Node) (*gates.Policy, *gates.Snapshot, error) {
			// Asked first, since the policy is empty until then.
			err := o.Admitter.Ready()
			policy, snapshot := o.Admitter.View(node)
			return policy, snapshot, err
		},
	}
}

// Setup adds the controllers and their metrics to a manager, whose scheme must have v1alpha1.
func Setup(mgr ctrl.Manager, opts Options) error {
	if opts.Admitter == nil || opts.Nodes == nil || opts.Recovery == nil || opts.Namespace == "" {
		return errors.New("the upgrader needs a Namespace, an Admitter, Nodes and Recovery")
	}
	if opts.Notify == nil {
		opts.Notify = func(string) {}
	}
	opts.Clock = cmp.Or[clock.PassiveClock](opts.Clock, clock.RealClock{})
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
	opts.requirements = requirements{gates.NewRequirements(clientset)}
	env := steps.Env{
		Client: live, Cache: mgr.GetCache(), Clientset: clientset, Admitter: opts.Admitter, Nodes: opts.Nodes.Nodes, Observed: opts.Nodes.Observed, Clock: opts.Clock,
		Verify: opts.Recovery.Verify, AwaitRequirement: opts.requirements.await,
		Image: jobs.Image{Name: opts.Image, PullPolicy: opts.ImagePullPolicy, PullSecrets: opts.ImagePullSecrets},
	}
	line := &requestReconciler{Options: opts, events: mgr.GetEventRecorder("nodegate"), changed: sleep.NewSignal(), env: requests.Env{
		Env: env, Config: mgr.GetConfig(), HTTPClient: mgr.GetHTTPClient(), Objects: opts.objects, Configuration: opts.Configuration,
	}}
	if opts.Configuration != nil {
		opts.requestAhead = line.ahead
		if err := errors.Join(line.watch(mgr), metrics.Registry.Register(requestCollector{line})); err != nil {
			return fmt.Errorf("setting up the NodeRequest controller: %w", err)
		}
	}
	r := &reconciler{Options: opts, events: line.events, env: env, changed: line.changed}
	if err := r.watch(mgr); err != nil {
		return fmt.Errorf("setting up the ClusterUpgrade controller: %w", err)
	}
	if err := metrics.Registry.Register(runCollector{mgr.GetCache(), opts.Nodes}); err != nil {
		return fmt.Errorf("registering the metrics of runs: %w", err)
	}
	outlook := &outlookWriter{Options: opts, client: mgr.GetClient(), requests: line.unended, writer: nodecondition.NewWriter(clientset, opts.Namespace)}
	return errors.Join(setupSchedules(mgr, opts), setupRebootChecks(mgr, opts, env), mgr.Add(outlook), mgr.Add(kube.OnEveryReplica(func(ctx context.Context) error {
		context.AfterFunc(ctx, opts.requirements.Close)
		return observeHolders(ctx, mgr.GetCache(), &opts)
	})))
}

// observeHolders lets the deletion of a run or a request end its claims, even the one on a node that a run has lost.
func observeHolders(ctx context.Context, informers cache.Informers, opts *Options) error {
	handlers := map[client.Object]toolscache.ResourceEventHandler{
		&v1alpha1.ClusterUpgrade{}: kube.OnChange(func(old, run *v1alpha1.ClusterUpgrade) { opts.Admitter.ObserveRun(cmp.Or(run, old).Name, run != nil) }),
	}
	if opts.Configuration != nil {
		handlers[&v1alpha1.NodeRequest{}] = kube.OnChange(func(old, request *v1alpha1.NodeRequest) {
			if old != nil && (request == nil || request.UID != old.UID) {
				opts.Admitter.ObserveRequest(old.UID, false)
			}
			if request != nil {
				opts.Admitter.ObserveRequest(request.UID, request.Status.Phase != v1alpha1.RequestEnded)
			}
		})
	}
	var synced []toolscache.InformerSynced
	for kind, handler := range handlers {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		synced = append(synced, registration.HasSynced)
	}
	if toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		opts.Admitter.RunsObserved()
	}
	return nil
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
		Watches(&v1alpha1.ClusterUpgrade{}, everyRun, builder.WithPredicates(predicate.Funcs{UpdateFunc: leftQueue})).
		Watches(&batchv1.Job{}, itsRun).
		WatchesRawSource(source.Func(r.wakeOnChanges)).
		WithOptions(controller.Options{
			// One worker is what makes the queue of runs safe.
			MaxConcurrentReconciles: 1,
			// The default backs off for a quarter of an hour after the API server has been away.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, machine.BusyPoll),
		}).
		Complete(r)
}

func (r *reconciler) wakeOnChanges(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-r.Changes:
			case <-r.Recovery.Changes():
			}
			r.changed.Send()
			for _, request := range r.unendedRuns(ctx) {
				queue.Add(request)
			}
			_ = sleep.For(ctx, kube.BatchPause(len(r.Nodes.Nodes())))
		}
	}()
	return nil
}

func (r *reconciler) unendedRuns(ctx context.Context) []reconcile.Request {
	var runs v1alpha1.ClusterUpgradeList
	if err := r.env.Cache.List(ctx, &runs, client.UnsafeDisableDeepCopy); err != nil {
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

func leftQueue(update event.UpdateEvent) bool {
	before, _ := update.ObjectOld.(*v1alpha1.ClusterUpgrade)
	after, _ := update.ObjectNew.(*v1alpha1.ClusterUpgrade)
	return runstate.HoldsQueue(before) && !runstate.HoldsQueue(after)
}
