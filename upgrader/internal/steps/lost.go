package steps

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// missingOf picks the names of which the API server has no Node.
func missingOf(ctx context.Context, s *scope, names []string) (missing []string, err error) {
	for _, name := range names {
		node, err := readLiveNode(ctx, s, name)
		if err != nil {
			return nil, err
		}
		if node == nil {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// mostReadLive is how many active nodes are read again before each cordon and Job. Those reads grow with the
// square of their number, so for a larger pool the watch answers, which trails by milliseconds.
const mostReadLive = 4

func readCachedNode(_ context.Context, s *scope, name string) (*corev1.Node, error) {
	return kube.NodeNamed(s.env.Nodes(), name), nil
}

// anyLost asks the API server, for the sake of a step that cannot be undone.
func anyLost(ctx context.Context, s *scope) (bool, error) {
	status := &s.view.Run.Status
	if status.Failure != nil && status.Failure.Reason == v1alpha1.ReasonNodeLost {
		return true, nil
	}
	answered := slices.DeleteFunc(slices.Clone(status.Active), func(node v1alpha1.ActiveNode) bool {
		return !runstate.AnswersFor(s.view.Run, &node) || runstate.Skipped(s.view.Run, node.Name)
	})
	read := readLiveNode
	if len(answered) > mostReadLive {
		read = readCachedNode
	}
	for i := range answered {
		if current, err := read(ctx, s, answered[i].Name); err != nil || !cluster.IsSame(current, &answered[i]) {
			return err == nil, err
		}
	}
	missing, err := missingOf(ctx, s, s.view.AccountedFor())
	return len(missing) > 0, err
}

// noneLost leaves it to the next pass to fail the run, and to put this node back.
func noneLost(ctx context.Context, s *scope) (machine.Outcome, error) {
	lost, err := anyLost(ctx, s)
	if lost {
		return machine.Busy("a Node has been deleted").Within(machine.QuickPoll / 10), nil
	}
	return machine.Done, err
}
