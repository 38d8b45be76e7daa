package drain

import (
	"testing"
	"time"
)

func TestAPodIsAskedForAtOnceWhenABudgetThatCameUnseenGoesAgain(t *testing.T) {
	as, now := attempts{}, time.Now()
	seenAs := func(state State) *plan { return &plan{Verdict: Verdict{UID: "web", State: state}} }
	refused := seenAs(Evicting)
	refused.answer = overPDB
	as.note(refused, basisOf(refused), false, now)

	if as.due(seenAs(Evicting), now) {
		t.Error("it is asked for again before the watch has shown the budget")
	}
	if as.due(seenAs(Waiting), now) {
		t.Error("it is asked for again while the budget holds it")
	}
	if !as.due(seenAs(Evicting), now) {
		t.Error("it waits for the reminder although the budget has gone")
	}
}
