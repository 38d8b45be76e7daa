package upgrader

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/schedule"
)

// scheduledStart is what a pass knows once it has looked.
type scheduledStart struct {
	result scheduleResult
	// wanted is nil if there is nothing to start.
	wanted *v1alpha1.ClusterUpgradeSpec
	tick   time.Time
	due    bool
}

// start creates the tick's run if one is wanted and may start, and returns the pass's final word.
func (r *scheduleReconciler) start(ctx context.Context, s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade, start scheduledStart) (v1alpha1.ScheduleReason, string) {
	name := schedule.RunName(s.Name, start.tick)
	// The run is already there if we were killed between creating it and storing the status.
	created := slices.ContainsFunc(runs, func(run v1alpha1.ClusterUpgrade) bool { return run.Name == name })
	if !created && start.wanted == nil {
		return start.result.reason, start.result.message
	}
	// With no owner reference, deleting the schedule cannot abort a run halfway.
	run := &v1alpha1.ClusterUpgrade{Spec: ptr.Deref(start.wanted, v1alpha1.ClusterUpgradeSpec{}), ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{v1alpha1.ScheduleLabel: s.Name},
	}}
	open := slices.IndexFunc(runs, func(other v1alpha1.ClusterUpgrade) bool { return runstate.GoesBefore(&other, run) })
	switch {
	case created:
	case open >= 0:
		return v1alpha1.ScheduleRunActive, fmt.Sprintf("No run starts until %s has ended.", runs[open].Name)
	case !start.due:
		return start.result.reason, start.result.message
	default:
		if err := r.client.Create(ctx, run); err != nil {
			return v1alpha1.ScheduleStartFailed, fmt.Sprintf("Run %s could not be created: %v", name, err)
		}
	}
	s.Status.LastRun = name
	return v1alpha1.ScheduleRunActive, fmt.Sprintf("Started run %s.", name)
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
