package upgrader

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// fanOut is how many nodes a step over every node visits at once.
const fanOut = 5

// eachNode visits nodes, which are in order of name, a few at a time. The status
// holds only the last name before which every visit is done, so a visit may be
// repeated until those before it are.
func (t *task) eachNode(ctx context.Context, nodes []*corev1.Node, visit action) (outcome, error) {
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return node.Name <= t.at.After })
	var open []outcome
	for _, node := range nodes[:min(len(nodes), fanOut)] {
		place := *t.at
		out, err := visit(&task{pass: t.pass, at: &place, node: node}, ctx)
		out.node = node.Name
		switch {
		case err != nil || out.result == resultFailed:
			return out, err
		case out.result != resultDone:
			open = append(open, out)
		case len(open) == 0:
			t.at.After, t.at.Since = node.Name, stamp()
			markProgress(&t.run.Status, stamp())
		}
	}
	switch {
	case len(nodes) > fanOut && t.at.After >= nodes[0].Name:
		return busy("done up to %s", t.at.After).within(atOnce), nil
	case len(open) > 0:
		return open[0], nil
	}
	return done, nil
}
