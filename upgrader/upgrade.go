package upgrader

import (
	"context"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/jobs"
)

// upgrade waits for its Job to end. It has worked if the node shows the version and the work reported no failure.
func (t *task) upgrade(ctx context.Context) (outcome, error) {
	spec := &t.run.Spec
	// A restart before the upgrade has ended is not the reboot that follows it.
	t.state.BootID = t.node.Status.NodeInfo.BootID
	j := t.executorJob(t.work(jobs.Upgrade), host.Task{Upgrade: &host.Upgrade{
		Version: t.target(), Apply: t.state.Role == v1alpha1.RoleFirstControlPlane,
		ApplyFlags: spec.Kubeadm.ApplyFlags, NodeFlags: spec.Kubeadm.NodeFlags,
	}})
	if err := t.findJob(ctx, j); err != nil {
		return outcome{}, err
	}
	upgraded, err := t.upgraded(ctx)
	switch {
	case err != nil:
		return outcome{}, err
	case !j.started() && upgraded:
		return done, nil
	case !j.started():
		if out, err := t.park(ctx); err != nil || out.result != resultDone {
			return out, err
		}
		return t.disrupt(ctx, j)
	}

	out, err := t.followJob(ctx, j)
	switch {
	case out.result == resultFailed && upgraded && j.lostTouch(t.node.Name):
		t.note("%s is at %s although its Job was cut off: %s", t.node.Name, t.target(), out.message)
		return done, err
	case out.result == resultFailed:
		t.state.NeedsRetry = upgraded
	case out.result == resultDone && !upgraded && err == nil:
		out = busy("Job %s has succeeded, but the node is not at %s", j.job.Name, t.target()).within(2 * quickPoll)
		out.job = j.job.Name
		return bound(out, jobs.EndTime(j.job), verifyTimeout(spec)), nil
	}
	return out, err
}

// upgraded reports whether the kubelet and the node's control-plane components are at the hop's version.
func (t *task) upgraded(ctx context.Context) (bool, error) {
	if t.state.Role != v1alpha1.RoleWorker {
		if err := t.readControlPlane(ctx); err != nil {
			return false, err
		}
	}
	return !t.behind(t.node, t.target()) && len(missingComponents(t.state.Components, t.componentsOn(t.node.Name))) == 0, nil
}
