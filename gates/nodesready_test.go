package gates

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func diskPressure(n *corev1.Node) {
	n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue})
}

// fleet makes nodes n0000, n0001 and so on, of which the first down are NotReady.
func fleet(size, down int) []*corev1.Node {
	list := make([]*corev1.Node, size)
	for i := range list {
		if list[i] = node(fmt.Sprintf("n%04d", i)); i < down {
			notReady(list[i])
		}
	}
	return list
}

func TestNodesReady(t *testing.T) {
	const plain = "nodesReady: {}"
	oneDown := nodes(node("a"), node("b", notReady), node("c"))
	pressed := world{nodes: nodes(node("a"), node("b", diskPressure))}
	runGateCases(t, map[string]gateCase{
		"all Ready":                    {plain, world{nodes: fleet(3, 0)}, "n0000", Open, "3 of 3 nodes healthy"},
		"another node is down":         {plain, world{nodes: oneDown}, "a", Closed, "b is NotReady (0 allowed)"},
		"no target":                    {plain, world{nodes: oneDown}, "", Closed, "b is NotReady (0 allowed)"},
		"only the target is down":      {plain, world{nodes: oneDown}, "b", Open, "2 of 3 nodes healthy"},
		"down in admitted maintenance": {plain, world{nodes: oneDown, slots: []string{"b"}}, "a", Open, "2 of 3 nodes healthy"},
		"a target with a slot is left out once": {plain, world{nodes: fleet(3, 2), slots: []string{"n0000"}}, "n0000",
			Closed, "n0001 is NotReady (0 allowed)"},
		"within the count": {"nodesReady: {maxNotReady: 1}", world{nodes: oneDown}, "a", Open, "2 of 3 nodes healthy"},
		"a percentage rounds down": {"nodesReady: {maxNotReady: 10%}", world{nodes: fleet(19, 2)}, "",
			Closed, "n0000 is NotReady, n0001 is NotReady (1 allowed)"},
		"an unnamed condition": {plain, pressed, "a", Open, "2 of 2 nodes healthy"},
		"a named condition":    {"nodesReady: {conditions: DiskPressure}", pressed, "a", Closed, "b has DiskPressure (0 allowed)"},
		"no status at all": {plain, world{nodes: nodes(node("a"), node("b", func(n *corev1.Node) { n.Status.Conditions = nil }))}, "a",
			Closed, "b is NotReady (0 allowed)"},
		"outside the selector": {"nodesReady: {nodes: pool=web}", world{nodes: nodes(node("a", label("pool", "web")), node("b", notReady))}, "a",
			Open, "1 of 1 node healthy"},
		"an empty selection": {"nodesReady: {nodes: pool=wbe}", world{nodes: oneDown}, "a", Unknown, "no node matches pool=wbe"},
		"an empty cluster":   {plain, world{}, "", Unknown, "there are no nodes"},
		"left out by its label": {plain, world{nodes: nodes(node("a"), node("b", notReady, label(IgnoreLabel, "true")))}, "a",
			Open, "1 of 1 node healthy"},
		"long dead": {plain, world{nodes: nodes(node("a"), node("b", readiness(corev1.ConditionUnknown, noon.Add(-2*time.Hour))))}, "a",
			Closed, "b is NotReady (0 allowed); to leave out a node that is down for good, run 'kubectl label node b nodegate.dev/ignore=true'"},
		"thousands down": {plain, world{nodes: fleet(5000, 4000)}, "n4999",
			Closed, "n0000 is NotReady, n0001 is NotReady, n0002 is NotReady and 3997 more (0 allowed)"},
	})
}
