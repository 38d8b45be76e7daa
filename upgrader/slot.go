package upgrader

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// admit takes the node's slot. The gates are asked about it again only if that slot goes missing.
func (t *task) admit(ctx context.Context) (outcome, error) {
	if err := t.recordBaseline(ctx); err != nil {
		return outcome{}, err
	}
	return t.takeSlot(ctx)
}

func (t *task) takeSlot(ctx context.Context) (outcome, error) {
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

// keepSlot takes the slot again if it has gone missing, as when someone deletes its ConfigMap.
func (t *task) keepSlot(ctx context.Context) (outcome, error) {
	claim := t.claim(t.node)
	switch {
	case t.keeper.Holds(claim):
		return done, nil
	case t.gone && t.state.Role != v1alpha1.RoleWorker:
		claim.Node = missingNode(t.node.Name, t.node.UID, true)
	case slices.Contains(t.keeper.ClaimedBy(t.run.Name), t.node.Name):
		// The claim is on the Node that this one registered in place of.
	case !t.gone && !t.node.Spec.Unschedulable && isReady(t.node):
		return t.takeSlot(ctx)
	}
	return done, t.keeper.Restore(ctx, claim)
}

// missingNode is all that a slot needs to know of a Node that has been deleted.
func missingNode(name string, uid types.UID, controlPlane bool) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}}
	if controlPlane {
		node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	}
	return node
}

// confirmSlot is keepSlot on what the API server has now.
func (t *task) confirmSlot(ctx context.Context) (outcome, error) {
	if err := t.keeper.Refresh(ctx); err != nil {
		return outcome{}, err
	}
	return t.keepSlot(ctx)
}

// needsSlot is true from the step after the gates to the one before the release.
func needsSlot(node *v1alpha1.ActiveNode) bool {
	return node.Step.Name != stepGates && node.Step.Name != stepRelease && (node.Committed || !node.Leaving)
}

func (t *task) release(ctx context.Context) (outcome, error) {
	if t.isLost() && !skipped(t.run, t.state.Name) {
		// It fills the budget until it is back or skipped, also once the run has ended.
		return done, nil
	}
	// Otherwise the next node could be judged before this one's soak has begun.
	if seen, err := t.seenByGates(ctx); err != nil || (!seen && t.left(busyPoll) > 0) {
		return busy("waiting for the gates to see the change").within(quickPoll / 10), err
	}
	if err := t.keeper.Release(ctx, t.state.Name, t.run.Name); err != nil {
		return outcome{}, fmt.Errorf("giving up the node's slot: %w", err)
	}
	switch {
	case !t.state.Leaving:
	case t.gone && !t.isLost():
		t.note("%s was removed from the cluster", t.state.Name)
	case t.state.Committed && t.state.BootID != "" && t.rebooted():
		// If it is taken up again, it is not rebooted a second time.
		t.markUnneeded(t.node)
	}
	return done, nil
}

func (t *task) seenByGates(ctx context.Context) (bool, error) {
	var changed *corev1.Node
	var err error
	if !t.gone {
		changed = t.node
	} else if t.state.Replacement != "" {
		changed, err = t.readLiveNode(ctx, t.state.Replacement)
	}
	return changed == nil || t.keeper.Observed(changed), err
}

// fillBudget gives each missing node a slot, so that no other actor takes a node out in its stead.
func (p *pass) fillBudget(ctx context.Context, missing []string) error {
	for _, name := range missing {
		if slices.Contains(p.keeper.ClaimedBy(p.run.Name), name) {
			continue
		}
		if err := p.keeper.Restore(ctx, p.claim(missingNode(name, "", slices.Contains(p.run.Status.ControlPlane, name)))); err != nil {
			return err
		}
	}
	_, err := p.releaseLeftovers(ctx)
	return err
}

// releaseLeftovers frees the slots of nodes that are not active, and reports whether a lost node keeps one.
func (p *pass) releaseLeftovers(ctx context.Context) (kept bool, err error) {
	for _, name := range slices.DeleteFunc(p.keeper.ClaimedBy(p.run.Name), p.isActive) {
		out, err := p.staysOut(ctx, name)
		if err == nil && !out {
			err = p.keeper.Release(ctx, name, p.run.Name)
		}
		if err != nil {
			return false, err
		}
		kept = kept || out
	}
	return kept, nil
}

// staysOut is true of a lost node until it is skipped or is back. One that was being worked on must be verified too.
func (p *pass) staysOut(ctx context.Context, name string) (bool, error) {
	if !slices.Contains(p.accountedFor(), name) {
		return false, nil
	}
	state := p.unverified(name)
	node, err := p.readLiveNode(ctx, name)
	if node == nil || state == nil {
		return node == nil, err
	}
	faults, err := (&task{pass: p, state: state}).faultsOf(ctx, node, "")
	return len(faults) > 0, err
}
