package upgrader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/nodecondition"
	"github.com/nodegate/nodegate/internal/rebootmark"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// outlookWriter shows on each Node what is to come: its planned maintenance, and its pending reboot.
type outlookWriter struct {
	Options
	client   client.Client
	writer   nodecondition.Writer
	requests func(context.Context) []*v1alpha1.NodeRequest
}

var outlookConditions = []corev1.NodeConditionType{corev1.NodeMaintenancePlanned, rebootmark.Condition}

// Start runs on the leader.
func (w *outlookWriter) Start(ctx context.Context) error {
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, passTimeout)
		defer cancel()
		err := w.write(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot write the conditions of Nodes; will keep trying")
		}
		failing = err != nil
	}, 2*machine.QuickPoll)
	return nil
}

func (w *outlookWriter) write(ctx context.Context) error {
	var runs v1alpha1.ClusterUpgradeList
	var schedules v1alpha1.UpgradeScheduleList
	if err := errors.Join(w.client.List(ctx, &runs, client.UnsafeDisableDeepCopy), w.client.List(ctx, &schedules)); err != nil || !w.Nodes.HasReadNodes() {
		return err
	}
	nodes, now := w.Nodes.Nodes(), w.Clock.Now()
	o := newOutlook(nodes, kube.PointersTo(runs.Items), kube.PointersTo(schedules.Items), w.requests(ctx))
	var changes []nodecondition.Change
	for _, node := range nodes {
		mark := o.markOf(node)
		if mark == (rebootmark.Mark{}) {
			if err := setRebootMark(ctx, w.client, node, mark); err != nil {
				return err
			}
		}
		if change, differs := nodecondition.Diff(node, outlookConditions, o.conditionsOf(node, &mark), now); differs {
			changes = append(changes, change)
		}
	}
	return w.writer.Write(ctx, changes)
}

// outlook is what runs, requests and schedules have in store for the nodes.
type outlook struct {
	// planned is by node, and the others by schedule.
	planned map[string]corev1.NodeCondition
	scopes  map[string]*cluster.View
	waits   map[string]corev1.NodeCondition
}

func newOutlook(nodes []*corev1.Node, runs []*v1alpha1.ClusterUpgrade, schedules []*v1alpha1.UpgradeSchedule, asked []*v1alpha1.NodeRequest) *outlook {
	o := &outlook{planned: map[string]corev1.NodeCondition{}, scopes: map[string]*cluster.View{}, waits: map[string]corev1.NodeCondition{}}
	runs = slices.DeleteFunc(runs, func(run *v1alpha1.ClusterUpgrade) bool {
		return !runstate.IsOpen(run) || runstate.Aborting(run) || runstate.GivenUp(run)
	})
	for _, run := range runs {
		if !run.Status.Plan.Complete || run.Status.Plan.Blocked() {
			continue
		}
		view := cluster.NewView(run, cluster.Objects{Nodes: nodes})
		planned := nodecondition.True(corev1.NodeMaintenancePlanned, "Run", "run "+run.Name+" will take it")
		for _, node := range view.Planned() {
			if !view.IsActive(node.Name) {
				o.planned[node.Name] = planned
			}
		}
	}
	for _, request := range slices.Backward(runstate.InLineOrder(asked)) {
		if request.Status.Phase == v1alpha1.RequestWaiting {
			o.planned[request.Spec.Node] = nodecondition.True(corev1.NodeMaintenancePlanned, "Request",
				fmt.Sprintf("%s has asked for it by request %s: %s", request.Spec.Author.User, request.Name, request.Spec.Reason))
		}
	}
	for _, schedule := range schedules {
		if runstate.ChecksReboots(schedule) {
			o.scopes[schedule.Name] = cluster.NewView(&v1alpha1.ClusterUpgrade{Spec: v1alpha1.ClusterUpgradeSpec{RunSettings: schedule.Spec.Template}}, cluster.Objects{})
			o.waits[schedule.Name] = whyRebootsWait(schedule, runs)
		}
	}
	return o
}

// whyRebootsWait changes seldom, since each change is a write to every node that waits.
func whyRebootsWait(schedule *v1alpha1.UpgradeSchedule, openRuns []*v1alpha1.ClusterUpgrade) corev1.NodeCondition {
	waits := func(reason, format string, args ...any) corev1.NodeCondition {
		return nodecondition.True(rebootmark.Condition, reason, fmt.Sprintf(format, args...))
	}
	for _, run := range openRuns {
		if status := &run.Status; status.Phase == v1alpha1.PhaseFailed || status.Phase == v1alpha1.PhasePaused || status.AwaitingApproval != "" {
			return waits("RunStopped", "run %s waits for a person", run.Name)
		}
	}
	switch {
	case len(openRuns) > 0:
		return waits("AwaitingRun", "it waits for run %s; see: nodegate status %[1]s", openRuns[0].Name)
	case schedule.Spec.Suspend:
		return waits("ScheduleSuspended", "schedule %s is suspended", schedule.Name)
	case meta.IsStatusConditionFalse(schedule.Status.Conditions, v1alpha1.ReadyCondition):
		return waits("ScheduleNotReady", "schedule %s cannot start a run", schedule.Name)
	}
	return waits("AwaitingTick", "it waits for the next tick of schedule %s", schedule.Name)
}

// markOf drops a mark that no schedule would ever renew.
func (o *outlook) markOf(node *corev1.Node) rebootmark.Mark {
	mark := rebootmark.Of(node)
	if scope := o.scopes[mark.Schedule]; scope == nil || !scope.Covers(node) {
		return rebootmark.Mark{}
	}
	return mark
}

func (o *outlook) conditionsOf(node *corev1.Node, mark *rebootmark.Mark) (conditions []corev1.NodeCondition) {
	if planned, is := o.planned[node.Name]; is && kube.NodeCondition(node, corev1.NodeMaintenanceInProgress).Status != corev1.ConditionTrue {
		conditions = append(conditions, planned)
	}
	switch reboot := o.waits[mark.Schedule]; {
	case mark.IsRequired():
		reboot.LastTransitionTime = metav1.NewTime(mark.RequiredSince)
		conditions = append(conditions, reboot)
	case mark.IsUnknown():
		reboot = nodecondition.True(rebootmark.Condition, "CheckFailed", mark.Problem)
		reboot.Status, reboot.LastTransitionTime = corev1.ConditionUnknown, metav1.NewTime(mark.UnknownSince)
		conditions = append(conditions, reboot)
	}
	return conditions
}
