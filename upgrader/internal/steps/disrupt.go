package steps

import (
	"context"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// runDisruptiveJob is runJob for work that cannot be undone.
func runDisruptiveJob(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	if err := findJob(ctx, s, j); err != nil {
		return machine.Outcome{}, err
	}
	if !j.started() {
		return disrupt(ctx, s, j)
	}
	if yieldsToAutoscaler(s) {
		return machine.Outcome{Result: machine.ResultYield}, nil
	}
	return followJob(ctx, s, j)
}

// disrupt starts the Job of a step that may take the node down. What allowed
// that may be days old by now, so it looks at all of it again.
func disrupt(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	// A unit on the host outlives a deleted Job, so it is followed to its end whatever else is asked.
	if j.builtIn && s.at.Job != "" {
		return startJob(ctx, s, j)
	}
	checks := []step{stillWanted, drainNamesake, stillCordoned, confirmSlot, reconsider, controlPlaneCanSpare, keepOldNode}
	if j.work.Step == jobs.Upgrade || j.work.Step == jobs.Remove {
		checks = append(checks, stillSaved)
	}
	if out, err := firstObjection(ctx, s, checks...); err != nil || !out.IsDone() {
		return out, err
	}
	if err := recordBoot(ctx, s); err != nil {
		return machine.Outcome{}, err
	}
	// Last, so that the least time lies between this look and the Job.
	if out, err := noneLost(ctx, s); err != nil || !out.IsDone() {
		return out, err
	}
	return startJob(ctx, s, j)
}

func stillWanted(_ context.Context, s *scope) (machine.Outcome, error) {
	failure := s.view.Run.Status.Failure
	loss := (failure != nil && failure.Reason == v1alpha1.ReasonNodeLost) || len(s.view.GoneMembers()) > 0
	switch {
	case runstate.MustLeave(s.view.Run, s.record) || loss:
		return machine.Leave, nil
	case yieldsToAutoscaler(s):
		return machine.Outcome{Result: machine.ResultYield}, nil
	}
	return machine.Done, nil
}

// yieldsToAutoscaler is true of a drained node that is being removed while it is still as the run found it.
func yieldsToAutoscaler(s *scope) bool {
	unchanged := kube.NodeReady(s.node) && !s.rebooted() && s.node.Status.NodeInfo.KubeletVersion == s.record.FromVersion
	return cluster.BeingRemoved(s.node) && unchanged && s.spec.Executor.Replace == nil
}

func stillCordoned(_ context.Context, s *scope) (machine.Outcome, error) {
	if !s.gone && !s.node.Spec.Unschedulable {
		// Someone has uncordoned the node, and pods may have returned.
		return machine.Outcome{Result: machine.ResultUncordoned}, nil
	}
	return machine.Done, nil
}
