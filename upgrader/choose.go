package upgrader

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// mostJudged bounds the verdicts asked for in one pass while the gates are closed.
const mostJudged = 100

// startNext makes one of a pool's candidates active, if the pool has room and the gates allow one.
func (t *task) startNext(pool string, candidates []*corev1.Node, limit int) outcome {
	status := &t.run.Status
	if backoff := status.Backoff; backoff != nil && time.Until(backoff.Until.Time) > 0 && slices.Contains(nodeNames(candidates), backoff.Node) {
		out := held(v1alpha1.ReasonDrainBlocked, "put back, and tried again at %s: %s", formatTime(backoff.Until.Time), backoff.Message)
		out.node = backoff.Node
		return out.within(time.Until(backoff.Until.Time))
	}
	switch {
	case len(candidates) == 0 && len(status.Active) == 0:
		status.Backoff = nil
		return done
	case len(candidates) == 0 || len(status.Active) >= limit:
		return busy("working on pool %s", pool)
	}
	if gone := t.goneMembers(); len(gone) > 0 {
		if len(status.Active) > 0 {
			return busy("finishing the nodes under way, since the control plane has lost %s", some(gone))
		}
		return t.failSkipped(gone, "the control plane has lost a member, so the rest is for a new run")
	}
	if len(t.skippingAMinor(candidates)) > 0 {
		if len(status.Active) > 0 {
			return busy("finishing the nodes under way before going back for one that is minors behind")
		}
		return jump(stepCatchUp)
	}
	if t.deferClaimed(candidates) {
		return busy("leaving nodes that others hold for the next run").within(atOnce)
	}
	node, wait := choose(t.nearActiveFirst(candidates), t.preview)
	if node == nil {
		return wait
	}
	if status.Backoff != nil && !t.isActive(status.Backoff.Node) {
		status.Backoff = nil
	}
	status.Active = append(status.Active, t.activate(node, pool))
	out := busy("taking its slot").within(atOnce)
	out.node = node.Name
	return out
}

// deferClaimed lets a scheduled run of reboots end without the last candidates, if others hold them all.
func (t *task) deferClaimed(candidates []*corev1.Node) bool {
	status := &t.run.Status
	if t.run.Spec.Version != "" || t.run.Labels[v1alpha1.ScheduleLabel] == "" ||
		slices.ContainsFunc(candidates, func(node *corev1.Node) bool {
			return t.unverified(node.Name) != nil || maintenance.HeldBy(t.preview(node)) == ""
		}) {
		return false
	}
	for _, node := range candidates {
		t.markUnneeded(node)
		status.Deferred = nodeSet(status.Deferred).with(node.UID)
		t.note("%s was left for the next run: %s", node.Name, maintenance.HeldBy(t.preview(node)))
	}
	return true
}

func (t *task) preview(node *corev1.Node) gates.Verdict {
	verdict := t.keeper.Preview(t.claim(node))
	verdict.ExpectedWait = verdict.ExpectedWait && !restartedSoak(verdict, t.keeper.Policy(), t.run.Status.LastProgressTime.Time)
	return verdict
}

// choose returns the first candidate that may begin, or else what the first one waits for.
// A gate that is closed for one node alone, such as a freeze, does not hold up the others.
func choose(candidates []*corev1.Node, judge func(*corev1.Node) gates.Verdict) (*corev1.Node, outcome) {
	ready := slices.DeleteFunc(slices.Clone(candidates), func(node *corev1.Node) bool { return !isReady(node) || beingRemoved(node) })
	if len(ready) == 0 {
		return nil, held(v1alpha1.ReasonNodeUnhealthy, "not Ready, or being removed: %s; repair, delete or skip", some(nodeNames(candidates)))
	}
	next := slices.IndexFunc(ready[:min(len(ready), mostJudged)], func(node *corev1.Node) bool { return judge(node).Allowed })
	// Asked last, so that gates which opened during the search do not break the order.
	first := judge(ready[0])
	switch {
	case first.Allowed:
		return ready[0], outcome{}
	case next > 0:
		return ready[next], outcome{}
	}
	// The run waits for a node's holder only once it has no other node to wait for.
	if free := slices.IndexFunc(ready[:min(len(ready), mostJudged)], func(node *corev1.Node) bool { return maintenance.HeldBy(judge(node)) == "" }); free > 0 {
		first = judge(ready[free])
	}
	return nil, waitFor(first)
}

func waitFor(verdict gates.Verdict) outcome {
	if !verdict.ExpectedWait {
		return held(v1alpha1.ReasonGatesClosed, "%s", verdict.Message).within(busyPoll)
	}
	out := held(v1alpha1.ReasonWindowOrSoak, "%s", verdict.Message)
	if verdict.OpensAt.IsZero() {
		return out
	}
	return out.within(time.Until(verdict.OpensAt))
}

// nearActiveFirst moves the nodes of the rack that is already in maintenance to
// the front, since a budget of one rack at a time would refuse all others.
func (t *task) nearActiveFirst(candidates []*corev1.Node) []*corev1.Node {
	policy, active := t.keeper.Policy(), t.run.Status.Active
	if policy == nil || len(active) == 0 || t.nodeNamed(active[0].Name) == nil {
		return candidates
	}
	for _, gate := range policy.Gates {
		if gate.Budget != nil && gate.Budget.TopologyKey != "" {
			key := gate.Budget.TopologyKey
			candidates = withLabelFirst(candidates, key, t.nodeNamed(active[0].Name).Labels[key])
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

func (f *fleet) claim(node *corev1.Node) maintenance.Claim {
	claim := maintenance.Claim{Node: node, Operation: gates.OperationReboot, Run: f.run.Name, ServiceAccounts: f.accounts}
	if f.run.Labels[v1alpha1.ScheduleLabel] == "" {
		claim.Author = f.run.Annotations[v1alpha1.AuthorAnnotation]
	}
	if f.run.Spec.Version != "" {
		claim.Operation = gates.OperationUpgrade
	}
	return claim
}

func (f *fleet) activate(node *corev1.Node, pool string) v1alpha1.ActiveNode {
	active := v1alpha1.ActiveNode{
		Name: node.Name, UID: node.UID, Role: f.roleOf(node), Pool: pool,
		Step:        v1alpha1.Step{Name: stepGates},
		Upgrade:     f.behind(node, f.target()),
		Reboot:      rebootsAlways(&f.run.Spec) && onLastHop(f.run) && !nodeSet(f.run.Status.Unneeded).has(node.UID),
		FromVersion: node.Status.NodeInfo.KubeletVersion,
	}
	if left := f.unverified(node.Name); left != nil {
		active.Committed, active.Touched = true, true
		active.DaemonSets, active.Components, active.Resources, active.Boot = left.DaemonSets, left.Components, left.Resources, left.Boot
	}
	return active
}
