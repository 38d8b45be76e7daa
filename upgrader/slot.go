package upgrader

import (
	"context"
	"fmt"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// admit takes the node's slot. This is the only time that the gates are asked about it.
func (t *task) admit(ctx context.Context) (outcome, error) {
	if err := t.recordBaseline(ctx); err != nil {
		return outcome{}, err
	}
	verdict, err := t.keeper.Admit(ctx, t.claim(t.node))
	if err != nil {
		return outcome{}, fmt.Errorf("taking the node's slot: %w", err)
	}
	if !verdict.Allowed {
		// Another actor was quicker. The run chooses again.
		return leave, nil
	}
	return done, nil
}

func (t *task) release(ctx context.Context) (outcome, error) {
	// Otherwise the next node could be judged before this one's soak has begun.
	if !t.gone && !t.keeper.Observed(t.node) && t.left(busyPoll) > 0 {
		return busy("waiting for the gates to see the change").within(quickPoll / 10), nil
	}
	if err := t.keeper.Release(ctx, t.state.Name, t.run.Name); err != nil {
		return outcome{}, fmt.Errorf("giving up the node's slot: %w", err)
	}
	switch {
	case !t.state.Leaving:
	case t.gone:
		t.noteDeleted()
	case t.state.Committed:
		t.noteUnverified()
	}
	return done, nil
}

func (t *task) noteUnverified() {
	if t.node.Status.NodeInfo.BootID != t.state.BootID {
		// If it is taken up again, it is not rebooted a second time.
		t.markUnneeded(t.node)
	}
	switch {
	case skipped(t.run, t.node.Name):
		t.note("%s was skipped after work on its host began, and has not been verified", t.node.Name)
	case aborting(t.run) && t.run.Spec.Executor.Replace == nil:
		t.note("%s was put back after work on its host began, and has not been verified", t.node.Name)
	}
}

// noteDeleted lets the run pass over a worker. A control-plane node that has
// vanished is still a member of etcd, and no longer one that we can see.
func (t *task) noteDeleted() {
	t.note("%s was deleted during its maintenance, and is skipped", t.state.Name)
	if status := &t.run.Status; t.state.Role != v1alpha1.RoleWorker && status.Failure == nil {
		status.Failure = &v1alpha1.Failure{
			Step: stepControlPlane, Node: t.state.Name, Reason: v1alpha1.ReasonStepFailed, Time: stamp(),
			Message: "its Node was deleted; make sure that etcd can spare another member before a retry",
		}
	}
}
