package machine

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/preflight"
)

// awaitControlPlaneNode keeps the control plane to one node at a time.
func (m *machine) awaitControlPlaneNode() Outcome {
	if len(m.status.Active) > 0 {
		return Busy("working on the control plane")
	}
	return Outcome{}
}

// HostedAndBehind is said of a control plane that runs on no node, with its version.
const HostedAndBehind = "the API server is at %s and runs on no node of the cluster; upgrade it first"

// workOnControlPlane takes no node while any part of the control plane is unwell, and lets no worker past an old one.
func (m *machine) workOnControlPlane(report *Report) Outcome {
	candidates := m.view.Members(cluster.ControlPlanePool, m.view.Waiting())
	if unwell := m.view.Unwell(""); len(candidates) > 0 && len(unwell) > 0 {
		return AwaitControlPlane(unwell)
	}
	if out := m.startNext(cluster.Pool{Pool: v1alpha1.Pool{Name: cluster.ControlPlanePool}}, candidates); !out.IsDone() {
		return out
	}
	skipped := slices.DeleteFunc(m.view.Unfinished(), func(node *corev1.Node) bool {
		return !gates.IsControlPlane(node) || !m.view.Behind(node, m.view.Target())
	})
	switch {
	case len(skipped) > 0:
		return m.failSkipped(cluster.NodeNames(skipped), "no worker may be newer than the control plane")
	case report.APIServer != "" && release.Behind(report.APIServer, release.WithoutBuild(m.view.Target())):
		return Held(v1alpha1.ReasonNodeUnhealthy, HostedAndBehind, report.APIServer)
	}
	return Done
}

// checkControlPlaneDone sends the run back for a control-plane node that has joined.
func (m *machine) checkControlPlaneDone() Outcome {
	switch {
	case !slices.ContainsFunc(m.view.Due(), gates.IsControlPlane):
		return Outcome{}
	case len(m.status.Active) > 0:
		return Busy("finishing the workers under way before a control-plane node that has joined")
	}
	return Outcome{Result: ResultNodesWaiting}
}

// workOnPool takes the pool's nodes through their steps. A node that joins a pool
// after that is found by postflight, which sends the run round again.
func (m *machine) workOnPool(pool cluster.Pool) Outcome {
	return m.startNext(pool, m.view.Members(pool.Name, m.view.Waiting()))
}

func (m *machine) soakPool(pool cluster.Pool) Outcome {
	length, since := pool.Soak.Or(0), m.status.Step.Since.Time
	if left := Left(length, since, m.now); left > 0 && len(m.view.Due()) > 0 {
		return Held(v1alpha1.ReasonWindowOrSoak, "pool %s soaks until %s", pool.Name, words.Time(since.Add(length))).Within(left)
	}
	return Done
}

func (m *machine) approvePool(pool cluster.Pool) Outcome {
	// Each minor of a chain is approved for itself.
	approval := pool.Name
	if m.view.Target() != "" {
		approval += "/" + m.view.Target()
	}
	if slices.Contains(m.run.Spec.Approved, approval) || len(m.view.Due()) == 0 {
		return Done
	}
	m.status.AwaitingApproval = approval
	return Held(v1alpha1.ReasonAwaitingApproval, "pool %s is done; approve the next with: nodegate resume %s", pool.Name, m.run.Name)
}

func (m *machine) checkStillLate() Outcome {
	if m.view.OldestLate() == nil {
		return Outcome{Result: ResultNodesWaiting}
	}
	return Outcome{}
}

// catchUp takes the run back to the hop that follows the oldest node's minor.
// A minor's packages and hooks migrate what the next minor can no longer read.
func (m *machine) catchUp(report *Report) Outcome {
	status, oldest := m.status, m.view.OldestLate()
	version := oldest.Status.NodeInfo.KubeletVersion
	if unresolved := preflight.Unresolved(report.Hops); len(unresolved) > 0 {
		return Failed(v1alpha1.ReasonStepFailed, "it joined at %s: %s", version, unresolved[0].Message).About(oldest.Name)
	}
	if release.Behind(version, status.Plan.From) {
		status.Plan.From = version
	}
	status.Plan.Hops, status.LastPool = report.Hops, ""
	status.Hop = int32(slices.IndexFunc(report.Hops, func(hop string) bool { return release.Minor(hop) > cluster.MinorOf(oldest) }))
	m.note("%s joined at %s, so the run went back to %s", oldest.Name, version, m.view.Target())
	return Outcome{Result: ResultNodesWaiting}
}

// mostAsked bounds the verdicts asked for in one pass while the gates are closed.
const mostAsked = 100

// startNext makes one of a pool's candidates active, if the pool has room and the gates allow one.
func (m *machine) startNext(pool cluster.Pool, waiting []*corev1.Node) Outcome {
	status, candidates := m.status, slices.DeleteFunc(slices.Clone(waiting), m.view.IsUndrained)
	switch isIdle := len(candidates) == 0 && len(status.Active) == 0; {
	case isIdle && len(waiting) > 0 && m.mustBeWhole(pool):
		return m.holdForPool(waiting)
	case isIdle:
		return Done
	case len(candidates) == 0 || len(status.Active) >= m.view.Limit(pool):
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
	node, wait := choose(m.nearActiveFirst(candidates), m.preview, m.now)
	if node == nil {
		return wait
	}
	if m.view.RequestAhead != nil {
		if request := m.view.RequestAhead(runstate.Names(status.Active)); request != "" {
			return Held(v1alpha1.ReasonGatesClosed, "request %s goes first", request).Within(QuickPoll)
		}
	}
	m.activate(node, pool.Name)
	return Busy("taking its slot").Within(AtOnce).About(node.Name)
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

// choose returns the first candidate that may begin, or else what the first one waits for.
// A gate that is closed for one node alone, such as a freeze, does not hold up the others.
func choose(candidates []*corev1.Node, verdictOf func(*corev1.Node) gates.Verdict, now time.Time) (*corev1.Node, Outcome) {
	ready := slices.DeleteFunc(slices.Clone(candidates), func(node *corev1.Node) bool { return !kube.NodeReady(node) || cluster.BeingRemoved(node) })
	if len(ready) == 0 {
		return nil, Held(v1alpha1.ReasonNodeUnhealthy, "not Ready, or being removed: %s; repair, delete or skip", words.Sorted(cluster.NodeNames(candidates)))
	}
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
