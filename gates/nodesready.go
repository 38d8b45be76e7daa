package gates

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// NodesReady is closed while too many nodes are unwell, not counting the
// target and nodes in admitted maintenance.
type NodesReady struct {
	// MaxNotReady is how many may be unwell: a count, or a percentage that is
	// rounded down. The default is 0.
	MaxNotReady Amount `json:"maxNotReady,omitzero"`
	// Conditions lists node conditions, such as DiskPressure, that also make a
	// node unwell while they are True.
	Conditions []string `json:"conditions,omitempty"`
	// Nodes is a label selector for the nodes to look at. The default is all.
	Nodes Selector `json:"nodes,omitzero"`
}

var kubeletConditions = words(corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable)

func (g *NodesReady) validate(at field) {
	for i, name := range g.Conditions {
		// Any condition may be named, so only a near miss can be told from a new one.
		switch likely := likelyWord(name, kubeletConditions); {
		case strings.EqualFold(name, string(corev1.NodeReady)):
			at.child("conditions").index(i).problem("Ready is always checked; list only conditions that are bad when True")
		case likely != "" && likely != name:
			at.child("conditions").index(i).problem("%s is not a known condition; did you mean %q?", quote(name), likely)
		default:
			validateKey(at.child("conditions").index(i), name)
		}
	}
}

func (g *NodesReady) digest(v *view) reading {
	nodes, none := v.selectNodes(g.Nodes)
	if none != nil {
		return *none
	}
	var unwell []obstacle
	for _, node := range nodes {
		if ailment := g.ailment(node); ailment != "" {
			unwell = append(unwell, obstacle{node: node.Name, text: node.Name + " " + ailment, since: notReadySince(node)})
		}
	}
	limit := g.MaxNotReady.floorOf(len(nodes))
	return reading{
		Summary:   fmt.Sprintf("%d of %s healthy", len(nodes)-len(unwell), count(len(nodes), "node")),
		Limit:     limit,
		Obstacles: groupObstacles(unwell, limit+spareGroups),
		Hint:      longDeadHint(nodes, v.now),
	}
}

func (g *NodesReady) ailment(node *corev1.Node) string {
	if !isReady(node) {
		return "is NotReady"
	}
	for _, name := range g.Conditions {
		if conditionOf(node, corev1.NodeConditionType(name)).Status == corev1.ConditionTrue {
			return "has " + name
		}
	}
	return ""
}

func (g *NodesReady) judge(r *reading, q *question) finding {
	unwell, examples := r.Obstacles.without(q.target, q.Slots)
	if unwell <= r.Limit {
		return found(Open, "%s", r.Summary)
	}
	return found(Closed, "%s (%d allowed)%s", listSome(examples, unwell), r.Limit, r.Hint)
}

// longDead is how long a node is NotReady before a refusal offers to leave it out.
const longDead = time.Hour

func longDeadHint(nodes []*corev1.Node, now time.Time) string {
	for _, node := range nodes {
		since := conditionOf(node, corev1.NodeReady).LastTransitionTime.Time
		if !isReady(node) && !since.IsZero() && now.Sub(since) > longDead {
			return fmt.Sprintf("; to leave out a node that is down for good, run 'kubectl label node %s %s=true'", node.Name, IgnoreLabel)
		}
	}
	return ""
}
