package admission

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/runstate"
)

// upgrades tells when our own runs made the versions in the cluster differ.
type upgrades struct {
	mu    sync.RWMutex
	byRun map[string]upgrade
	// nodesAt counts the nodes at each minor.
	nodesAt map[int]int
}

type upgrade struct {
	gates.Period

	// partial is set if the run may have ended with nodes left behind.
	partial bool
}

func newUpgrades() *upgrades {
	return &upgrades{byRun: map[string]upgrade{}, nodesAt: map[int]int{}}
}

func (u *upgrades) observeNode(old, node *corev1.Node) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if node != nil {
		u.nodesAt[release.Minor(node.Status.NodeInfo.KubeletVersion)]++
	}
	if old != nil {
		minor := release.Minor(old.Status.NodeInfo.KubeletVersion)
		if u.nodesAt[minor]--; u.nodesAt[minor] == 0 {
			delete(u.nodesAt, minor)
		}
	}
}

func (u *upgrades) observeRun(name string, run *v1alpha1.ClusterUpgrade) {
	u.mu.Lock()
	defer u.mu.Unlock()
	period, known := u.byRun[name]
	switch {
	case run == nil || run.Status.StartTime == nil:
		delete(u.byRun, name)
	case known && period.From.Equal(run.Status.StartTime.Time) || hasChangedAMinor(run):
		period = upgrade{Period: gates.Period{From: run.Status.StartTime.UTC()}, partial: run.Status.Phase == v1alpha1.PhaseAborted || run.Spec.Nodes != nil}
		if end := run.Status.CompletionTime; end != nil {
			// It is stored to the second.
			period.Until = end.Add(time.Second).UTC()
		}
		u.byRun[name] = period
	default:
		delete(u.byRun, name)
	}
}

func hasChangedAMinor(run *v1alpha1.ClusterUpgrade) bool {
	status := &run.Status
	committed := func(node v1alpha1.ActiveNode) bool { return runstate.PhaseOf(&node).Committed() }
	touched := status.Hop > 0 || status.Done != "" || len(status.Unverified) > 0 || slices.ContainsFunc(status.Active, committed)
	return touched && run.Spec.Version != "" && release.Minor(status.Plan.From) != release.Minor(string(run.Spec.Version))
}

// periods leaves out a run that has ended, unless nodes are still at different minors.
func (u *upgrades) periods() (periods []gates.Period) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	for _, period := range u.byRun {
		switch skewed := len(u.nodesAt) > 1; {
		case skewed && period.partial:
			// The alert may begin anew meanwhile, as when Prometheus loses its data.
			periods = append(periods, gates.Period{From: period.From})
		case skewed || period.Until.IsZero():
			periods = append(periods, period.Period)
		}
	}
	slices.SortFunc(periods, func(a, b gates.Period) int { return a.From.Compare(b.From) })
	return periods
}
