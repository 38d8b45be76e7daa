package upgrader

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
	"github.com/nodegate/nodegate/upgrader/internal/schedule"
)

// scheduleRetry is the pause before a failed look-up or start is tried again.
const scheduleRetry = time.Minute

// scheduleReconciler acts on UpgradeSchedules. It looks for releases on each
// pass, and starts a run only on a pass that finds a tick due.
type scheduleReconciler struct {
	Options
	client client.Client
	// live reads past the cache: a stale schedule would repeat a tick, and a stale list would hide a run.
	live   client.Reader
	events events.EventRecorder
}

func setupSchedules(mgr ctrl.Manager, opts Options) error {
	if err := metrics.Registry.Register(scheduleCollector{mgr.GetCache()}); err != nil {
		return fmt.Errorf("registering the schedules' metrics: %w", err)
	}
	r := &scheduleReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("nodegate"), Options: opts}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.UpgradeSchedule{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.ClusterUpgrade{}, handler.EnqueueRequestsFromMapFunc(r.everySchedule), builder.WithPredicates(whenRunIsOver)).
		// One worker, so that each schedule sees the run that another has just started.
		WithOptions(controller.Options{MaxConcurrentReconciles: 1, ReconciliationTimeout: 2 * time.Minute}).
		Complete(r)
}

// Reconcile makes one pass over a schedule, stores the result, and only then tells of it.
func (r *scheduleReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if !r.Nodes.HasReadNodes() {
		return ctrl.Result{RequeueAfter: machine.QuickPoll / 10}, nil
	}
	s := &v1alpha1.UpgradeSchedule{}
	if err := r.live.Get(ctx, request.NamespacedName, s); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var runs v1alpha1.ClusterUpgradeList
	if err := r.live.List(ctx, &runs); err != nil {
		return ctrl.Result{}, fmt.Errorf("listing runs: %w", err)
	}
	before := s.Status.DeepCopy()
	result := r.pass(ctx, s, runs.Items, r.Clock.Now().Truncate(time.Second))
	result.record(s)
	if err := r.store(ctx, s, before); err != nil {
		return ctrl.Result{}, fmt.Errorf("storing the schedule's status: %w", err)
	}
	log.FromContext(ctx).Info("Decided", "reason", result.reason, "message", result.message)
	r.announce(s, before, result)
	if err := r.prune(ctx, s, runs.Items); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: untilNextSchedulePass(s, r.Clock.Now())}, nil
}

func (r *scheduleReconciler) store(ctx context.Context, s *v1alpha1.UpgradeSchedule, before *v1alpha1.UpgradeScheduleStatus) error {
	// A look-up that a shutdown cut short has not failed.
	if ctx.Err() != nil || equality.Semantic.DeepEqual(before, &s.Status) {
		return ctx.Err()
	}
	return storeStatus(ctx, r.client, s)
}

// untilNextSchedulePass is zero, for never, when only an edit can change anything.
func untilNextSchedulePass(s *v1alpha1.UpgradeSchedule, now time.Time) time.Duration {
	if s.Status.NextScheduleTime == nil {
		return 0
	}
	wait := s.Status.NextScheduleTime.Sub(now)
	ready := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ReadyCondition)
	if ready.Status != metav1.ConditionTrue && (wait <= 0 || wait > scheduleRetry) {
		return scheduleRetry
	}
	if ready.Reason == string(v1alpha1.ScheduleRequirementNotMet) && wait <= 0 {
		cron, _ := schedule.ParseCron(s.Spec.Schedule, s.Spec.TimeZone) // It has given the tick.
		wait = min(scheduleRetry, cron.Next(now).Sub(now))
	}
	return max(wait, time.Millisecond)
}

// whenRunIsOver passes the moment at which the cluster's versions have settled and there is history to prune.
var whenRunIsOver = predicate.TypedFuncs[client.Object]{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool { return isOpenRun(e.ObjectOld) && !isOpenRun(e.ObjectNew) },
	DeleteFunc: func(e event.DeleteEvent) bool { return isOpenRun(e.Object) },
}

func isOpenRun(object client.Object) bool {
	run, ok := object.(*v1alpha1.ClusterUpgrade)
	return ok && runstate.IsOpen(run) && !runstate.GivenUp(run)
}

func (r *scheduleReconciler) everySchedule(ctx context.Context, _ client.Object) []ctrl.Request {
	var schedules v1alpha1.UpgradeScheduleList
	if err := r.client.List(ctx, &schedules); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Schedules will notice the end of a run only at their next tick")
	}
	requests := make([]ctrl.Request, len(schedules.Items))
	for i := range schedules.Items {
		requests[i].Name = schedules.Items[i].Name
	}
	return requests
}

func (r *scheduleReconciler) prune(ctx context.Context, s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) error {
	for _, run := range schedule.Obsolete(s, runs) {
		if len(r.Admitter.ClaimedBy(slots.Run(run.Name))) > 0 {
			// The run is why a lost node fills the budget.
			continue
		}
		// The version keeps a run that someone has just retried.
		err := r.client.Delete(ctx, run, client.Preconditions{UID: &run.UID, ResourceVersion: &run.ResourceVersion})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting the old run %s: %w", run.Name, err)
		}
	}
	return nil
}

// announce tells of what differs from the status that was stored before, so a restart repeats nothing.
func (r *scheduleReconciler) announce(s *v1alpha1.UpgradeSchedule, before *v1alpha1.UpgradeScheduleStatus, result scheduleResult) {
	tell := func(kind, reason, text string) {
		r.events.Eventf(s, nil, kind, reason, "Schedule", "%s", text)
		r.Notify(fmt.Sprintf("Schedule %s: %s", s.Name, text))
	}
	if len(result.news) > 0 {
		tell(corev1.EventTypeNormal, "ReleaseFound", fmt.Sprintf("Found Kubernetes %s. %s", strings.Join(result.news, " and "), result.message))
	}
	last := meta.FindStatusCondition(before.Conditions, v1alpha1.ReadyCondition)
	switch {
	case last != nil && last.Reason == string(result.reason):
	case !result.reason.Ready():
		tell(corev1.EventTypeWarning, string(result.reason), result.message)
	case result.reason == v1alpha1.ScheduleRequirementNotMet && len(result.news) == 0:
		tell(corev1.EventTypeNormal, string(result.reason), result.message)
	}
	// The run sends its own notification.
	if s.Status.LastRun != before.LastRun {
		r.events.Eventf(s, nil, corev1.EventTypeNormal, "RunStarted", "Schedule", "Started run %s.", s.Status.LastRun)
	}
}
