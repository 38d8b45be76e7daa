package upgrader

import (
	"context"
	"fmt"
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
	if t.gone && t.state.Leaving {
		t.note("%s was deleted during its maintenance, and is skipped", t.state.Name)
	}
	return done, nil
}
