package upgrader

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/jobs"
)

// confirmReboot asks again before the drain: the gates may have held the node
// for days, and someone else may have rebooted it meanwhile.
func (t *task) confirmReboot(ctx context.Context) (outcome, error) {
	out, err := t.readSentinel(ctx)
	if err == nil && out.result == resultDone && !t.state.Reboot {
		t.markUnneeded(t.node)
		return leave, nil
	}
	return out, err
}

func (t *task) readSentinel(ctx context.Context) (outcome, error) {
	facts, out, err := t.probe(ctx, nil)
	if err == nil && out.result == resultDone {
		t.state.Reboot = facts.RebootRequired
	}
	return out, err
}

func (t *task) rebooted() bool {
	current := t.node.Status.NodeInfo.BootID
	return current != "" && current != t.state.BootID
}

// reboot is proved by a new boot ID alone. Its Job may die with the node, or end long before the node goes down.
func (t *task) reboot(ctx context.Context) (outcome, error) {
	j := t.executorJob(t.work(jobs.Reboot), host.Task{Reboot: &host.Reboot{
		BootID: t.state.BootID, Delay: metav1.Duration{Duration: rebootDelay(&t.run.Spec)},
	}})
	if err := t.findJob(ctx, j); err != nil {
		return outcome{}, err
	}
	t.state.Touched = t.state.Touched || t.state.Upgrade || j.started()
	rebooted := t.rebooted()
	awaiting := busy("waiting for a new boot ID")
	switch {
	case rebooted && j.builtIn && j.job != nil && !jobs.Finished(j.job):
		return done, t.deleteJob(ctx, j.job)
	case rebooted && (j.builtIn || !j.started()):
		return done, nil
	case !j.started() && t.at.Job != "" && !j.builtIn:
		// The deleted Job may have given the order already, and a second would reboot the node twice.
		return busy("%s; Job %s was deleted, and is not repeated", awaiting.message, t.at.Job), nil
	case !j.started():
		return t.disrupt(ctx, j)
	}

	out, err := t.followJob(ctx, j)
	switch {
	case err != nil:
		return out, err
	case out.result == resultBusy && !rebooted:
		out.message = awaiting.message + ": " + out.message
	case out.result == resultBusy:
	case rebooted:
		return done, nil
	case out.result == resultDone:
		awaiting.job = out.job
		return awaiting, nil
	case j.builtIn && !j.lostTouch(t.node.Name):
		// The node has said why it will not reboot.
	case j.job != nil && jobs.Finished(j.job):
		out.result, out.reason, out.wake = resultBusy, "", 2*time.Second
		out.message = awaiting.message + " after: " + out.message
	}
	return out, nil
}
