package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/preflight"
)

// The limits of a plan in the status.
const (
	mostFindings = 50
	mostImpacts  = 30
	// MostPlannedNodes is also how many are forecast.
	MostPlannedNodes = 100
)

// enoughBlockers ends the visits early: an executor that works nowhere need not be tried on 5,000 nodes.
const enoughBlockers = 20

// start follows the wait for other runs.
func (m *machine) start(*Report) Outcome {
	m.status.StartTime = new(m.stamp())
	m.updateWatchedNodes()
	return Done
}

func (m *machine) clearPlan() Outcome {
	m.status.Plan, m.status.Hop, m.status.Unneeded, m.status.RebootDue = v1alpha1.Plan{}, 0, "", ""
	return Outcome{}
}

func (m *machine) beginPlan(report *Report) Outcome {
	m.status.Plan.From, m.status.Plan.Hops = report.From, report.Hops
	if m.status.Plan.Blocked() {
		return Outcome{Result: ResultPlanBlocked}
	}
	m.listPlannedNodes()
	return Done
}

func (m *machine) settleHops(report *Report) Outcome {
	m.status.Plan.Hops = report.Hops
	if m.addFindings(preflight.Unresolved(report.Hops)...); m.status.Plan.Blocked() {
		return Outcome{Result: ResultPlanBlocked}
	}
	return Done
}

func (m *machine) stopAtEnoughBlockers() Outcome {
	if len(blockers(&m.status.Plan)) >= enoughBlockers {
		return Done
	}
	return Outcome{}
}

