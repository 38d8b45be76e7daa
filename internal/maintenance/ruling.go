package maintenance

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
)

// petition is a request of any origin to take a node out of service.
type petition struct {
	gates.Request
	// node is nil when the cluster is judged as a whole.
	node *corev1.Node
	// holder is zero for a request that may not take a slot.
	holder holder
	// until is when a lock expires, if it does.
	until time.Time
}

// ruling is a verdict, and what must be stored before it is given.
type ruling struct {
	verdict gates.Verdict
	slot    *slot
	refusal *refusal
	// forgiven is an admitted actor who had been refused.
	forgiven *gates.Actor
}

// court is everything but the ledger that a ruling rests on.
type court struct {
	policy   *gates.Policy
	snapshot gates.Snapshot
	seen     *sightings
	// ownUser is who our runs are.
	ownUser string
	now     time.Time
}

// snapshotFor is what a request about node is judged on. Node may be nil.
func (c court) snapshotFor(l ledger, node *corev1.Node) *gates.Snapshot {
	c.snapshot.Slots = l.liveSlots(c.seen, c.now)
	if node != nil {
		c.snapshot.Slots[node.Name] = c.seen.current(l.Slots[node.Name], node, c.now)
	}
	return withUnseenCordon(c.snapshot, node, c.ownUser)
}

// rule judges a petition against one version of the ledger, which it leaves alone.
func (c court) rule(l ledger, p petition) ruling {
	r := ruling{verdict: gates.Decide(c.policy, c.snapshotFor(l, p.node), p.Request, c.now)}
	switch {
	case p.node == nil || p.holder == holder{}:
	case r.verdict.Slot != nil:
		r.slot = c.slotAfter(l, p, r.verdict.Slot)
		if actor := &r.verdict.Slot.Claims[0].Actor; slices.ContainsFunc(l.Refusals[p.node.Name], func(old refusal) bool { return old.isOf(actor) }) {
			r.forgiven = actor
		}
	case !r.verdict.Allowed && p.holder.Kind == cordonKind:
		r.refusal = c.refusalAfter(l, p)
	}
	return r
}

// slotAfter returns the node's slot with the petition's claim, or nil if there is nothing to store.
func (c court) slotAfter(l ledger, p petition, granted *gates.Slot) *slot {
	stored := l.Slots[p.node.Name]
	next := stored
	next.Labels, next.Claims = granted.Labels, c.seen.lastingClaims(stored, c.now)
	if stored.NodeUID != p.node.UID || !c.seen.slotLasts(stored, c.now) {
		next.NodeUID, next.Since = p.node.UID, c.now
		// A run answers for a lost node, whoever takes its namesake meanwhile.
		next.Claims = slices.DeleteFunc(next.Claims, func(old claim) bool { return old.Kind != runKind })
	}
	admitted := claim{holder: p.holder, Claim: granted.Claims[0], At: c.now, Until: p.until}
	// Two users may cordon one version of a node.
	switch i := slices.IndexFunc(next.Claims, func(old claim) bool { return old.holder == p.holder && old.Is(&admitted.Actor) }); {
	case i < 0:
		next.Claims = append(next.Claims, admitted)
	case admitted.Cleared && !next.Claims[i].Cleared:
		next.Claims[i] = admitted
	}
	if reflect.DeepEqual(next, stored) {
		return nil
	}
	return &next
}

// refusalAfter returns the refusal to remember, or nil if a recent one will do.
func (c court) refusalAfter(l ledger, p petition) *refusal {
	old, stands := l.refusalOf(p.node.Name, p.User, c.seen, c.now)
	if stands && old.NodeUID == p.node.UID && within(renewRefusalAfter, old.At, c.now) {
		return nil
	}
	return new(refusalFor(p, c.now))
}

func refusalFor(p petition, now time.Time) refusal {
	return refusal{User: p.User, At: now, NodeUID: p.node.UID, NodeVersion: p.node.ResourceVersion}
}

func (r *ruling) needsStoring() bool { return r.slot != nil || r.refusal != nil || r.forgiven != nil }

func (r *ruling) applyTo(l ledger, node string) {
	if r.slot != nil {
		l.Slots[node] = *r.slot
	}
	if r.forgiven != nil {
		l.forgive(node, r.forgiven)
	}
	if r.refusal != nil {
		l.refuse(node, *r.refusal)
	}
}
