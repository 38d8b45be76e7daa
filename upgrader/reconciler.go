package upgrader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/internal/finalizer"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
	"github.com/nodegate/nodegate/upgrader/internal/steps"
)

// passTimeout frees a pass from requests that hang while etcd restarts.
const passTimeout = time.Minute

// reconciler drives the machine: it observes, stores what was decided, and has the actions done.
type reconciler struct {
	Options
	env    steps.Env
	events events.EventRecorder
	// changed passes on to the requests what has woken the runs.
	changed sleep.Signal
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()

	wake, err := r.reconcile(ctx, request.Name)
	if apierrors.IsConflict(err) {
		// Someone edited the run during the pass.
		return ctrl.Result{RequeueAfter: machine.AtOnce}, nil
	}
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{RequeueAfter: wake}, nil
}

func (r *reconciler) reconcile(ctx context.Context, name string) (time.Duration, error) {
	run := &v1alpha1.ClusterUpgrade{}
	if err := r.env.Client.Get(ctx, client.ObjectKey{Name: name}, run); err != nil {
		return 0, fmt.Errorf("reading the run: %w", err)
	}
	if run.Spec.PlanOnly && (run.Status.Phase.Ended() || run.Status.Phase == v1alpha1.PhaseFailed) {
		return r.expirePlan(ctx, run)
	}
	if run.Status.Phase.Ended() {
		return r.tidyEnded(ctx, run)
	}
	if !run.Spec.PlanOnly && run.DeletionTimestamp == nil {
		if err := finalizer.Add(ctx, r.env.Client, run, v1alpha1.UndoFinalizer); err != nil {
			return 0, err
		}
	}
	if !r.Nodes.HasReadNodes() {
		return machine.QuickPoll / 10, nil
	}
	return r.pass(ctx, run)
}

// pass follows the machine's decisions until one says when to wake.
func (r *reconciler) pass(ctx context.Context, run *v1alpha1.ClusterUpgrade) (time.Duration, error) {
	stored, seen := run.Status.DeepCopy(), machine.Observations{Objects: r.objects()}
	var moves []machine.Move
	for ctx.Err() == nil {
		decision := machine.Next(run, seen, r.Clock.Now())
		run.Status, moves = decision.Status, append(moves, decision.Moves...)
		var report machine.Report
		for _, action := range decision.Actions {
			if action.Kind == machine.Store {
				if err := r.store(ctx, run, stored, moves); err != nil {
					return 0, err
				}
				stored, moves = run.Status.DeepCopy(), nil
				continue
			}
			report = steps.Do(ctx, &r.env, action)
			logAction(ctx, &action, &report)
			if report.Err != nil && action.Kind.EndsPassOnError() {
				return 0, report.Err
			}
		}
		if decision.Wake > 0 {
			return decision.Wake, nil
		}
		seen = decision.Observed(report)
	}
	return 0, ctx.Err()
}

// store is the one place that writes a run's status. Events, notifications and the log
// follow the write, so a restart repeats none.
func (r *reconciler) store(ctx context.Context, run *v1alpha1.ClusterUpgrade, stored *v1alpha1.ClusterUpgradeStatus, moves []machine.Move) error {
	if equality.Semantic.DeepEqual(stored, &run.Status) || ctx.Err() != nil {
		return ctx.Err()
	}
	sent := run.DeepCopy()
	if err := storeStatus(ctx, r.env.Client, sent); err != nil {
		return fmt.Errorf("storing the status: %w", err)
	}
	run.ResourceVersion = sent.ResourceVersion
	logDecision(ctx, &run.Status, moves)
	for _, announcement := range machine.Announcements(stored, run) {
		r.announce(run, announcement)
	}
	return nil
}

// tidyEnded drops the finalizer whatever else fails, so that a deletion always ends.
func (r *reconciler) tidyEnded(ctx context.Context, run *v1alpha1.ClusterUpgrade) (time.Duration, error) {
	awaitsLostNode, err := steps.TidyEnded(ctx, &r.env, cluster.NewView(run, r.objects()))
	err = errors.Join(err, finalizer.Remove(ctx, r.env.Client, run, v1alpha1.UndoFinalizer))
	if awaitsLostNode {
		return machine.BusyPoll, err
	}
	return 0, err
}

// expirePlan deletes a plan that a killed command line has left. One with a name of its own is somebody's to keep.
func (r *reconciler) expirePlan(ctx context.Context, run *v1alpha1.ClusterUpgrade) (time.Duration, error) {
	if run.GenerateName == "" {
		return r.tidyEnded(ctx, run)
	}
	if left := run.Status.Since.Add(time.Hour).Sub(r.Clock.Now()); left > 0 {
		return left, nil
	}
	return 0, r.env.Client.Delete(ctx, run)
}

func (r *reconciler) announce(run *v1alpha1.ClusterUpgrade, a machine.Announcement) {
	r.events.Eventf(run, nil, eventType(a.Warning), a.Reason, "Run", "%s", words.Truncate(a.Text, maxEventNote))
	if a.News {
		r.Notify(fmt.Sprintf("Run %s: %s", run.Name, a.Text))
	}
}

// logDecision tells of a status that has been stored.
func logDecision(ctx context.Context, status *v1alpha1.ClusterUpgradeStatus, moves []machine.Move) {
	logger := log.FromContext(ctx)
	for _, move := range moves {
		logger.Info("A node changed phase", "node", move.Node, "from", move.From, "to", move.To, "event", move.Event)
	}
	logger.Info("Decided", "phase", status.Phase, "reason", status.Reason, "step", cmp.Or(status.Undo, &status.Step).Name, "message", status.Message)
}

func logAction(ctx context.Context, action *machine.Action, report *machine.Report) {
	node := cmp.Or(action.Node, &v1alpha1.ActiveNode{}).Name
	log.FromContext(ctx).V(1).Info("Acted", "action", action.Kind, "node", node, "result", report.Result, "message", report.Message, "err", report.Err)
}
