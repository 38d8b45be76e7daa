package gates

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// reading is one gate's digested data. Each kind uses the fields that it needs.
type reading struct {
	// Spec is the fingerprint of the settings that it was read for.
	Spec string    `json:"spec,omitempty"`
	At   time.Time `json:"at,omitzero"`
	// Error makes the gate unknown.
	Error string `json:"error,omitempty"`
	// Summary is evidence that does not depend on the target.
	Summary string `json:"summary,omitempty"`
	// Limit is the gate's threshold, with any percentage worked out.
	Limit     int       `json:"limit,omitempty"`
	Obstacles obstacles `json:"obstacles,omitzero"`
	// ControlPlanes are the control-plane nodes that are out of service.
	ControlPlanes obstacles `json:"controlPlanes,omitzero"`
	// Hint is advice to give when the gate is closed.
	Hint      string    `json:"hint,omitempty"`
	ChangedAt time.Time `json:"changedAt,omitzero"`
	OpensAt   time.Time `json:"opensAt,omitzero"`
}

func unreadable(format string, args ...any) reading {
	return reading{Error: clip(fmt.Sprintf(format, args...), maxEvidence)}
}

// obstacle is one alert, pod or node that may hold a gate. Its node is empty if
// it concerns none.
type obstacle struct{ node, text, domain string }

// obstacles are grouped by node, so that a decision can leave out the target's
// and those of nodes in maintenance without looking at the rest. Groups past a
// bound are only counted and cannot be left out, which errs towards closed.
type obstacles struct {
	Total  int             `json:"total"`
	Groups []obstacleGroup `json:"groups,omitempty"`
}

type obstacleGroup struct {
	Node     string   `json:"node,omitempty"`
	Count    int      `json:"n"`
	Examples []string `json:"examples,omitempty"`
	// Domain is the node's zone or rack, for a budget with a topology key.
	Domain string `json:"domain,omitempty"`
}

const (
	// spareGroups is how many groups are kept beyond a gate's limit.
	spareGroups = 128
	// describedGroups is how many groups keep their examples.
	describedGroups = 32
	maxExample      = 140
)

func groupObstacles(all []obstacle, maxGroups int) obstacles {
	slices.SortFunc(all, func(a, b obstacle) int {
		return cmp.Or(strings.Compare(a.node, b.node), strings.Compare(a.text, b.text))
	})
	var groups []obstacleGroup
	for _, o := range all {
		if len(groups) == 0 || groups[len(groups)-1].Node != o.node {
			if len(groups) == maxGroups {
				break
			}
			groups = append(groups, obstacleGroup{Node: o.node, Domain: o.domain})
		}
		group := &groups[len(groups)-1]
		group.Count++
		if len(groups) <= describedGroups && len(group.Examples) < maxExamples {
			group.Examples = append(group.Examples, clip(o.text, maxExample))
		}
	}
	return obstacles{Total: len(all), Groups: groups}
}

// on returns the node's group, which is empty if it has none.
func (o *obstacles) on(node string) obstacleGroup {
	i, ok := slices.BinarySearchFunc(o.Groups, node, func(g obstacleGroup, node string) int { return strings.Compare(g.Node, node) })
	if !ok || node == "" {
		return obstacleGroup{}
	}
	return o.Groups[i]
}

// without counts and illustrates the obstacles that are neither on the target
// nor on a node that holds one of the slots.
func (o *obstacles) without(target *Node, slots map[string]Slot) (total int, examples []string) {
	total = o.Total
	isTarget := func(node string) bool { return target != nil && target.Name == node }
	if target != nil {
		total -= o.on(target.Name).Count
	}
	for node := range slots {
		if !isTarget(node) {
			total -= o.on(node).Count
		}
	}
	for i := 0; i < len(o.Groups) && len(examples) < min(total, maxExamples); i++ {
		group := &o.Groups[i]
		if _, held := slots[group.Node]; group.Node == "" || !held && !isTarget(group.Node) {
			examples = append(examples, group.describe()...)
		}
	}
	return total, examples
}

func (g *obstacleGroup) describe() []string {
	if len(g.Examples) == 0 {
		return []string{"one on " + g.Node}
	}
	return g.Examples
}
