package steps

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// fanOut is how many nodes a step over every node visits at once.
const fanOut = 5

// eachNode visits nodes, which are in order of name, a few at a time. The status
// holds only the last name before which every visit is done, so a visit may be
// repeated until those before it are.
func eachNode(ctx context.Context, s *scope, nodes []*corev1.Node, visit step) (machine.Outcome, error) {
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return node.Name <= s.at.After })
	var open []machine.Outcome
	for _, node := range nodes[:min(len(nodes), fanOut)] {
		// The visits' Jobs are not the step's.
		one := s.on(node)
		one.at = s.at.DeepCopy()
		out, err := visit(ctx, one)
		out.Node = node.Name
		switch {
		case err != nil || out.Result == machine.ResultFailed:
			return out, err
		case !out.IsDone():
			open = append(open, out)
		case len(open) == 0:
			s.at.After = node.Name
		}
	}
	switch {
	case len(nodes) > fanOut && s.at.After >= nodes[0].Name:
		return machine.Busy("done up to %s", s.at.After).Within(machine.AtOnce), nil
	case len(open) > 0:
		return open[0], nil
	}
	return machine.Done, nil
}
