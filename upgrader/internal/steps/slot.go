package steps

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// admitNode takes the node's slot. The gates are asked about it again only if that slot goes missing.
func admitNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	if err := recordBaseline(ctx, s); err != nil {
		return machine.Outcome{}, err
	}
	return takeSlot(ctx, s)
}

func takeSlot(ctx context.Context, s *scope) (machine.Outcome, error) {
	if _, _, err := s.view.Gates(nil); err != nil {
		return machine.Outcome{}, err
	}
	verdict, err := s.env.Admitter.Admit(ctx, s.view.Request(s.node), s.holder())
	if err != nil {
		return machine.Outcome{}, err
	}
	if !verdict.Allowed {
		// Another actor was quicker. The run chooses again.
		return machine.Leave, nil
	}
	return machine.Done, nil
}

// keepSlot takes the slot again if it has gone missing, as when someone deletes its ConfigMap.
func keepSlot(ctx context.Context, s *scope) (machine.Outcome, error) {
	node := s.node
	switch uid, claimed := s.env.Admitter.ClaimedBy(s.holder())[node.Name]; {
	case claimed && uid == node.UID:
		return machine.Done, nil
	case s.gone && s.record.Role != v1alpha1.RoleWorker:
		node = missingNode(node.Name, node.UID, true)
	case claimed:
		// The claim is on the Node that this one registered in place of.
	case !s.gone && !s.node.Spec.Unschedulable && kube.NodeReady(s.node):
		return takeSlot(ctx, s)
	}
	return machine.Done, s.env.Admitter.Restore(ctx, s.view.Request(node), s.holder())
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
func confirmSlot(ctx context.Context, s *scope) (machine.Outcome, error) {
	if err := s.env.Admitter.Refresh(ctx); err != nil {
		return machine.Outcome{}, err
	}
	return keepSlot(ctx, s)
}

func releaseSlot(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.isLost() && !runstate.Skipped(s.view.Run, s.record.Name) {
		// It fills the budget until it is back or skipped, also once the run has ended.
		return machine.Done, nil
	}
	// Otherwise the next node could be judged before this one's soak has begun.
	if seen, err := seenByGates(ctx, s); err != nil || (!seen && s.left(machine.BusyPoll) > 0) {
		return machine.Busy("waiting for the gates to see the change").Within(machine.QuickPoll / 10), err
	}
	if err := s.env.Admitter.EndClaim(ctx, s.record.Name, s.holder()); err != nil {
		return machine.Outcome{}, err
	}
	switch {
	case !s.phase().Leaving():
	case s.gone && !s.isLost():
		s.note("%s was removed from the cluster", s.record.Name)
	case s.phase().Committed() && s.record.BootID != "" && s.rebooted():
		// If it is taken up again, it is not rebooted a second time.
		s.report.NeedNoReboot = append(s.report.NeedNoReboot, s.node)
	}
	return machine.Done, nil
}

func seenByGates(ctx context.Context, s *scope) (bool, error) {
	var changed *corev1.Node
	var err error
	if !s.gone {
		changed = s.node
	} else if s.record.Replacement != "" {
		changed, err = readLiveNode(ctx, s, s.record.Replacement)
	}
	return changed == nil || s.env.Observed(changed), err
}

// syncSlots ends no pass: what cannot be written now is tried again in the next, and must not hold up an abort.
func syncSlots(ctx context.Context, s *scope) (machine.Outcome, error) {
	var errs []error
	for _, name := range s.action.Names {
		// A lost node has a slot, so that no other actor takes a node out in its stead.
		if _, claimed := s.env.Admitter.ClaimedBy(s.holder())[name]; !claimed {
			node := missingNode(name, "", slices.Contains(s.view.Run.Status.ControlPlane, name))
			errs = append(errs, s.env.Admitter.Restore(ctx, s.view.Request(node), s.holder()))
		}
	}
	_, err := releaseLeftovers(ctx, s)
	if err := errors.Join(append(errs, err)...); err != nil {
		log.FromContext(ctx).Error(err, "Cannot bring the slots of lost nodes up to date")
	}
	return machine.Done, nil
}

// releaseLeftovers frees the slots of nodes that are not active, and reports whether a lost node keeps one.
func releaseLeftovers(ctx context.Context, s *scope) (kept bool, err error) {
	for _, name := range slices.DeleteFunc(slices.Collect(maps.Keys(s.env.Admitter.ClaimedBy(s.holder()))), s.view.IsActive) {
		out, err := staysOut(ctx, s, name)
		if err == nil && !out {
			err = s.env.Admitter.EndClaim(ctx, name, s.holder())
		}
		if err != nil {
			return false, err
		}
		kept = kept || out
	}
	return kept, nil
}

// staysOut is true of a lost node until it is skipped or is back. One that was being worked on must be verified too.
func staysOut(ctx context.Context, s *scope, name string) (bool, error) {
	if !slices.Contains(s.view.AccountedFor(), name) {
		return false, nil
	}
	state := s.view.Unverified(name)
	node, err := readLiveNode(ctx, s, name)
	if node == nil || state == nil {
		return node == nil, err
	}
	faults, err := faultsOf(ctx, newScope(s.env, machine.Action{View: s.view, Node: state}), node, "")
	return len(faults) > 0, err
}
