package steps

import (
	"context"
	"errors"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// missingOf picks the names of which the API server has no Node.
func missingOf(ctx context.Context, s *scope, names []string) (missing []string, err error) {
	for _, name := range names {
		node, err := readLiveNode(ctx, s, name)
		if err != nil {
			return nil, err
		}
		if node == nil {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// anyLost asks the API server, for the sake of a step that cannot be undone.
func anyLost(ctx context.Context, s *scope) (bool, error) {
	status := &s.view.Run.Status
	if status.Failure != nil && status.Failure.Reason == v1alpha1.ReasonNodeLost {
		return true, nil
	}
	for i := range status.Active {
		if node := &status.Active[i]; runstate.AnswersFor(s.view.Run, node) && !runstate.Skipped(s.view.Run, node.Name) {
			if current, err := readLiveNode(ctx, s, node.Name); err != nil || !cluster.IsSame(current, node) {
				return err == nil, err
			}
		}
	}
	missing, err := missingOf(ctx, s, s.view.AccountedFor())
	return len(missing) > 0, err
}

// noneLost leaves it to the next pass to fail the run, and to put this node back.
func noneLost(ctx context.Context, s *scope) (machine.Outcome, error) {
	lost, err := anyLost(ctx, s)
	if lost {
		return machine.Busy("a Node has been deleted").Within(machine.QuickPoll / 10), nil
	}
	return machine.Done, err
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
