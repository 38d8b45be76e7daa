// Package schedule decides when an UpgradeSchedule acts and which release comes next.
//
// [Cron] gives the ticks. [Survey] sums up what the cluster runs, a [Repository] lists
// what is published, [Remember] dates it and [Choose] picks. Only Repository makes requests.
package schedule

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
)

// RunName names the run of a tick, so that acting on a tick twice cannot start two.
func RunName(schedule string, tick time.Time) string {
	return schedule + tick.UTC().Format("-20060102-150405")
}

const defaultHistoryLimit = 3

// Obsolete returns the schedule's runs that are to be deleted: the ended ones but for
// the newest few, and the failed ones whose work a later one has taken over.
func Obsolete(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	// The run of a tick that is still due is the only record that the tick was acted on.
	pending := ""
	if tick := s.Status.NextScheduleTime; tick != nil {
		pending = RunName(s.Name, tick.Time)
	}
	var ended, superseded []*v1alpha1.ClusterUpgrade
	for _, run := range kube.PointersTo(runs) {
		if run.Labels[v1alpha1.ScheduleLabel] != s.Name {
			continue
		}
		if run.Status.Phase.Ended() && run.Name != pending {
			ended = append(ended, run)
		}
		if runstate.GivenUp(run) && !run.Spec.PlanOnly && run.Name != s.Status.LastRun {
			superseded = append(superseded, run)
		}
	}
	slices.SortFunc(ended, func(x, y *v1alpha1.ClusterUpgrade) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	excess := max(len(ended)-int(ptr.Deref(s.Spec.HistoryLimit, defaultHistoryLimit)), 0)
	return slices.Concat(ended[:excess], superseded)
}
