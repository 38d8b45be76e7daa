package upgrader

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// The limits of a plan in the status.
const (
	mostFindings     = 50
	mostPlannedNodes = 100
)

func blocker(check, node, format string, args ...any) v1alpha1.Finding {
	return v1alpha1.Finding{Severity: v1alpha1.SeverityBlocker, Check: check, Node: node, Message: fmt.Sprintf(format, args...)}
}

func warning(check, node, format string, args ...any) v1alpha1.Finding {
	return v1alpha1.Finding{Severity: v1alpha1.SeverityWarning, Check: check, Node: node, Message: fmt.Sprintf(format, args...)}
}

// find adds findings to the plan, each once. When it is full, warnings give way to blockers.
func (f *fleet) find(findings ...v1alpha1.Finding) {
	plan := &f.run.Status.Plan
	for _, finding := range findings {
		finding.Message = bounded(finding.Message, maxNodeMessage)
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

// planned lists the nodes that need work in any hop, in order of name.
func (f *fleet) planned() []*corev1.Node {
	return slices.DeleteFunc(f.needing(f.finalTarget(), true), func(node *corev1.Node) bool { return skipped(f.run, node.Name) })
}

// listPlannedNodes writes the order into the plan, and keeps the forecasts made so far.
func (f *fleet) listPlannedNodes() {
	plan, nodes := &f.run.Status.Plan, f.inOrder(f.planned())
	evictions := map[string]int32{}
	for _, node := range plan.Nodes {
		evictions[node.Name] = node.Evictions
	}
	plan.NodeCount, plan.Nodes = count(nodes), nil
	for i, node := range nodes[:min(len(nodes), mostPlannedNodes)] {
		role := f.roleOf(node)
		if role == v1alpha1.RoleFirstControlPlane && i > 0 {
			role = v1alpha1.RoleControlPlane
		}
		planned := v1alpha1.PlannedNode{
			Name: node.Name, Does: describeWork(&f.run.Spec, role, f.behind(node, f.finalTarget())), Evictions: evictions[node.Name],
		}
		if len(f.run.Spec.Pools) > 0 {
			planned.Pool = f.poolOf(node)
		}
		plan.Nodes = append(plan.Nodes, planned)
	}
}

func (t *task) finishPlan(ctx context.Context) (outcome, error) {
	if err := t.readControlPlane(ctx); err != nil {
		return outcome{}, err
	}
	plan := &t.run.Status.Plan
	t.listPlannedNodes()
	t.recordRebootsDue()
	t.estimate()
	t.find(closedGates(t.inOrder(t.planned()), t.preview)...)
	plan.Complete = true
	found := blockers(plan)
	if len(found) == 0 {
		return done, nil
	}
	message := about(found[0].Node, found[0].Message)
	if len(found) > 1 {
		message += fmt.Sprintf(" (and %d more blockers in status.plan.findings)", len(found)-1)
	}
	return failed(v1alpha1.ReasonPreflightFailed, "%s", message), nil
}

// closedGates names each gate that would hold one of the first nodes now.
func closedGates(nodes []*corev1.Node, judge func(*corev1.Node) gates.Verdict) (findings []v1alpha1.Finding) {
	named := map[string]bool{}
	for _, node := range nodes[:min(len(nodes), mostJudged)] {
		for _, gate := range judge(node).Gates {
			if gate.State == gates.Open || named[gate.Name] {
				continue
			}
			named[gate.Name] = true
			text := fmt.Sprintf("%s is %s now", gate.Name, gate.State)
			if !gate.Since.IsZero() {
				text += ", since " + formatTime(gate.Since) + " or earlier"
			}
			if !gate.OpensAt.IsZero() {
				text += ", until " + formatTime(gate.OpensAt)
			}
			findings = append(findings, warning("gates", node.Name, "%s: %s", text, gate.Evidence))
		}
	}
	return findings
}

func (f *fleet) recordRebootsDue() {
	if f.run.Spec.PlanOnly {
		return
	}
	status := &f.run.Status
	for _, node := range f.needing("", true) {
		status.RebootDue = nameSet(status.RebootDue).with(node.Name)
	}
}

// estimate finds the least time that soaks and windows allow, as if the work itself took none.
func (t *task) estimate() {
	var batches []maintenance.Claim
	var soaks time.Duration
	hops := t.run.Status.Plan.Hops
	if len(hops) == 0 {
		hops = []string{""}
	}
	for i, hop := range hops {
		nodes := t.needing(hop, i == len(hops)-1)
		for _, node := range t.members(controlPlanePool, v1alpha1.OrderByName, nodes) {
			batches = append(batches, t.claim(node))
		}
		var pending time.Duration
		for _, p := range t.pools {
			members := t.members(p.Name, p.Order, nodes)
			for batch := range slices.Chunk(members, p.limit(&t.fleet)) {
				batches = append(batches, t.claim(batch[0]))
			}
			if len(members) > 0 {
				soaks, pending = soaks+pending, p.Soak.Or(0)
			}
		}
	}
	gated, possible := t.keeper.LeastTime(batches)
	if !possible {
		t.find(warning("gates", "", "the policy's windows and freezes leave no time at which every node could be admitted"))
	}
	// A pool's soak and a gate's may pass together.
	least := min(max(gated, soaks).Round(time.Second), 99999*time.Hour)
	t.run.Status.Plan.LeastTime = v1alpha1.Duration(least.String())
}

func count[T any](items []T) int32 { return int32(min(len(items), math.MaxInt32)) } //nolint:gosec // Bounded on this line.
