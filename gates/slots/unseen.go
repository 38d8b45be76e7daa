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

// WithUnseenCordon returns a snapshot in which a cordon of the node has a claim, though no slot records it: one of a run or a
// request, a containment, one from before the install, of a node that was not Ready, or of an exempt user. [Store.View] applies it.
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
	unseen, isUnseen := unseenCordon(slot, node, user)
	if !isUnseen {
		return snapshot
	}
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

func unseenCordon(slot gates.Slot, node *corev1.Node, user string) (unseen gates.Claim, isUnseen bool) {
	unseen = gates.Claim{Actor: gates.Actor{User: user}, Operation: gates.OperationCordon, Unconfirmed: true, Since: cordonTime(node, time.Time{})}
	// An autoscaler's taint may be followed by the cordon of whoever drains the machine for it.
	unseen.HoldsCordon = node.Spec.Unschedulable || !gates.MarkedForRemoval(node)
	if containment, isContained := kube.ContainmentOf(node); isContained {
		unseen.User, unseen.Reason, unseen.Since, unseen.Contains = containment.User, containment.Reason, containment.Since, true
		return unseen, true
	}
	if name, byRequest := strings.CutPrefix(kube.CordonOwner(node), RequestCordonOwner("")); byRequest {
		if i := slices.IndexFunc(slot.Claims, func(c gates.Claim) bool { return c.Work == requestWork(name) }); i >= 0 {
			unseen.Actor = slot.Claims[i].Actor
		}
	}
	return unseen, !slices.ContainsFunc(slot.Claims, func(c gates.Claim) bool { return c.HoldsCordon })
}

// ClaimsOn lists who has a node out, each piece of work once. A cordon that no slot records has no user.
func ClaimsOn(snapshot *gates.Snapshot, node *corev1.Node) []gates.Claim {
	slot, cordoned := snapshot.Slots[node.Name], gates.Cordoned(node, snapshot.DrainTaints)
	var claims []gates.Claim
	for _, c := range slot.Claims {
		// A cordon that was lifted while no replica ran fills the budget for another minute, but holds nothing.
		isOver := !cordoned && c.Unconfirmed && c.Operation == gates.OperationCordon
		if !isOver && !slices.ContainsFunc(claims, func(earlier gates.Claim) bool { return earlier.User == c.User && earlier.Work == c.Work }) {
			claims = append(claims, c)
		}
	}
	if cordoned {
		if unseen, isUnseen := unseenCordon(slot, node, ""); isUnseen && (unseen.Contains || len(claims) == 0) {
			claims = append(claims, unseen)
		}
	}
	return claims
}
