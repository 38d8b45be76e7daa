package gates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

func init() { register[*Budget](kindInfo{name: "budget", ignoresDrains: true}) }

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

func (g *Budget) validate(at decode.Field) {
	if g.TopologyKey != "" {
		validateKey(at.Child("topologyKey"), g.TopologyKey)
	}
}

type budgetDetail struct {
	// Limit is MaxUnavailable with any percentage worked out.
	Limit int `json:"limit,omitempty"`
	// ControlPlanes are the control-plane nodes that are out of service.
	ControlPlanes obstacle.Set `json:"controlPlanes,omitzero"`
	Hint          string       `json:"hint,omitempty"`
}

func (g *Budget) summarize(v *view) data {
	count, none := v.countNodes(g.Nodes)
	if none != nil {
		return *none
	}
	limit := 1
	if g.MaxUnavailable != nil {
		limit = g.MaxUnavailable.ceilingOf(count)
	}
	nodes := g.Nodes.counted(v.out)
	controlPlanes := slices.DeleteFunc(slices.Clone(v.out), func(n *corev1.Node) bool { return !IsControlPlane(n) })
	return data{Obstacles: obstacle.NewSet(g.unavailable(nodes), limit+obstacle.SpareGroups)}.with(budgetDetail{
		Limit: limit, Hint: longDeadHint(nodes, v.now),
		ControlPlanes: obstacle.NewSet(g.unavailable(controlPlanes), obstacle.SpareGroups),
	})
}

// unavailable says why each is out, of nodes that all are.
func (g *Budget) unavailable(nodes []*corev1.Node) []obstacle.Obstacle {
	var out []obstacle.Obstacle
	for _, node := range nodes {
		switch domain := node.Labels[g.TopologyKey]; {
		case !kube.NodeReady(node):
			out = append(out, obstacle.Obstacle{Node: node.Name, Text: node.Name + " is NotReady", Domain: domain, Since: notReadySince(node)})
		case node.Spec.Unschedulable:
			out = append(out, obstacle.Obstacle{Node: node.Name, Text: node.Name + " is cordoned", Domain: domain})
		default:
			out = append(out, obstacle.Obstacle{Node: node.Name, Text: node.Name + " is tainted for a drain", Domain: domain})
		}
	}
	return out
}

func (g *Budget) evaluate(d *data, e *evaluation) Result {
	own := detailOf[budgetDetail](d)
	if e.target != nil && hasControlPlaneRole(e.target.Labels) {
		if out, examples := e.othersOut(&own.ControlPlanes, hasControlPlaneRole); out > 0 {
			return found(Closed, "only one control-plane node may be out, and %s", obstacle.List(examples, out))
		}
	}
	if e.target != nil && !g.Nodes.counts(e.target.Labels) {
		return found(Open, "this budget does not count %s", e.target.Name)
	}
	out, examples := e.othersOut(&d.Obstacles, g.Nodes.counts)
	switch {
	case own.Limit == 0:
		return found(Closed, "no node may be out")
	case out >= own.Limit:
		return found(Closed, "%s may be out, and %s%s", words.Count(own.Limit, "node"), obstacle.List(examples, out), own.Hint)
	}
	if conflict := g.domainConflict(d, e); conflict != "" {
		return found(Closed, "one %s at a time, and %s%s", g.TopologyKey, conflict, own.Hint)
	}
	return found(Open, "%s out, %d allowed", words.Count(out, "other node"), own.Limit)
}

// othersOut counts, once each, the nodes other than the target that are
// unavailable or hold a slot.
func (e *evaluation) othersOut(unavailable *obstacle.Set, counts func(labels map[string]string) bool) (int, []string) {
	out, examples := unavailable.Without(sets.New(e.targetName()))
	for _, node := range slices.Sorted(maps.Keys(e.Slots)) {
		if !e.isTarget(node) && counts(e.Slots[node].Labels) && unavailable.On(node).Count == 0 {
			out++
			examples = append(examples, node+" is in maintenance")
		}
	}
	return out, examples
}

// domainConflict describes a node that is out in another domain than the target's.
func (g *Budget) domainConflict(d *data, e *evaluation) string {
	if g.TopologyKey == "" || e.target == nil {
		return ""
	}
	own := e.target.Labels[g.TopologyKey]
	conflict := func(node, domain string) string {
		return fmt.Sprintf("%s is out in %s while %s is in %s", node, cmp.Or(domain, "none"), e.target.Name, cmp.Or(own, "none"))
	}
	// Nodes without the label may be anywhere, so they share a domain with nobody.
	differs := func(node, domain string) bool { return !e.isTarget(node) && (domain != own || own == "") }
	for _, group := range d.Obstacles.Groups {
		if differs(group.Node, group.Domain) {
			return conflict(group.Node, group.Domain)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(e.Slots)) {
		if labels := e.Slots[node].Labels; g.Nodes.counts(labels) && differs(node, labels[g.TopologyKey]) {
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
		if budget, is := policy.Gates[i].Condition.(*Budget); is {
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
