package machine

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// stallAfter is how long a run may make no progress, expected waits aside, before it says so.
const stallAfter = 90 * time.Minute

// markProgress is the only thing that resets the stall clock.
func (m *machine) markProgress() {
	m.status.LastProgressTime, m.status.ExpectedWaitSeconds = new(m.stamp()), 0
}

// endWait takes the wait that the status shows off the stall clock, if it was expected.
func endWait(status *v1alpha1.ClusterUpgradeStatus, now metav1.Time) {
	if status.Reason.Expected() && status.Since != nil {
		waited := min(now.Sub(status.Since.Time), now.Sub(status.LastProgressTime.Time))
		status.ExpectedWaitSeconds += int64(max(waited, 0) / time.Second)
	}
}

// StallClockStart is the last progress, moved on by the expected waits since.
func StallClockStart(status *v1alpha1.ClusterUpgradeStatus) time.Time {
	return status.LastProgressTime.Add(time.Duration(status.ExpectedWaitSeconds) * time.Second)
}

// restartedSoak reports whether soaks alone hold a node, and one began after the
// run's last progress. A node that flaps would otherwise excuse the run for ever.
func restartedSoak(verdict gates.Verdict, policy *gates.Policy, lastProgress time.Time) bool {
	// The gates date a change when they see it, rounded up.
	const slack = 5 * time.Second
	restarted := false
	for _, result := range verdict.Gates {
		var soak *gates.Soak
		if i := slices.Index(policy.GateNames(), result.Name); i >= 0 {
			soak, _ = policy.Gates[i].Condition.(*gates.Soak)
		}
		switch {
		case result.State == gates.Open:
		case soak == nil || result.Override != "":
			return false
		default:
			began := result.OpensAt.Add(-time.Duration(soak.Duration))
			restarted = restarted || began.After(lastProgress.Add(slack))
		}
	}
	return restarted
}
