package upgrader

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

func (r *reconciler) announce(run *v1alpha1.ClusterUpgrade, a machine.Announcement) {
	const maxEventNote = 1024
	kind := corev1.EventTypeNormal
	if a.Warning {
		kind = corev1.EventTypeWarning
	}
	r.events.Eventf(run, nil, kind, a.Reason, "Run", "%s", words.Truncate(a.Text, maxEventNote))
	if a.News {
		r.Notify(fmt.Sprintf("Run %s: %s", run.Name, a.Text))
	}
}

// logDecision tells of a status that has been stored.
func logDecision(ctx context.Context, status *v1alpha1.ClusterUpgradeStatus, moves []machine.Move) {
	logger := log.FromContext(ctx)
	for _, move := range moves {
		logger.Info("A node changed phase", "node", move.Node, "from", move.From, "to", move.To, "event", move.Event)
	}
	logger.Info("Decided", "phase", status.Phase, "reason", status.Reason, "step", cmp.Or(status.Undo, &status.Step).Name, "message", status.Message)
}

func logAction(ctx context.Context, action *machine.Action, report *machine.Report) {
	node := cmp.Or(action.Node, &v1alpha1.ActiveNode{}).Name
	log.FromContext(ctx).V(1).Info("Acted", "action", action.Kind, "node", node, "result", report.Result, "message", report.Message, "err", report.Err)
}
