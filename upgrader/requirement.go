package upgrader

import (
	"context"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
)

// firstAnswerTimeout bounds the wait for the list of a requirement's objects.
const firstAnswerTimeout = 10 * time.Second

// requirements judges those of runs and schedules.
type requirements struct{ *gates.Requirements }

// result answers from memory.
func (r requirements) result(requirement *v1alpha1.Requirement) gates.Result {
	gate, err := runstate.GateOf(requirement)
	if err != nil {
		return gates.Result{State: gates.Unknown, Evidence: err.Error()}
	}
	return r.Result(gate)
}

// await is result once the objects have been read.
func (r requirements) await(ctx context.Context, requirement *v1alpha1.Requirement) gates.Result {
	gate, err := runstate.GateOf(requirement)
	if err != nil {
		return r.result(requirement)
	}
	ctx, cancel := context.WithTimeout(ctx, firstAnswerTimeout)
	defer cancel()
	return r.Await(ctx, gate)
}

// holdSchedule says why no run is to start, or nothing. A run waits out a stableFor itself.
func (r requirements) holdSchedule(ctx context.Context, wanted *v1alpha1.ClusterUpgradeSpec) (v1alpha1.ScheduleReason, string) {
	for i := range wanted.Requires {
		requirement := &wanted.Requires[i]
		if !runstate.Needs(string(wanted.Version), requirement) {
			continue
		}
		switch result := r.await(ctx, requirement); {
		case result.State == gates.Unknown:
			return v1alpha1.ScheduleRequirementUnknown, fmt.Sprintf("%s requires %s, which cannot be judged: %s.", wanted.Version, requirement.Name, result.Evidence)
		case result.State == gates.Closed && !result.Settling:
			return v1alpha1.ScheduleRequirementNotMet, fmt.Sprintf("%s waits for requirement %s: %s. The first tick at which it holds starts the run.", wanted.Version, requirement.Name, result.Evidence)
		}
	}
	return "", ""
}
