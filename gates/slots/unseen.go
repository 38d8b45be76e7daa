package slots

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// WithUnseenCordon returns a snapshot in which a cordon of the node has a claim, though no slot records it: one of a
// run's, one from before the install, of a node that was not Ready, or of an exempt user. [Store.View] applies it.
func WithUnseenCordon(snapshot *gates.Snapshot, node *corev1.Node, runUser string) *gates.Snapshot {
	return withUnseenCordon(snapshot, node, runUserOf(node, runUser))
}

// runUserOf is empty unless a run has cordoned the node.
func runUserOf(node *corev1.Node, runUser string) string {
	if node == nil || !strings.HasPrefix(kube.CordonOwner(node), RunCordonOwner("")) {
		return ""
	}
	return runUser
}

func withUnseenCordon(snapshot *gates.Snapshot, node *corev1.Node, user string) *gates.Snapshot {
	if node == nil || !gates.Cordoned(node, snapshot.DrainTaints) {
		return snapshot
	}
	slot := snapshot.Slots[node.Name]
	if slices.ContainsFunc(slot.Claims, func(c gates.Claim) bool { return c.HoldsCordon }) {
		return snapshot
	}
	unseen := gates.Claim{Actor: gates.Actor{User: user}, Operation: gates.OperationCordon, Unconfirmed: true, Since: cordonTime(node, time.Time{})}
	// An autoscaler's taint may be followed by the cordon of whoever drains the machine for it.
	unseen.HoldsCordon = node.Spec.Unschedulable || !gates.MarkedForRemoval(node)
	for _, o := range snapshot.Overrides {
		if !o.Created.IsZero() && o.Created.Before(unseen.Since) {
			unseen.Handovers = append(unseen.Handovers, o.Name)
		}
	}
	slot.Claims = append(slices.Clone(slot.Claims), unseen)
	changed := *snapshot
	changed.Slots = map[string]gates.Slot{}
	maps.Copy(changed.Slots, snapshot.Slots)
	changed.Slots[node.Name] = slot
	return &changed
}
