package slots

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// claimState is what has become of an admitted request. Allowed does not mean stored, so each has a minute to show up.
type claimState string

const (
	// pending is a request that is on its way.
	pending claimState = "Pending"
	// unconfirmed is one that may have come and gone unseen, as across a restart. It fills the budget, and is no pass.
	unconfirmed claimState = "Unconfirmed"
	inEffect    claimState = "InEffect"
	ended       claimState = "Ended"
)

// assessment is what is left of a stored slot.
type assessment struct {
	alive bool
	// lasting are its claims that have not ended, as stored, and current is the same as decisions want it.
	lasting []claim
	current gates.Slot
}

// assess is the one test of whether a slot is alive: while its node is cordoned, or one of its claims
// lasts. Fresh, if given, is the node of that name as a request shows it, which the watch may trail.
func (o *observations) assess(stored slot, fresh *corev1.Node, now time.Time) assessment {
	o.mu.RLock()
	defer o.mu.RUnlock()
	node, exists := o.nodeOf(stored.NodeUID, stored.Since, now)
	if fresh != nil {
		// A new node inherits nothing from its namesake.
		if exists = fresh.UID == stored.NodeUID; exists {
			node = node.with(fresh, o.drainTaints, now)
		}
	}
	a := assessment{alive: exists && !node.outSince.IsZero(), current: gates.Slot{Labels: stored.Labels}}
	for _, c := range stored.Claims {
		state := o.stateOf(&c, node, now)
		if state == ended || !exists && c.Kind != runKind {
			continue
		}
		a.alive, a.lasting = true, append(a.lasting, c)
		c.Unconfirmed = state == unconfirmed || fresh != nil && !exists
		c.HoldsCordon = c.Kind == cordonKind && state == inEffect
		a.current.Claims = append(a.current.Claims, c.Claim)
	}
	return a
}

func (o *observations) stateOf(c *claim, node observedNode, now time.Time) claimState {
	endedAt, over := o.ended[c.holderKey]
	// A lock that is written again just as it was is a new one.
	over = over && (c.Kind != lockKind || !endedAt.Before(c.At))
	working, inDoubt := o.working[c.holderKey] || !o.sees(c.Kind), c.At.Before(o.began)
	if c.Kind == cordonKind {
		over, inDoubt = kube.NewerVersion(node.lastOut, c.ID), kube.NewerVersion(node.lastIn, c.ID)
		working = !node.outSince.IsZero() && !inDoubt
	}
	switch {
	case !c.Until.IsZero() && now.After(c.Until):
		return ended
	case c.Kind == programKind:
		// It was judged by the program's own policy, which knows of no freeze.
		return unconfirmed
	case working:
		return inEffect
	case over || !within(unusedLife, c.At, now):
		return ended
	case inDoubt || !within(unusedLife, c.Since, now):
		// A request that a later admission step keeps refusing, such as a quota, does not stay admitted by being retried.
		return unconfirmed
	}
	return pending
}

// sees reports whether the end of such a holder would be noticed.
func (o *observations) sees(kind holderKind) bool {
	return kind == runKind && o.observesRuns || (kind == jobKind || kind == lockKind) && o.watching.Load()
}

// refusalStands reports whether a refusal stands: its node exists and has not
// been out of service since, and a day has not passed.
func (o *observations) refusalStands(r refusal, now time.Time) bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	node, exists := o.nodeOf(r.NodeUID, r.At, now)
	return exists && !kube.NewerVersion(node.lastOut, r.NodeVersion) && within(refusalLife, r.At, now)
}

// nodeOf presumes that a node which a recent request named exists, though the watch has not shown it yet.
func (o *observations) nodeOf(uid types.UID, namedAt, now time.Time) (node observedNode, exists bool) {
	node, seen := o.nodes[uid]
	_, deleted := o.ended[holderKey{nodeKind, string(uid)}]
	return node, seen || !deleted && within(unusedLife, namedAt, now)
}

// within looks both ways, so that a time from a wrong clock cannot last for ever.
func within(limit time.Duration, then, now time.Time) bool {
	return now.Sub(then).Abs() < limit
}