// addFindings adds findings to the plan, each once. When it is full, warnings give way to blockers.
func (m *machine) addFindings(findings ...v1alpha1.Finding) {
	plan := &m.status.Plan
	for _, finding := range findings {
		finding.Message = words.Truncate(finding.Message, maxNodeMessage)
		if !slices.Contains(plan.Findings, finding) {
			plan.Findings = append(plan.Findings, finding)
		}
	}
	slices.SortStableFunc(plan.Findings, func(a, b v1alpha1.Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	plan.Findings = plan.Findings[:min(len(plan.Findings), mostFindings)]
}

func blockers(plan *v1alpha1.Plan) []v1alpha1.Finding {
	return slices.DeleteFunc(slices.Clone(plan.Findings), func(f v1alpha1.Finding) bool { return f.Severity != v1alpha1.SeverityBlocker })
}

// listPlannedNodes writes the order into the plan, and keeps the forecasts made so far.
func (m *machine) listPlannedNodes() {
	plan, nodes := &m.status.Plan, m.view.InOrder(m.view.Planned())
	known := map[string]v1alpha1.PlannedNode{}
	for _, node := range plan.Nodes {
		known[node.Name] = node
	}
	plan.NodeCount, plan.Nodes = int32(len(nodes)), nil
	for i, node := range nodes[:min(len(nodes), MostPlannedNodes)] {
		role := m.view.RoleOf(node)
		if role == v1alpha1.RoleFirstControlPlane && i > 0 {
			role = v1alpha1.RoleControlPlane
		}
		planned := v1alpha1.PlannedNode{
			Name: node.Name, Does: describeWork(&m.run.Spec, role, m.view.Behind(node, m.view.FinalTarget())),
			Evictions: known[node.Name].Evictions, Impact: known[node.Name].Impact,
		}
		if len(m.run.Spec.Pools) > 0 {
			planned.Pool = m.view.PoolOf(node)
		}
		plan.Nodes = append(plan.Nodes, planned)
	}
}

func (m *machine) finishPlan(*Report) Outcome {
	plan := &m.status.Plan
	m.leaveUnreachableHosts()
	m.listPlannedNodes()
	m.recordRebootsDue()
	m.estimate()
	m.planRequirements()
	m.addFindings(closedGates(m.view.InOrder(m.view.Planned()), m.preview)...)
	plan.Complete = true
	found := blockers(plan)
	if len(found) == 0 {
		return Done
	}
	message := words.About(found[0].Node, found[0].Message)
	if len(found) > 1 {
		message += fmt.Sprintf(" (and %d more blockers in status.plan.findings)", len(found)-1)
	}
	return Failed(v1alpha1.ReasonPreflightFailed, "%s", message)
}

// leaveUnreachableHosts lets a schedule's reboots go on without the few hosts that could not be asked, if nothing
// else blocks the plan and there are others to do. Nobody is there to mend them. No run goes past a canary, though.
func (m *machine) leaveUnreachableHosts() {
	if !runstate.IsScheduledReboot(m.run) {
		return
	}
	plan := &m.status.Plan
	found, asked := blockers(plan), slices.DeleteFunc(m.view.Planned(), func(node *corev1.Node) bool { return !kube.NodeReady(node) })
	if len(found) >= min(enoughBlockers, len(asked)) {
		return
	}
	for _, finding := range found {
		if node := m.view.NodeNamed(finding.Node); finding.Check != preflight.ExecutorCheck || node == nil || m.view.PoolNamed(m.view.PoolOf(node)).IsCanary() {
			return
		}
	}
	for _, finding := range found {
		m.leaveForNextRun(m.view.NodeNamed(finding.Node), finding.Message)
	}
	for i := range plan.Findings {
		plan.Findings[i].Severity = v1alpha1.SeverityWarning
	}
}

// closedGates names each gate that would hold one of the first nodes now.
func closedGates(nodes []*corev1.Node, verdictOf func(*corev1.Node) gates.Verdict) (findings []v1alpha1.Finding) {
	named := map[string]bool{}
	for _, node := range nodes[:min(len(nodes), mostAsked)] {
		for _, gate := range verdictOf(node).Gates {
			if gate.State == gates.Open || named[gate.Name] {
				continue
			}
			named[gate.Name] = true
			text := fmt.Sprintf("%s is %s now", gate.Name, gate.State)
			if !gate.Since.IsZero() {
				text += ", since " + words.Time(gate.Since) + " or earlier"
			}
			if !gate.OpensAt.IsZero() {
				text += ", until " + words.Time(gate.OpensAt)
			}
			findings = append(findings, preflight.Warning("gates", node.Name, "%s: %s", text, gate.Evidence))
		}
	}
	return findings
}

func (m *machine) recordRebootsDue() {
	if m.run.Spec.PlanOnly {
		return
	}
	status := m.status
	for _, node := range m.view.Needing("", true) {
		status.RebootDue = cluster.NameSet(status.RebootDue).With(node.Name)
	}
}

// estimate finds the least time that soaks and windows allow, as if the work itself took none.
func (m *machine) estimate() {
	var batches []gates.Request
	var soaks time.Duration
	hops := m.status.Plan.Hops
	if len(hops) == 0 {
		hops = []string{""}
	}
	for i, hop := range hops {
		nodes := m.view.Needing(hop, i == len(hops)-1)
		for _, node := range m.view.Members(cluster.ControlPlanePool, nodes) {
			batches = append(batches, m.view.Request(node))
		}
		var pending time.Duration
		for _, p := range m.view.Pools {
			members := m.view.Members(p.Name, nodes)
			for batch := range slices.Chunk(members, m.view.Limit(p)) {
				batches = append(batches, m.view.Request(batch[0]))
			}
			if len(members) > 0 {
				soaks, pending = soaks+pending, p.Soak.Or(0)
			}
		}
	}
	gated, possible := m.leastWait(batches)
	if !possible {
		m.addFindings(preflight.Warning("gates", "", "the policy's windows and freezes leave no time at which every node could be admitted"))
	}
	// A pool's soak and a gate's may pass together.
	least := min(max(gated, soaks).Round(time.Second), 99999*time.Hour)
	m.status.Plan.LeastTime = v1alpha1.Duration(least.String())
}

// leastWait is how long windows, soaks and freezes would hold requests that are
// made one after another. It reports false if they would never allow them all.
func (m *machine) leastWait(requests []gates.Request) (time.Duration, bool) {
	policy, snapshot, err := m.view.Gates(nil)
	if err != nil || len(requests) == 0 {
		return 0, true
	}
	starts := gates.Timetable(policy, snapshot, requests, 0, m.now)
	if len(starts) == 0 {
		return 0, false
	}
	return starts[len(starts)-1].Sub(m.now), len(starts) == len(requests)
}
func describeWork(spec *v1alpha1.ClusterUpgradeSpec, role v1alpha1.Role, upgrade bool) string {
	var does string
	switch {
	case !upgrade:
		return "reboot"
	case spec.Executor.Replace != nil:
		return "replace"
	case spec.Executor.Job != nil:
		does = "upgrade Job"
	case role == v1alpha1.RoleFirstControlPlane:
		does = "kubeadm upgrade apply"
	default:
		does = "kubeadm upgrade node"
	}
	if runstate.RebootsAlways(spec) {
		return does + ", reboot"
	}
	if runstate.ReadsSentinel(spec) {
		return fmt.Sprintf("%s, reboot if required", does)
	}
	return does
}
