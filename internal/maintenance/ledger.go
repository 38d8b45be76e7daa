package maintenance

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates"
)

const (
	// unusedLife is how long an admitted request has to take effect.
	unusedLife  = time.Minute
	refusalLife = 24 * time.Hour
	// renewRefusalAfter lets a client retry without causing a write each time.
	renewRefusalAfter = 10 * time.Minute
	// maxRefusalsPerNode keeps the ledger within one object. The oldest give way.
	maxRefusalsPerNode = 16
)

// ledger is what all replicas must agree on, by node name. Admitting a node and
// forgetting its refusals are one write. Entries are replaced, never changed.
type ledger struct {
	Slots    map[string]slot      `json:"slots,omitempty"`
	Refusals map[string][]refusal `json:"refusals,omitempty"`
}

// slot records that a node was admitted. It may have ended without being
// removed yet: see sightings.slotLasts.
type slot struct {
	gates.Slot `json:",inline"`

	NodeUID types.UID `json:"nodeUID"`
	Since   time.Time `json:"since"`
	User    string    `json:"user"`
	Claims  []claim   `json:"claims,omitempty"`
}

// claim is an admitted request that keeps a slot alive.
type claim struct {
	holder `json:",inline"`

	At time.Time `json:"at"`
}

// holder identifies what a claim waits for.
type holder struct {
	Kind holderKind `json:"kind"`
	// ID is a run's name, a UID or, for a cordon, the node's resource version before it.
	ID string `json:"id"`
}

type holderKind string

const (
	cordonKind holderKind = "cordon"
	jobKind    holderKind = "job"
	runKind    holderKind = "run"
	nodeKind   holderKind = "node"
)

func cordonHolder(nodeVersion string) holder { return holder{cordonKind, nodeVersion} }
func jobHolder(uid types.UID) holder         { return holder{jobKind, string(uid)} }
func runHolder(name string) holder           { return holder{runKind, name} }
func nodeHolder(uid types.UID) holder        { return holder{nodeKind, string(uid)} }

// refusal records that a user's cordon was refused, so that their evictions are too.
type refusal struct {
	User        string    `json:"user"`
	At          time.Time `json:"at"`
	NodeUID     types.UID `json:"nodeUID"`
	NodeVersion string    `json:"nodeVersion"`
}

func (l ledger) clone() ledger {
	clone := ledger{Slots: map[string]slot{}, Refusals: map[string][]refusal{}}
	maps.Copy(clone.Slots, l.Slots)
	maps.Copy(clone.Refusals, l.Refusals)
	return clone
}

// liveSlots returns the slots that have not ended, as decisions want them.
func (l ledger) liveSlots(seen *sightings, now time.Time) map[string]gates.Slot {
	live := make(map[string]gates.Slot, len(l.Slots))
	for node, slot := range l.Slots {
		if seen.slotLasts(slot, now) {
			live[node] = slot.Slot
		}
	}
	return live
}

// refusalOf finds the refusal of user's cordon of node, if it stands.
func (l ledger) refusalOf(node, user string, seen *sightings, now time.Time) (refusal, bool) {
	for _, r := range l.Refusals[node] {
		if r.User == user && seen.refusalLasts(r, now) {
			return r, true
		}
	}
	return refusal{}, false
}

func (l ledger) refuse(node string, r refusal) {
	others := slices.DeleteFunc(slices.Clone(l.Refusals[node]), func(old refusal) bool { return old.User == r.User })
	l.Refusals[node] = append(others[max(0, len(others)-maxRefusalsPerNode+1):], r)
}

func (l ledger) restore(p petition, now time.Time) {
	s, stored := l.Slots[p.node.Name]
	if !stored {
		s = slot{Slot: gates.Slot{Labels: p.node.Labels}, Since: now, User: p.User}
	}
	s.NodeUID, s.Cleared = p.node.UID, true
	if !s.claimedBy(p.holder) {
		s.Claims = append(slices.Clone(s.Claims), claim{holder: p.holder, At: now})
	}
	l.Slots[p.node.Name] = s
}

func (l ledger) release(node string, who holder) {
	if slot, held := l.Slots[node]; held && slot.claimedBy(who) {
		slot.Claims = slices.DeleteFunc(slices.Clone(slot.Claims), func(c claim) bool { return c.holder == who })
		l.Slots[node] = slot
	}
}

func (s slot) claimedBy(who holder) bool {
	return slices.ContainsFunc(s.Claims, func(c claim) bool { return c.holder == who })
}

// sweep removes what has ended, and reports whether there was any.
func (l ledger) sweep(seen *sightings, now time.Time) (swept bool) {
	for node, slot := range l.Slots {
		if !seen.slotLasts(slot, now) {
			delete(l.Slots, node)
			swept = true
		}
	}
	ended := func(r refusal) bool { return !seen.refusalLasts(r, now) }
	for node, refusals := range l.Refusals {
		if !slices.ContainsFunc(refusals, ended) {
			continue
		}
		swept = true
		if l.Refusals[node] = slices.DeleteFunc(slices.Clone(refusals), ended); len(l.Refusals[node]) == 0 {
			delete(l.Refusals, node)
		}
	}
	return swept
}
