package upgrader

import (
	"cmp"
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
	"github.com/nodegate/nodegate/internal/schedule"
)

const defaultHistoryLimit = 3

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
	open := slices.IndexFunc(runs, func(other v1alpha1.ClusterUpgrade) bool { return goesBefore(&other, run) })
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
	return ok && isOpen(run) && !givenUp(run)
}

// givenUp is true of a failed run that holds no other.
func givenUp(run *v1alpha1.ClusterUpgrade) bool {
	return run.Status.Phase == v1alpha1.PhaseFailed && !holdsTurn(run)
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
	for _, run := range slices.Concat(pastHistoryLimit(s, runs), superseded(s, runs)) {
		if len(r.claimedBy(run.Name)) > 0 {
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

// superseded returns the schedule's failed runs whose work a later one has taken over.
func superseded(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	return slices.DeleteFunc(pointersTo(runs), func(run *v1alpha1.ClusterUpgrade) bool {
		return run.Labels[v1alpha1.ScheduleLabel] != s.Name || run.Name == s.Status.LastRun || run.Spec.PlanOnly || !givenUp(run)
	})
}

// pastHistoryLimit returns the schedule's ended runs but for the newest few.
func pastHistoryLimit(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	// The run of a tick that is still due is the only record that the tick was acted on.
	pending := ""
	if tick := s.Status.NextScheduleTime; tick != nil {
		pending = schedule.RunName(s.Name, tick.Time)
	}
	var ended []*v1alpha1.ClusterUpgrade
	for i := range runs {
		if run := &runs[i]; run.Labels[v1alpha1.ScheduleLabel] == s.Name && run.Status.Phase.Ended() && run.Name != pending {
			ended = append(ended, run)
		}
	}
	slices.SortFunc(ended, func(x, y *v1alpha1.ClusterUpgrade) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	return ended[:max(len(ended)-int(ptr.Deref(s.Spec.HistoryLimit, defaultHistoryLimit)), 0)]
}
