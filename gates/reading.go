package gates

import (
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
	// Doubt makes it unknown if it is not closed.
	Doubt string `json:"doubt,omitempty"`
	// Summary is evidence that does not depend on the target.
	Summary string `json:"summary,omitempty"`
	// Limit is the gate's threshold, with any percentage worked out.
	Limit     int       `json:"limit,omitempty"`
	Obstacles obstacles `json:"obstacles,omitzero"`
	// ControlPlanes are the control-plane nodes that are out of service.
	ControlPlanes obstacles `json:"controlPlanes,omitzero"`
	// VersionSkew are the alerts that an upgrade causes until its last node is done.
	VersionSkew obstacles `json:"versionSkew,omitzero"`
	// Subjects counts the obstacles again, by the node or workload that each is about.
	Subjects obstacles `json:"subjects,omitzero"`
	// Hint is advice to give when the gate is closed.
	Hint      string    `json:"hint,omitempty"`
	ChangedAt time.Time `json:"changedAt,omitzero"`
	OpensAt   time.Time `json:"opensAt,omitzero"`

	// fired is for the next poll: the blocking alerts that have not been seen to end.
	fired alertSet
}

func unreadable(format string, args ...any) reading {
	return reading{Error: clip(fmt.Sprintf(format, args...), maxEvidence)}
}

// obstacle is one alert, pod or node that may hold a gate. Its node is empty if
// it concerns none.
type obstacle struct {
	node, text, domain string
	// workload is set for a pod that a drain can move.
	workload string
	// since is zero if its beginning is not known.
	since time.Time
}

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
	Domain string    `json:"domain,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

const (
	// spareGroups is how many groups are kept beyond a gate's limit.
	spareGroups = 128
	// describedGroups is how many groups keep their examples.
	describedGroups = 32
	maxExample      = 200
)

func groupObstacles(all []obstacle, maxGroups int) obstacles {
	// In this order each is appended.
	slices.SortFunc(all, func(a, b obstacle) int { return strings.Compare(a.node, b.node) })
	t := tally{maxGroups: maxGroups}
	for _, o := range all {
		t.add(o)
	}
	return t.obstacles
}

// tally groups obstacles as they come, in bounded memory. Their order does not change the result.
type tally struct {
	obstacles
	maxGroups int
}

func (t *tally) add(o obstacle) {
	t.Total++
	i, exists := t.find(o.node)
	if i >= t.maxGroups {
		return
	}
	if !exists {
		t.Groups = slices.Insert(t.Groups[:min(len(t.Groups), t.maxGroups-1)], i, obstacleGroup{Node: o.node, Domain: o.domain})
		if len(t.Groups) > describedGroups {
			t.Groups[describedGroups].Examples = nil
		}
	}
	group := &t.Groups[i]
	group.Count++
	group.Since = earliest(group.Since, o.since.Truncate(time.Second).UTC())
	if i < describedGroups && o.text != "" {
		group.Examples = append(group.Examples, clip(o.text, maxExample))
		slices.Sort(group.Examples)
		group.Examples = group.Examples[:min(len(group.Examples), maxExamples)]
	}
}

// earliest takes a zero time for one that is not known.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (o *obstacles) find(node string) (int, bool) {
	return slices.BinarySearchFunc(o.Groups, node, func(g obstacleGroup, node string) int { return strings.Compare(g.Node, node) })
}

// since is when the oldest obstacle that is not on the target began, or zero.
func (o *obstacles) since(target *Node) (since time.Time) {
	for i := range o.Groups {
		if group := &o.Groups[i]; target == nil || group.Node != target.Name {
			since = earliest(since, group.Since)
		}
	}
	return since
}

// dated gives each group that has no time the one that it had before, or else now.
func (o obstacles) dated(before obstacles, now time.Time) obstacles {
	o.Groups = slices.Clone(o.Groups)
	for i := range o.Groups {
		if group := &o.Groups[i]; group.Since.IsZero() {
			group.Since = now.Truncate(time.Second).UTC()
			if j, existed := before.find(group.Node); existed {
				group.Since = before.Groups[j].Since
			}
		}
	}
	return o
}

// on returns the node's group, which is empty if it has none.
func (o *obstacles) on(node string) obstacleGroup {
	i, ok := o.find(node)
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
