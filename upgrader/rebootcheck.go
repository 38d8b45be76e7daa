package upgrader

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/rebootmark"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
	"github.com/nodegate/nodegate/upgrader/internal/steps"
)

// mostChecked bounds the nodes that are being asked at once.
const mostChecked = 10

// rebootChecker has each Reboots schedule ask its nodes, round after round, whether they need a reboot.
// A round is kept in memory: a new leader begins it again, which costs only some Jobs.
type rebootChecker struct {
	Options
	env    steps.Env
	rounds map[string]*checkRound
}

type checkRound struct {
	began time.Time
	// uid and generation are those of the schedule when it began.
	uid        types.UID
	generation int64
	// left are the nodes that have yet to be asked, and asking tells since when each of the others is.
	left   []string
	asking map[string]time.Time
}

func setupRebootChecks(mgr ctrl.Manager, opts Options, env steps.Env) error {
	return ctrl.NewControllerManagedBy(mgr).Named("rebootcheck").
		For(&v1alpha1.UpgradeSchedule{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{
			ReconciliationTimeout: passTimeout,
			RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](machine.QuickPoll, scheduleRetry),
		}).
		Complete(&rebootChecker{Options: opts, env: env, rounds: map[string]*checkRound{}})
}

func (r *rebootChecker) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	schedule := &v1alpha1.UpgradeSchedule{}
	if err := r.env.Client.Get(ctx, request.NamespacedName, schedule); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("reading the schedule: %w", err)
	}
	if !runstate.ChecksReboots(schedule) {
		delete(r.rounds, request.Name)
		return ctrl.Result{}, nil
	}
	if !r.canJudge() {
		return ctrl.Result{RequeueAfter: machine.QuickPoll}, nil
	}
	check := &steps.RebootCheck{Env: &r.env, Schedule: schedule, Objects: r.objects()}
	round, now := r.rounds[request.Name], r.Clock.Now()
	// An edit may have mended what the last round failed at.
	isEdited := round != nil && (round.uid != schedule.UID || round.generation != schedule.Generation)
	if round == nil || isEdited || round.isOver() {
		if left := runstate.NextRebootCheck(schedule).Sub(now); left > 0 && !isEdited {
			r.rounds[request.Name] = &checkRound{uid: schedule.UID, generation: schedule.Generation}
			return ctrl.Result{RequeueAfter: min(left, runstate.CheckEvery(schedule))}, nil
		}
		if err := check.DeleteJobs(ctx, func(string) bool { return false }); err != nil {
			return ctrl.Result{}, err
		}
		round = newCheckRound(check, now)
		r.rounds[request.Name] = round
	}
	check.Began = round.began
	if err := r.advance(ctx, check, round); err != nil {
		return ctrl.Result{}, err
	}
	if !round.isOver() {
		return ctrl.Result{RequeueAfter: machine.QuickPoll}, nil
	}
	patch := client.MergeFrom(schedule.DeepCopy())
	schedule.Status.LastRebootCheckTime = new(metav1.NewTime(r.Clock.Now()))
	if err := r.env.Client.Status().Patch(ctx, schedule, patch); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("storing the time of the check: %w", err)
	}
	return ctrl.Result{RequeueAfter: runstate.CheckEvery(schedule)}, nil
}

func newCheckRound(check *steps.RebootCheck, now time.Time) *checkRound {
	round := &checkRound{began: now, uid: check.Schedule.UID, generation: check.Schedule.Generation, asking: map[string]time.Time{}}
	view := check.View()
	for _, node := range view.Nodes {
		if view.Covers(node) {
			round.left = append(round.left, node.Name)
		}
	}
	return round
}

func (c *checkRound) isOver() bool { return len(c.left) == 0 && len(c.asking) == 0 }

func (r *rebootChecker) advance(ctx context.Context, check *steps.RebootCheck, round *checkRound) error {
	for len(round.left) > 0 && len(round.asking) < mostChecked {
		round.asking[round.left[0]], round.left = r.Clock.Now(), round.left[1:]
	}
	_, snapshot := r.Admitter.View(nil)
	asked := len(round.asking)
	for _, name := range slices.Sorted(maps.Keys(round.asking)) {
		node := check.Objects.NodeNamed(name)
		if node != nil && !slices.ContainsFunc(snapshot.Slots[name].Claims, mayRestartSoon) {
			found, isOver := checkNodeForReboot(ctx, check, node, round.asking[name])
			if !isOver {
				continue
			}
			mark := rebootmark.After(node, check.Schedule.Name, found, r.Clock.Now().UTC().Truncate(time.Second))
			if err := setRebootMark(ctx, r.env.Client, node, mark); err != nil {
				return err
			}
		}
		delete(round.asking, name)
	}
	if len(round.asking) == asked {
		return nil
	}
	return check.DeleteJobs(ctx, func(node string) bool { return !round.asking[node].IsZero() })
}

func checkNodeForReboot(ctx context.Context, check *steps.RebootCheck, node *corev1.Node, since time.Time) (found rebootmark.Finding, isOver bool) {
	if !kube.NodeReady(node) {
		return rebootmark.Finding{Problem: "the node is not Ready"}, true
	}
	found, isOver = check.Ask(ctx, node, since)
	found.Problem = words.Line(found.Problem, 300)
	return found, isOver
}

// mayRestartSoon is false of a node that is only kept out of service, which may last for weeks.
func mayRestartSoon(claim gates.Claim) bool {
	return claim.Operation != gates.OperationCordon && claim.Operation != gates.OperationTake
}

// setRebootMark takes the annotation off for the zero Mark. It writes nothing if the node has the mark already.
func setRebootMark(ctx context.Context, writer client.Writer, node *corev1.Node, mark rebootmark.Mark) error {
	text := mark.Text()
	if text == node.Annotations[rebootmark.Annotation] {
		return nil
	}
	value := []byte("null")
	if text != "" {
		value, _ = json.Marshal(text) // A string has a JSON form.
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, rebootmark.Annotation, value)
	if err := writer.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("marking %s: %w", node.Name, err)
	}
	return nil
}
