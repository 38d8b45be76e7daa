package machine

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// mostAsked bounds the verdicts asked for in one pass while the gates are closed.
const mostAsked = 100

// startNext makes candidates active, unless something holds the whole pool.
func (m *machine) startNext(pool cluster.Pool, waiting []*corev1.Node) Outcome {
	status, candidates := m.status, slices.DeleteFunc(slices.Clone(waiting), m.view.IsUndrained)
	switch isIdle := len(candidates) == 0 && len(status.Active) == 0; {
	case isIdle && len(waiting) > 0 && m.mustBeWhole(pool):
		return m.holdForPool(waiting)
	case isIdle:
		return Done
	case len(candidates) == 0:
		return Busy("working on pool %s", pool.Name)
	}
	if gone := m.view.GoneMembers(); len(gone) > 0 {
		if len(status.Active) > 0 {
			return Busy("finishing the nodes under way, since the control plane has lost %s", words.Sorted(gone))
		}
		return m.failSkipped(gone, "the control plane has lost a member, so the rest is for a new run")
	}
	if len(m.view.SkippingAMinor(candidates)) > 0 {
		if len(status.Active) > 0 {
			return Busy("finishing the nodes under way before going back for one that is minors behind")
		}
		return Outcome{Result: ResultMinorsBehind}
	}
	if out := m.awaitRequirements(); !out.IsDone() {
		return out
	}
	if m.deferClaimed(candidates) {
		return Busy("leaving nodes that others hold for the next run").Within(AtOnce)
	}
	return m.fill(pool, candidates)
}

// fill activates as many candidates as the pool has room for and the gates allow. They then share passes and writes.
func (m *machine) fill(pool cluster.Pool, candidates []*corev1.Node) Outcome {
	ready := slices.DeleteFunc(slices.Clone(candidates), func(node *corev1.Node) bool { return !kube.NodeReady(node) || cluster.BeingRemoved(node) })
	if len(ready) == 0 {
		return Held(v1alpha1.ReasonNodeUnhealthy, "not Ready, or being removed: %s; repair, delete or skip", words.Sorted(cluster.NodeNames(candidates)))
	}
	var taken Outcome
	for limit := m.view.Limit(pool); len(m.status.Active) < limit && len(ready) > 0; {
		node, wait := choose(m.nearActiveFirst(ready), m.preview, m.now)
		if node == nil {
			return cmp.Or(taken, wait)
		}
		if request := m.view.RequestGoingFirst(); request != "" {
			return cmp.Or(taken, Held(v1alpha1.ReasonGatesClosed, "request %s goes first", request).Within(QuickPoll))
		}
		m.activate(node, pool.Name)
		taken = cmp.Or(taken, Busy(takingSlot).Within(AtOnce).About(node.Name))
		ready = slices.DeleteFunc(ready, func(other *corev1.Node) bool { return other == node })
	}
	return taken
}

// deferClaimed lets a scheduled run of reboots end without the last candidates, if others hold them all.
func (m *machine) deferClaimed(candidates []*corev1.Node) bool {
	if !runstate.IsScheduledReboot(m.run) ||
		slices.ContainsFunc(candidates, func(node *corev1.Node) bool {
			return m.view.Unverified(node.Name) != nil || m.preview(node).ClaimedBy() == ""
		}) {
		return false
	}
	for _, node := range candidates {
		m.leaveForNextRun(node, m.preview(node).ClaimedBy())
	}
	return true
}

// choose returns the first node that may begin, or else what the first one waits for.
// A gate that is closed for one node alone, such as a freeze, does not hold up the others.
func choose(ready []*corev1.Node, verdictOf func(*corev1.Node) gates.Verdict, now time.Time) (*corev1.Node, Outcome) {
	next := slices.IndexFunc(ready[:min(len(ready), mostAsked)], func(node *corev1.Node) bool { return verdictOf(node).Allowed })
	// Asked last, so that gates which opened during the search do not break the order.
	first := verdictOf(ready[0])
	switch {
	case first.Allowed:
		return ready[0], Outcome{}
	case next > 0:
		return ready[next], Outcome{}
	}
	// The run waits for a node's holder only once it has no other node to wait for.
	if free := slices.IndexFunc(ready[:min(len(ready), mostAsked)], func(node *corev1.Node) bool { return verdictOf(node).ClaimedBy() == "" }); free > 0 {
		first = verdictOf(ready[free])
	}
	return nil, waitFor(first, now)
}

func waitFor(verdict gates.Verdict, now time.Time) Outcome {
	if !verdict.ExpectedWait {
		return Held(v1alpha1.ReasonGatesClosed, "%s", verdict.Message).Within(BusyPoll)
	}
	out := Held(v1alpha1.ReasonWindowOrSoak, "%s", verdict.Message)
	if verdict.OpensAt.IsZero() {
		return out
	}
	return out.Within(verdict.OpensAt.Sub(now))
}

// nearActiveFirst moves the nodes of the rack that is already in maintenance to
// the front, since a budget of one rack at a time would refuse all others.
func (m *machine) nearActiveFirst(candidates []*corev1.Node) []*corev1.Node {
	active := m.status.Active
	if len(active) == 0 || m.view.NodeNamed(active[0].Name) == nil {
		return candidates
	}
	policy, _, err := m.view.Gates(nil)
	if err != nil {
		return candidates
	}
	for _, gate := range policy.Gates {
		if budget, is := gate.Condition.(*gates.Budget); is && budget.TopologyKey != "" {
			key := budget.TopologyKey
			candidates = withLabelFirst(candidates, key, m.view.NodeNamed(active[0].Name).Labels[key])
		}
	}
	return candidates
}

func withLabelFirst(nodes []*corev1.Node, key, value string) []*corev1.Node {
	var near, far []*corev1.Node
	for _, node := range nodes {
		if node.Labels[key] == value {
			near = append(near, node)
		} else {
			far = append(far, node)
		}
	}
	return append(near, far...)
}

func (m *machine) preview(node *corev1.Node) gates.Verdict {
	verdict, policy := m.view.Verdict(node, m.now)
	verdict.ExpectedWait = verdict.ExpectedWait && !restartedSoak(verdict, policy, m.status.LastProgressTime.Time)
	return verdict
}
