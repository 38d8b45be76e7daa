package upgrader

import (
	"context"
	"fmt"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// takeTurn lets one run at a time through, the oldest first.
func (t *task) takeTurn(ctx context.Context) (outcome, error) {
	if !t.run.Spec.PlanOnly && t.run.Status.StartTime == nil {
		// The cache may not show yet that another run has just started.
		var runs v1alpha1.ClusterUpgradeList
		if err := t.live.List(ctx, &runs); err != nil {
			return outcome{}, fmt.Errorf("listing runs: %w", err)
		}
		if other := runAhead(t.run, runs.Items); other != nil {
			return held(v1alpha1.ReasonQueued, "run %s goes first; see: nodegate status %[1]s", other.Name), nil
		}
	}
	t.run.Status.StartTime = new(stamp())
	return done, nil
}

func runAhead(run *v1alpha1.ClusterUpgrade, runs []v1alpha1.ClusterUpgrade) *v1alpha1.ClusterUpgrade {
	var ahead *v1alpha1.ClusterUpgrade
	for i := range runs {
		other := &runs[i]
		switch {
		case other.UID == run.UID:
		case holdsTurn(other):
			return other
		case wantsTurn(other) && other.CreationTimestamp.Before(&run.CreationTimestamp):
			ahead = other
		}
	}
	return ahead
}

// holdsTurn is true of a failed run too: its node needs a person before any other is touched.
func holdsTurn(run *v1alpha1.ClusterUpgrade) bool {
	return !run.Spec.PlanOnly && run.Status.StartTime != nil && !run.Status.Phase.Ended()
}

func wantsTurn(run *v1alpha1.ClusterUpgrade) bool {
	return !run.Spec.PlanOnly && !run.Spec.Paused && (run.Status.Phase == "" || run.Status.Phase == v1alpha1.PhasePending)
}
