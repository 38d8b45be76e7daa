package steps

import (
	"context"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// verifyPutBack lets a node whose host may have changed return to service only if
// it is healthy, at whichever version. A skip or an abort goes on without one that is not.
func verifyPutBack(ctx context.Context, s *scope) (machine.Outcome, error) {
	out := machine.Busy("its Node was deleted")
	var err error
	if !s.gone {
		var faults []string
		faults, err = faultsOf(ctx, s, s.node, "")
		out = awaitNone(faults)
	}
	if (err != nil || !out.IsDone()) && runstate.OrderedOut(s.view.Run, s.record.Name) && (s.gone || s.left(runstate.BriefWait(s.spec)) <= 0) {
		if s.report.Unverified = out.Message; err != nil {
			s.report.Unverified = err.Error()
		}
		return machine.Done, nil
	}
	return out, err
}

func undoDrain(ctx context.Context, s *scope) (machine.Outcome, error) {
	if err := drain.UndoSurges(ctx, s.env.Clientset, s.node.Name); err != nil {
		return machine.Outcome{}, err
	}
	if s.record.Replacement != "" {
		s.note("%s was not removed, and its replacement %s stays", s.node.Name, s.record.Replacement)
	}
	if s.view.Unverified(s.node.Name) != nil {
		// A Node that has registered again has lost our cordon.
		return setCordon(ctx, s)
	}
	return uncordon(ctx, s)
}
