package steps

import (
	"context"
	"fmt"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// takePlaceInQueue lets one run at a time through, the oldest first.
func takePlaceInQueue(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.spec.PlanOnly || s.view.Run.Status.StartTime != nil {
		return machine.Done, nil
	}
	return awaitOtherRuns(ctx, s, func(other *v1alpha1.ClusterUpgrade) bool { return runstate.GoesBefore(other, s.view.Run) })
}

// checkQueue is for a run that has stood aside. Another may have begun meanwhile.
func checkQueue(ctx context.Context, s *scope) (machine.Outcome, error) {
	return awaitOtherRuns(ctx, s, runstate.HoldsQueue)
}

// awaitOtherRuns lists live, since the cache may not show yet that another run has just started.
func awaitOtherRuns(ctx context.Context, s *scope, goesFirst func(*v1alpha1.ClusterUpgrade) bool) (machine.Outcome, error) {
	var runs v1alpha1.ClusterUpgradeList
	if err := s.env.Client.List(ctx, &runs); err != nil {
		return machine.Outcome{}, fmt.Errorf("listing runs: %w", err)
	}
	for _, other := range kube.PointersTo(runs.Items) {
		if other.UID != s.view.Run.UID && goesFirst(other) {
			return machine.Held(v1alpha1.ReasonQueued, "run %s goes first; see: nodegate status %[1]s", other.Name), nil
		}
	}
	return machine.Done, nil
}
