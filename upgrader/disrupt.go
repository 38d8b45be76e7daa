package upgrader

import (
	"context"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/jobs"
)

// runDisruptiveJob is runJob for work that cannot be undone.
func (t *task) runDisruptiveJob(ctx context.Context, j *stepJob) (outcome, error) {
	if err := t.findJob(ctx, j); err != nil {
		return outcome{}, err
	}
	if !j.started() {
		return t.disrupt(ctx, j)
	}
	t.state.Touched = true
	if t.yieldToAutoscaler() {
		return leave, nil
	}
	return t.followJob(ctx, j)
}

// disrupt starts the Job of a step that may take the node down. What allowed
// that may be days old by now, so it looks at all of it again.
func (t *task) disrupt(ctx context.Context, j *stepJob) (outcome, error) {
	// A unit on the host outlives a deleted Job, so it is followed to its end whatever else is asked.
	if j.builtIn && t.at.Job != "" {
		return t.startJob(ctx, j)
	}
	checks := []action{(*task).stillWanted, (*task).drainNamesake, (*task).stillCordoned, (*task).confirmSlot, (*task).reconsider, (*task).spareable, (*task).keepOldNode}
	if j.work.Step == jobs.Upgrade || j.work.Step == jobs.Remove {
		checks = append(checks, with(stepSnapshotAgain, (*task).stillSaved))
	}
	if out, err := t.firstObjection(ctx, checks...); err != nil || out.result != resultDone {
		return out, err
	}
	if err := t.recordBoot(ctx); err != nil {
		return outcome{}, err
	}
	// Last, so that the least time lies between this look and the Job.
	if out, err := t.noneLost(ctx); err != nil || out.result != resultDone {
		return out, err
	}
	out, err := t.startJob(ctx, j)
	t.state.Touched = t.state.Touched || t.at.Job != ""
	return out, err
}

func (t *task) firstObjection(ctx context.Context, checks ...action) (outcome, error) {
	for _, check := range checks {
		if out, err := check(t, ctx); err != nil || out.result != resultDone {
			return out, err
		}
	}
	return done, nil
}

func (t *task) stillWanted(context.Context) (outcome, error) {
	failure := t.run.Status.Failure
	loss := (failure != nil && failure.Reason == v1alpha1.ReasonNodeLost) || len(t.goneMembers()) > 0
	if mustLeave(t.run, t.state) || loss || t.yieldToAutoscaler() {
		return leave, nil
	}
	return done, nil
}

// yieldToAutoscaler stops answering for a drained node that is being removed while it is still as the run found it.
func (t *task) yieldToAutoscaler() bool {
	unchanged := isReady(t.node) && !t.rebooted() && t.node.Status.NodeInfo.KubeletVersion == t.state.FromVersion
	yields := beingRemoved(t.node) && unchanged && t.run.Spec.Executor.Replace == nil
	t.state.Committed = t.state.Committed && !yields
	return yields
}

func (t *task) stillCordoned(context.Context) (outcome, error) {
	if !t.gone && !t.node.Spec.Unschedulable {
		// Someone has uncordoned the node, and pods may have returned.
		return jump(stepCordon), nil
	}
	return done, nil
}

// noneLost leaves it to the next pass to fail the run, and to put this node back.
func (t *task) noneLost(ctx context.Context) (outcome, error) {
	lost, err := t.anyLost(ctx)
	if lost {
		return busy("a Node has been deleted").within(quickPoll / 10), nil
	}
	return done, err
}
