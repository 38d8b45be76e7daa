package steps

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/rebootmark"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// RebootCheck asks nodes for their sentinel in a schedule's name, with the Jobs that its runs would use.
type RebootCheck struct {
	Env      *Env
	Schedule *v1alpha1.UpgradeSchedule
	Objects  cluster.Objects
	// Began tells this round's Jobs from those of the last.
	Began time.Time
}

// View is that of a run which does not exist. Its name labels the Jobs.
func (c *RebootCheck) View() *cluster.View {
	run := &v1alpha1.ClusterUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "check." + c.Schedule.Name, UID: c.Schedule.UID}}
	run.Spec.RunSettings = c.Schedule.Spec.Template
	run.Spec.Reboot = v1alpha1.RebootIfRequired
	return cluster.NewView(run, c.Objects)
}

// Ask starts or follows the node's Job, which it first tried to start at since.
func (c *RebootCheck) Ask(ctx context.Context, node *corev1.Node, since time.Time) (found rebootmark.Finding, isOver bool) {
	attempt := int32(c.Began.UnixMilli()) //nolint:gosec // It need only differ from the last.
	s := newScope(c.Env, machine.Action{View: c.View(), Step: &v1alpha1.Step{Since: metav1.NewTime(since), Attempt: attempt}}).on(node)
	s.jobOwner = jobs.OwnedBySchedule(c.Schedule)
	facts, out, err := probeNode(ctx, s, &host.Probe{})
	switch {
	case err != nil && s.left(probeTimeout) <= 0:
		found.Problem = err.Error()
	case err != nil || out.Result == machine.ResultBusy:
		return found, false
	case out.Result == machine.ResultFailed:
		found.Problem = out.Message
	}
	found.Required = facts.RebootRequired
	return found, true
}

// DeleteJobs deletes the check's Jobs, but for those of the nodes that keep picks.
func (c *RebootCheck) DeleteJobs(ctx context.Context, keep func(node string) bool) error {
	s := newScope(c.Env, machine.Action{View: c.View()})
	all, err := jobsIn(ctx, c.Env.Client, s.view.Namespace, s.view.Run)
	for i := 0; err == nil && i < len(all); i++ {
		if !keep(all[i].Annotations[v1alpha1.TargetNodeAnnotation]) {
			err = deleteJob(ctx, s, &all[i])
		}
	}
	return err
}
