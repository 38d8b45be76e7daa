package steps

import (
	"context"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// upgradeNode waits for its Job to end. It has worked if the node shows the version and the work reported no failure.
func upgradeNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	spec := s.spec
	// A restart before the upgrade has ended is not the reboot that follows it.
	s.record.BootID = s.node.Status.NodeInfo.BootID
	j := executorJob(s, workOf(s, jobs.Upgrade), host.Task{Upgrade: &host.Upgrade{
		Version: s.view.Target(), Apply: s.record.Role == v1alpha1.RoleFirstControlPlane,
		ApplyFlags: spec.Kubeadm.ApplyFlags, NodeFlags: spec.Kubeadm.NodeFlags,
	}})
	if err := findJob(ctx, s, j); err != nil {
		return machine.Outcome{}, err
	}
	upgraded, err := isUpgraded(ctx, s)
	switch {
	case err != nil:
		return machine.Outcome{}, err
	case !j.started() && upgraded:
		return machine.Done, nil
	case !j.started():
		if out, err := scaleDown(ctx, s); err != nil || !out.IsDone() {
			return out, err
		}
		return disrupt(ctx, s, j)
	}

	out, err := followJob(ctx, s, j)
	switch {
	case out.Result == machine.ResultFailed && upgraded && j.lostTouch(s.node.Name):
		s.note("%s is at %s although its Job was cut off: %s", s.node.Name, s.view.Target(), out.Message)
		return machine.Done, err
	case out.Result == machine.ResultFailed:
		s.record.NeedsRetry = upgraded
	case out.IsDone() && !upgraded && err == nil:
		out = machine.Busy("Job %s has succeeded, but the node is not at %s", j.job.Name, s.view.Target()).Within(2 * machine.QuickPoll)
		out.Job = j.job.Name
		return out.Limited(runstate.VerifyTimeout(spec), jobs.EndTime(j.job), s.now()), nil
	}
	return out, err
}

// isUpgraded reports whether the kubelet and the node's control-plane components are at the hop's version.
func isUpgraded(ctx context.Context, s *scope) (bool, error) {
	if s.record.Role != v1alpha1.RoleWorker {
		if _, err := readControlPlane(ctx, s); err != nil {
			return false, err
		}
	}
	return !s.view.Behind(s.node, s.view.Target()) && len(cluster.MissingComponents(s.record.Components, s.view.ComponentsOn(s.node.Name))) == 0, nil
}
