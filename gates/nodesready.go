package gates

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

func init() { register[*NodesReady](kindInfo{name: "nodesReady", ignoresDrains: true}) }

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

var kubeletConditions = namesOf(corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable)

func (g *NodesReady) validate(at decode.Field) {
	for i, name := range g.Conditions {
		// Any condition may be named, so only a near miss can be told from a new one.
		switch likely := decode.LikelyWord(name, kubeletConditions); {
		case strings.EqualFold(name, string(corev1.NodeReady)):
			at.Child("conditions").Index(i).Problem("Ready is always checked; list only conditions that are bad when True")
		case likely != "" && likely != name:
			at.Child("conditions").Index(i).Problem("%s is not a known condition; did you mean %q?", words.Quote(name), likely)
		default:
			validateKey(at.Child("conditions").Index(i), name)
		}
	}
}

type nodesReadyDetail struct {
	// Limit is MaxNotReady with any percentage worked out.
	Limit int    `json:"limit,omitempty"`
	Hint  string `json:"hint,omitempty"`
}

func (g *NodesReady) summarize(v *view) data {
	count, none := v.countNodes(g.Nodes)
	if none != nil {
		return *none
	}
	nodes := g.Nodes.counted(v.out)
	if len(g.Conditions) > 0 {
		nodes = g.Nodes.counted(v.nodes)
	}
	var unhealthy []obstacle.Obstacle
	for _, node := range nodes {
		if problem := g.problem(node); problem != "" {
			unhealthy = append(unhealthy, obstacle.Obstacle{Node: node.Name, Text: node.Name + " " + problem, Since: notReadySince(node)})
		}
	}
	limit := g.MaxNotReady.floorOf(count)
	return data{
		Summary:   fmt.Sprintf("%d of %s healthy", count-len(unhealthy), words.Count(count, "node")),
		Obstacles: obstacle.NewSet(unhealthy, limit+obstacle.SpareGroups),
	}.with(nodesReadyDetail{Limit: limit, Hint: longDeadHint(nodes, v.now)})
}

func (g *NodesReady) problem(node *corev1.Node) string {
	if !kube.NodeReady(node) {
		return "is NotReady"
	}
	for _, name := range g.Conditions {
		if kube.NodeCondition(node, corev1.NodeConditionType(name)).Status == corev1.ConditionTrue {
			return "has " + name
		}
	}
	return ""
}

func (g *NodesReady) evaluate(d *data, e *evaluation) Result {
	own := detailOf[nodesReadyDetail](d)
	unhealthy, examples := d.Obstacles.Without(e.inMaintenance())
	if unhealthy <= own.Limit {
		return found(Open, "%s", d.Summary)
	}
	return found(Closed, "%s (%d allowed)%s", obstacle.List(examples, unhealthy), own.Limit, own.Hint)
}

// longDead is how long a node is NotReady before a refusal offers to leave it out.
const longDead = time.Hour

func longDeadHint(nodes []*corev1.Node, now time.Time) string {
	for _, node := range nodes {
		since := kube.NodeCondition(node, corev1.NodeReady).LastTransitionTime.Time
		if !kube.NodeReady(node) && !since.IsZero() && now.Sub(since) > longDead {
			return fmt.Sprintf("; to leave out a node that is down for good, run 'kubectl label node %s %s=true'", node.Name, IgnoreLabel)
		}
	}
	return ""
}
