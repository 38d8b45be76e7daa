package gates

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates/internal/history"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
)

// view is the part of the cluster that one gate sees. Lists are sorted.
type view struct {
	now   time.Time
	nodes []*corev1.Node
	// facts are those of nodes, and out are the nodes that are cordoned or not Ready.
	facts       []nodeFacts
	out         []*corev1.Node
	pods        []*corev1.Pod
	daemonSets  []*appsv1.DaemonSet
	drainTaints []string
	// history is nil until it has been loaded.
	history      history.History
	historyError string
	// newBoots is nil until it has been asked for.
	newBoots []*corev1.Node
}

// nodeFacts is what the gates ask of every node. Keeping it spares them reading thousands after one has changed.
type nodeFacts struct {
	ignored, out bool
	boot         string
}

func newView(nodes []*corev1.Node, memo *kube.Memo[nodeFacts], drainTaints []string, now time.Time) view {
	v := view{now: now, nodes: nodes, drainTaints: drainTaints}
	v.facts = memo.Of(nodes, func(node *corev1.Node) nodeFacts {
		return nodeFacts{ignored: isIgnored(node), out: !kube.NodeReady(node) || Cordoned(node, drainTaints), boot: noderecord.BootOf(node)}
	})
	for i := range v.facts {
		if v.facts[i].out {
			v.out = append(v.out, nodes[i])
		}
	}
	return v
}

// countNodes returns how many nodes a gate counts, or why there are none.
func (v *view) countNodes(selector Selector) (count int, none *data) {
	for i := range v.facts {
		if !v.facts[i].ignored && (selector.IsZero() || selector.Matches(v.nodes[i].Labels)) {
			count++
		}
	}
	switch {
	case count > 0:
		return count, nil
	case selector.IsZero():
		return 0, new(unreadable("there are no nodes"))
	}
	return 0, new(unreadable("no node matches %s", selector))
}

// counted picks the nodes that a gate with this selector looks at.
func (s Selector) counted(nodes []*corev1.Node) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !s.counts(node.Labels) })
}

// needingSmokeTest lists the nodes of which [noderecord.Record.NeedsSmokeTest] is true. A view sees only one record.
func (v *view) needingSmokeTest(record *noderecord.Record) []*corev1.Node {
	if v.newBoots == nil {
		v.newBoots = []*corev1.Node{}
		for i, node := range v.nodes {
			if record.IsNewBoot(node.Name, v.facts[i].boot) {
				v.newBoots = append(v.newBoots, node)
			}
		}
	}
	return v.newBoots
}
