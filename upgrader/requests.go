package upgrader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
	"github.com/nodegate/nodegate/upgrader/internal/requests"
)

// theLine is the one key of all requests: each pass serves them all, in order.
var theLine = reconcile.Request{NamespacedName: client.ObjectKey{Name: "line"}}

// requestReconciler takes one step for each NodeRequest, and stores what came of it.
type requestReconciler struct {
	Options
	env     requests.Env
	events  events.EventRecorder
	changed sleep.Signal
}

func (r *requestReconciler) watch(mgr ctrl.Manager) error {
	toLine := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{theLine} })
	return ctrl.NewControllerManagedBy(mgr).Named("noderequest").
		Watches(&v1alpha1.NodeRequest{}, toLine, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(source.Func(r.wakeOnChanges)).
		WithOptions(controller.Options{
			ReconciliationTimeout: passTimeout,
			RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, machine.BusyPoll),
		}).
		Complete(r)
}

func (r *requestReconciler) wakeOnChanges(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	go func() {
		for sleep.Until(ctx, r.changed, machine.BusyPoll) == nil {
			if len(r.unended(ctx)) > 0 {
				// The delay keeps a busy cluster from causing a pass for each of its changes.
				queue.AddAfter(theLine, machine.QuickPoll/4)
			}
		}
	}()
	return nil
}

// unended answers from the cache.
func (r *requestReconciler) unended(ctx context.Context) (found []*v1alpha1.NodeRequest) {
	if r.Configuration == nil {
		return nil
	}
	var list v1alpha1.NodeRequestList
	_ = r.env.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy) // It fails only while the manager starts or stops.
	for _, request := range kube.PointersTo(list.Items) {
		if request.Status.Phase != v1alpha1.RequestEnded {
			found = append(found, request)
		}
	}
	return found
}

// ahead is for [cluster.Objects].
func (r *requestReconciler) ahead(active []string) string {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	return cmp.Or(requests.Ahead(r.unended(ctx), r.env.Judge, active), &v1alpha1.NodeRequest{}).Name
}

func (r *requestReconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	if !r.canJudge() {
		return ctrl.Result{RequeueAfter: machine.QuickPoll / 10}, nil
	}
	// Live, because a stale phase would repeat a step that has been undone.
	var list v1alpha1.NodeRequestList
	if err := r.env.Client.List(ctx, &list); err != nil {
		return ctrl.Result{}, fmt.Errorf("listing requests: %w", err)
	}
	var waiting []*v1alpha1.NodeRequest
	var soonest time.Duration
	for _, request := range runstate.InLineOrder(kube.PointersTo(list.Items)) {
		wake, err := r.serve(ctx, request, waiting)
		switch {
		case apierrors.IsConflict(err):
			wake = machine.AtOnce
		case err != nil:
			// Not returned, since its back-off would hold up the other requests.
			log.FromContext(ctx).Error(err, "Will try again", "request", request.Name)
			wake = machine.QuickPoll
		}
		if wake > 0 && (soonest == 0 || wake < soonest) {
			soonest = wake
		}
		if requests.IsWaiting(request) {
			waiting = append(waiting, request)
		}
	}
	return ctrl.Result{RequeueAfter: soonest}, nil
}

func (r *requestReconciler) serve(ctx context.Context, request *v1alpha1.NodeRequest, earlier []*v1alpha1.NodeRequest) (time.Duration, error) {
	stored := request.Status.DeepCopy()
	wake, err := requests.Step(ctx, &r.env, request, earlier)
	return wake, errors.Join(err, r.store(ctx, request, stored))
}

// store is the one place that writes a request's status. Events and notifications follow the write, so a restart repeats none.
func (r *requestReconciler) store(ctx context.Context, request *v1alpha1.NodeRequest, stored *v1alpha1.NodeRequestStatus) error {
	if equality.Semantic.DeepEqual(stored, &request.Status) {
		return nil
	}
	if err := storeStatus(ctx, r.env.Client, request); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("storing the status: %w", err))
	}
	log.FromContext(ctx).Info("Decided", "request", request.Name, "phase", request.Status.Phase, "reason", request.Status.Reason, "message", request.Status.Message)
	r.announce(request, stored)
	return nil
}

func (r *requestReconciler) announce(request *v1alpha1.NodeRequest, before *v1alpha1.NodeRequestStatus) {
	a, isNew := requests.AnnouncementOf(before, request)
	if !isNew {
		return
	}
	r.events.Eventf(request, nil, eventType(a.Warning), a.Reason, "Request", "%s", words.Truncate(request.Status.Message, maxEventNote))
	if a.News {
		r.Notify(a.Text)
	}
	if request.Status.Phase == v1alpha1.RequestEnded && r.RequestEnded != nil {
		r.RequestEnded(request)
	}
}
