package maintenance

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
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
}

// ruling is a verdict, and what must be stored before it is given.
type ruling struct {
	verdict      gates.Verdict
	slot         *slot
	refusal      *refusal
	dropRefusals bool
}

// court is everything but the ledger that a ruling rests on.
type court struct {
	policy   *gates.Policy
	snapshot gates.Snapshot
	seen     *sightings
	now      time.Time
}

// rule judges a petition against one version of the ledger, which it leaves alone.
func (c court) rule(l ledger, p petition) ruling {
	c.snapshot.Slots = l.liveSlots(c.seen, c.now)
	if p.node != nil && !c.vouchesFor(l.Slots[p.node.Name], p.node) {
		delete(c.snapshot.Slots, p.node.Name)
	}
	if tool := c.toolAtWork(l, p); tool != "" {
		return ruling{verdict: gates.Verdict{
			State: gates.Closed, Basis: gates.BasisGates, Action: gates.Enforce,
			Message: fmt.Sprintf("%s is working on %s; the run goes on once the node is uncordoned and has no upgrade Job. "+
				"To leave it out: nodegate skip %[3]s %[2]s --reason \"<why>\"", tool, p.node.Name, p.holder.ID),
		}}
	}
	r := ruling{verdict: gates.Decide(c.policy, &c.snapshot, p.Request, c.now)}
	switch {
	case p.node == nil || p.holder == holder{}:
	case r.verdict.Allowed:
		r.slot = c.slotAfter(l, p, &r.verdict)
		admitted := p.holder.Kind == cordonKind || r.slot != nil && r.slot.Cleared
		r.dropRefusals = admitted && len(l.Refusals[p.node.Name]) > 0
	case p.holder.Kind == cordonKind:
		r.refusal = c.refusalAfter(l, p)
	}
	return r
}

// toolAtWork names the service account whose slot keeps our run off a node. The
// run may share a person's slot, but kured would reboot or uncordon the node under it.
func (c court) toolAtWork(l ledger, p petition) string {
	if !p.OwnRun || p.node == nil {
		return ""
	}
	_, live := c.snapshot.Slots[p.node.Name]
	if user := l.Slots[p.node.Name].User; live && user != p.User && strings.HasPrefix(user, "system:serviceaccount:") {
		return user
	}
	return ""
}

// vouchesFor reports whether a slot may spare node a new judgement. A new node
// inherits nothing from its namesake. Nor does a request that a later admission
// step keeps refusing, such as a quota, stay admitted by being retried.
func (c court) vouchesFor(s slot, node *corev1.Node) bool {
	onItsWay := func(admitted claim) bool { return c.seen.onItsWay(admitted, node) }
	return s.NodeUID == node.UID && (c.seen.slotInUse(s) || within(unusedLife, s.Since, c.now) && slices.ContainsFunc(s.Claims, onItsWay))
}

// slotAfter returns the node's slot with the petition's claim, or nil if there is nothing to store.
func (c court) slotAfter(l ledger, p petition, verdict *gates.Verdict) *slot {
	if verdict.Slot == nil && verdict.Basis != gates.BasisAdmitted {
		return nil
	}
	stored := l.Slots[p.node.Name]
	next := stored
	if _, live := c.snapshot.Slots[p.node.Name]; !live {
		next = slot{NodeUID: p.node.UID, Since: c.now, User: p.User}
		// A run answers for a lost node, whoever takes its namesake meanwhile.
		next.Claims = slices.DeleteFunc(slices.Clone(stored.Claims), func(old claim) bool { return old.Kind != runKind })
	}
	if verdict.Slot != nil {
		next.Slot = *verdict.Slot
	}
	next.Claims = slices.DeleteFunc(slices.Clone(next.Claims), func(old claim) bool {
		return !c.seen.claimLasts(old, p.node.UID, c.now)
	})
	if !next.claimedBy(p.holder) {
		next.Claims = append(next.Claims, claim{holder: p.holder, At: c.now})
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

func (r *ruling) needsStoring() bool { return r.slot != nil || r.refusal != nil || r.dropRefusals }

func (r *ruling) applyTo(l ledger, node string) {
	if r.slot != nil {
		l.Slots[node] = *r.slot
	}
	if r.dropRefusals {
		delete(l.Refusals, node)
	}
	if r.refusal != nil {
		l.refuse(node, *r.refusal)
	}
}
