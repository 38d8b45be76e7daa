package maintenance

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
)

// standing is what has become of an admitted request. Allowed does not mean stored, so each has a minute to show up.
type standing int

const (
	over standing = iota
	// unconfirmed is a request that may have come and gone unseen, as across a restart.
	unconfirmed
	onItsWay
	inEffect
)

func (s *sightings) standingOf(c *claim, node nodeSighting, now time.Time) standing {
	endedAt, ended := s.ended[c.holder]
	// A lock that is written again just as it was is a new one.
	ended = ended && (c.Kind != lockKind || !endedAt.Before(c.At))
	inDoubt := c.At.Before(s.began)
	if c.Kind == cordonKind {
		ended, inDoubt = newer(node.lastOut, c.ID), newer(node.lastIn, c.ID)
	}
	switch {
	case !c.Until.IsZero() && now.After(c.Until):
		return over
	case s.working[c.holder], c.Kind == cordonKind && !node.outSince.IsZero() && !inDoubt:
		return inEffect
	case ended || !within(unusedLife, c.At, now):
		return over
	case inDoubt || !within(unusedLife, c.Since, now):
		// A request that a later admission step keeps refusing, such as a quota, does not stay admitted by being retried.
		return unconfirmed
	}
	return onItsWay
}

// slotLasts reports whether a slot is alive: while its node exists and is cordoned, or
// one of its claims stands. A run's claim outlasts the Node, so that a node which was
// lost goes on filling the budget.
func (s *sightings) slotLasts(slot slot, now time.Time) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	node, exists := s.node(slot.NodeUID, slot.Since, now)
	return !node.outSince.IsZero() || slices.ContainsFunc(slot.Claims, func(c claim) bool {
		return (exists || c.Kind == runKind) && s.standingOf(&c, node, now) != over
	})
}

func (s *sightings) lastingClaims(slot slot, now time.Time) []claim {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(slot.Claims), func(c claim) bool { return s.standingOf(&c, s.nodes[slot.NodeUID], now) == over })
}

// current is a slot as decisions want it. Fresh, if given, is its node as a request shows it, which the watch may trail.
func (s *sightings) current(slot slot, fresh *corev1.Node, now time.Time) gates.Slot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	node, isNamesake := s.nodes[slot.NodeUID], fresh != nil && fresh.UID != slot.NodeUID
	if fresh != nil && !isNamesake {
		node = node.with(fresh, s.drainTaints, now)
	}
	current := gates.Slot{Labels: slot.Labels}
	for _, c := range slot.Claims {
		// A new node inherits nothing from its namesake, but a run still answers for the one that it lost.
		if standing := s.standingOf(&c, node, now); standing != over && (!isNamesake || c.Kind == runKind) {
			c.Unconfirmed, c.HoldsCordon = standing == unconfirmed || isNamesake, c.Kind == cordonKind && standing == inEffect
			current.Claims = append(current.Claims, c.Claim)
		}
	}
	return current
}

// withUnseenCordon adds a claim for a cordon that the webhook did not admit: one of our
// runs', or one from before the install, of a node that was not Ready, or of an exempt user.
func withUnseenCordon(snapshot gates.Snapshot, node *corev1.Node, ownUser string) *gates.Snapshot {
	if node == nil || !gates.Cordoned(node, snapshot.DrainTaints) {
		return &snapshot
	}
	slot := snapshot.Slots[node.Name]
	if slices.ContainsFunc(slot.Claims, func(c gates.Claim) bool { return c.HoldsCordon }) {
		return &snapshot
	}
	unseen := gates.Claim{Operation: gates.OperationCordon, Unconfirmed: true, Since: cordonTime(node, time.Time{})}
	// An autoscaler's taint may be followed by the cordon of whoever drains the machine for it.
	unseen.HoldsCordon = node.Spec.Unschedulable || !gates.MarkedForRemoval(node)
	for _, o := range snapshot.Overrides {
		if !o.Created.IsZero() && o.Created.Before(unseen.Since) {
			unseen.Handovers = append(unseen.Handovers, o.Name)
		}
	}
	if strings.HasPrefix(drain.CordonOwner(node), CordonOwner("")) {
		unseen.User = ownUser
	}
	slot.Claims = append(slices.Clone(slot.Claims), unseen)
	slots := map[string]gates.Slot{}
	maps.Copy(slots, snapshot.Slots)
	slots[node.Name], snapshot.Slots = slot, slots
	return &snapshot
}

// CordonOwner is the name in which a run cordons.
func CordonOwner(run string) string { return "clusterupgrade/" + run }
