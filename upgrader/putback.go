package upgrader

import (
	"context"
	"slices"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
)

// briefWait bounds a wait that is in the way of a person's abort, skip or retry.
func briefWait(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	return min(time.Minute, verifyTimeout(spec))
}

// putBack moves a node to the list that returns it to service unfinished.
func putBack(node *v1alpha1.ActiveNode) {
	node.Untouched = node.Untouched || beforeAnyWork(node.Step.Name)
	node.Leaving, node.Failed, node.Step = true, false, v1alpha1.Step{}
}

func beforeAnyWork(step string) bool {
	return slices.Contains([]string{stepGates, stepSnapshot, stepStillRequired}, step)
}

// verifyPutBack lets a node whose host may have changed return to service only if
// it is healthy, at whichever version. A skip or an abort goes on without one that is not.
func (t *task) verifyPutBack(ctx context.Context) (outcome, error) {
	out := busy("its Node was deleted")
	var err error
	if !t.gone {
		var faults []string
		faults, err = t.faultsOf(ctx, t.node, "")
		out = awaitNone(faults)
	}
	switch {
	case err == nil && out.result == resultDone:
		t.forgetUnverified(t.state.Name)
		t.note("%s was put back unfinished, and is healthy", t.state.Name)
	case orderedOut(t.run, t.state.Name) && (t.gone || t.left(briefWait(&t.run.Spec)) <= 0):
		if err != nil {
			out.message = err.Error()
		}
		t.leaveUnverified(out.message)
		return done, nil
	}
	return out, err
}

func (t *task) leaveUnverified(cause string) {
	left := *t.state
	left.Step, left.Message = v1alpha1.Step{}, "stays cordoned, since it failed verification: "+cause
	if t.gone {
		left.Message = "is lost: " + cause
	}
	left.Message = bounded(left.Message, maxNodeMessage)
	t.forgetUnverified(left.Name)
	t.run.Status.Unverified = append(t.run.Status.Unverified, left)
}

// unverified is what the run knows of a node that it left so, or nil.
func (f *fleet) unverified(name string) *v1alpha1.ActiveNode {
	if i := slices.Index(activeNames(f.run.Status.Unverified), name); i >= 0 {
		return &f.run.Status.Unverified[i]
	}
	return nil
}

func (f *fleet) forgetUnverified(name string) {
	status := &f.run.Status
	status.Unverified = slices.DeleteFunc(status.Unverified, func(node v1alpha1.ActiveNode) bool { return node.Name == name })
}

func (t *task) undoDrain(ctx context.Context) (outcome, error) {
	if err := drain.UndoSurges(ctx, t.clientset, t.node.Name); err != nil {
		return outcome{}, err
	}
	if t.state.Replacement != "" {
		t.note("%s was not removed, and its replacement %s stays", t.node.Name, t.state.Replacement)
	}
	if t.unverified(t.node.Name) != nil {
		// A Node that has registered again has lost our cordon.
		return t.cordon(ctx)
	}
	return t.uncordon(ctx)
}
