package schedule

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
)

const defaultHistoryLimit = 3

// Obsolete returns the schedule's runs that are to be deleted.
func Obsolete(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	return slices.Concat(pastHistoryLimit(s, runs), superseded(s, runs))
}

// superseded returns the schedule's failed runs whose work a later one has taken over.
func superseded(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	return slices.DeleteFunc(kube.PointersTo(runs), func(run *v1alpha1.ClusterUpgrade) bool {
		return run.Labels[v1alpha1.ScheduleLabel] != s.Name || run.Name == s.Status.LastRun || run.Spec.PlanOnly || !runstate.GivenUp(run)
	})
}

// pastHistoryLimit returns the schedule's ended runs but for the newest few.
func pastHistoryLimit(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	// The run of a tick that is still due is the only record that the tick was acted on.
	pending := ""
	if tick := s.Status.NextScheduleTime; tick != nil {
		pending = RunName(s.Name, tick.Time)
	}
	var ended []*v1alpha1.ClusterUpgrade
	for i := range runs {
		if run := &runs[i]; run.Labels[v1alpha1.ScheduleLabel] == s.Name && run.Status.Phase.Ended() && run.Name != pending {
			ended = append(ended, run)
		}
	}
	slices.SortFunc(ended, func(x, y *v1alpha1.ClusterUpgrade) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	return ended[:max(len(ended)-int(ptr.Deref(s.Spec.HistoryLimit, defaultHistoryLimit)), 0)]
}
