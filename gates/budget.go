package gates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Budget limits how many nodes are cordoned, drain-tainted, NotReady or holding a slot. It
// never lets two control-plane nodes be out at once, whatever it selects.
type Budget struct {
	// MaxUnavailable is how many may be out, the target included: a count, or a
	// percentage that is rounded up. The default is 1.
	MaxUnavailable *Amount `json:"maxUnavailable,omitempty"`
	// Nodes is a label selector for the nodes that share the budget. The default is all.
	Nodes Selector `json:"nodes,omitzero"`
	// TopologyKey is a node label, such as topology.kubernetes.io/zone. All the
	// nodes that are out must have the same value for it.
	TopologyKey string `json:"topologyKey,omitempty"`
}

func (g *Budget) validate(at field) {
	if g.TopologyKey != "" {
		validateKey(at.child("topologyKey"), g.TopologyKey)
	}
}

func (g *Budget) digest(v *view) reading {
	nodes, none := v.selectNodes(g.Nodes)
	if none != nil {
		return *none
	}
	limit := 1
	if g.MaxUnavailable != nil {
		limit = g.MaxUnavailable.ceilingOf(len(nodes))
	}
	controlPlanes := slices.DeleteFunc(slices.Clone(v.nodes), func(n *corev1.Node) bool { return !IsControlPlane(n) })
	return reading{
		Limit:         limit,
		Obstacles:     groupObstacles(g.unavailable(nodes, v.drainTaints), limit+spareGroups),
		ControlPlanes: groupObstacles(g.unavailable(controlPlanes, v.drainTaints), spareGroups),
		Hint:          longDeadHint(nodes, v.now),
	}
}

func (g *Budget) unavailable(nodes []*corev1.Node, drainTaints []string) []obstacle {
	var out []obstacle
	for _, node := range nodes {
		switch domain := node.Labels[g.TopologyKey]; {
		case !isReady(node):
			out = append(out, obstacle{node: node.Name, text: node.Name + " is NotReady", domain: domain, since: notReadySince(node)})
		case node.Spec.Unschedulable:
			out = append(out, obstacle{node: node.Name, text: node.Name + " is cordoned", domain: domain})
		case Cordoned(node, drainTaints):
			out = append(out, obstacle{node: node.Name, text: node.Name + " is tainted for a drain", domain: domain})
		}
	}
	return out
}

func (g *Budget) judge(r *reading, q *question) finding {
	if q.target != nil && hasControlPlaneRole(q.target.Labels) {
		if out, examples := q.othersOut(&r.ControlPlanes, hasControlPlaneRole); out > 0 {
			return found(Closed, "only one control-plane node may be out, and %s", listSome(examples, out))
		}
	}
	if q.target != nil && !g.Nodes.counts(q.target.Labels) {
		return found(Open, "this budget does not count %s", q.target.Name)
	}
	out, examples := q.othersOut(&r.Obstacles, g.Nodes.counts)
	switch {
	case r.Limit == 0:
		return found(Closed, "no node may be out")
	case out >= r.Limit:
		return found(Closed, "%s may be out, and %s%s", count(r.Limit, "node"), listSome(examples, out), r.Hint)
	}
	if conflict := g.domainConflict(r, q); conflict != "" {
		return found(Closed, "one %s at a time, and %s%s", g.TopologyKey, conflict, r.Hint)
	}
	return found(Open, "%s out, %d allowed", count(out, "other node"), r.Limit)
}

// othersOut counts, once each, the nodes other than the target that are
// unavailable or hold a slot.
func (q *question) othersOut(unavailable *obstacles, counts func(labels map[string]string) bool) (int, []string) {
	out, examples := unavailable.without(q.target, nil)
	for _, node := range slices.Sorted(maps.Keys(q.Slots)) {
		if !q.isTarget(node) && counts(q.Slots[node].Labels) && unavailable.on(node).Count == 0 {
			out++
			examples = append(examples, node+" is in maintenance")
		}
	}
	return out, examples
}

// domainConflict describes a node that is out in another domain than the target's.
func (g *Budget) domainConflict(r *reading, q *question) string {
	if g.TopologyKey == "" || q.target == nil {
		return ""
	}
	own := q.target.Labels[g.TopologyKey]
	conflict := func(node, domain string) string {
		return fmt.Sprintf("%s is out in %s while %s is in %s", node, cmp.Or(domain, "none"), q.target.Name, cmp.Or(own, "none"))
	}
	// Nodes without the label may be anywhere, so they share a domain with nobody.
	differs := func(node, domain string) bool { return !q.isTarget(node) && (domain != own || own == "") }
	for _, group := range r.Obstacles.Groups {
		if differs(group.Node, group.Domain) {
			return conflict(group.Node, group.Domain)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(q.Slots)) {
		if labels := q.Slots[node].Labels; g.Nodes.counts(labels) && differs(node, labels[g.TopologyKey]) {
			return conflict(node, labels[g.TopologyKey])
		}
	}
	return ""
}

// budgetLabels keeps the labels that the policy's budgets read, so that
// thousands of slots fit in one object.
func budgetLabels(policy *Policy, labels map[string]string) map[string]string {
	keys := append([]string{IgnoreLabel}, quorumRoles...)
	for i := range policy.Gates {
		if budget := policy.Gates[i].Budget; budget != nil {
			keys = append(append(keys, budget.TopologyKey), budget.Nodes.keys()...)
		}
	}
	kept := maps.Clone(labels)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !slices.Contains(keys, key) })
	if len(kept) == 0 {
		return nil
	}
	return kept
}
