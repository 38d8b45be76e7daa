package maintenance

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kured"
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
	Labels  map[string]string `json:"labels,omitempty"`
	NodeUID types.UID         `json:"nodeUID"`
	Since   time.Time         `json:"since"`
	Claims  []claim           `json:"claims,omitempty"`
}

// UnmarshalJSON also reads a slot of chart 0.1, which had one user for all its claims.
func (s *slot) UnmarshalJSON(data []byte) error {
	type fields slot
	stored := struct {
		*fields

		User    string `json:"user"`
		Cleared bool   `json:"cleared"`
	}{fields: (*fields)(s)}
	if err := json.Unmarshal(data, &stored); err != nil || stored.User == "" {
		return err
	}
	if !slices.ContainsFunc(s.Claims, func(c claim) bool { return c.Kind == cordonKind || c.Kind == runKind }) {
		// A cordon's claim was dropped once it had taken effect.
		s.Claims = append(s.Claims, claim{holder: cordonHolder("")})
	}
	for i := range s.Claims {
		c := &s.Claims[i]
		c.User, c.Cleared, c.Since, c.Operation = stored.User, stored.Cleared, s.Since, gates.Operation(c.Kind)
		if c.Kind == runKind {
			c.User, c.Work, c.Operation = "", runWork(c.ID), gates.OperationUpgrade
		}
	}
	return nil
}

// claim is an admitted request, which keeps a slot alive.
type claim struct {
	holder      `json:",inline"`
	gates.Claim `json:",inline"`

	At time.Time `json:"at"`
	// Until is when a lock expires, if it does.
	Until time.Time `json:"until,omitzero"`
}

// holder identifies what a claim waits for.
type holder struct {
	Kind holderKind `json:"kind"`
	// ID is a run's name, a UID, a lock's node and time or, for a cordon, the node's resource version before it.
	ID string `json:"id"`
}

type holderKind string

const (
	cordonKind holderKind = "cordon"
	jobKind    holderKind = "job"
	lockKind   holderKind = "lock"
	runKind    holderKind = "run"
	nodeKind   holderKind = "node"
)

func cordonHolder(nodeVersion string) holder { return holder{cordonKind, nodeVersion} }
func jobHolder(uid types.UID) holder         { return holder{jobKind, string(uid)} }
func runHolder(name string) holder           { return holder{runKind, name} }
func nodeHolder(uid types.UID) holder        { return holder{nodeKind, string(uid)} }

func lockHolder(lock kured.Lock) holder {
	return holder{lockKind, lock.Node + "@" + lock.Created.UTC().Format(time.RFC3339Nano)}
}

func runWork(name string) string { return "run " + name }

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
			live[node] = seen.current(slot, nil, now)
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

// forgive drops the refusals of an actor who has been admitted after all.
func (l ledger) forgive(node string, actor *gates.Actor) {
	if l.Refusals[node] = slices.DeleteFunc(slices.Clone(l.Refusals[node]), func(r refusal) bool { return r.isOf(actor) }); len(l.Refusals[node]) == 0 {
		delete(l.Refusals, node)
	}
}

func (r refusal) isOf(actor *gates.Actor) bool { return actor.Is(&gates.Actor{User: r.User}) }

func (l ledger) restore(p petition, now time.Time) {
	s, stored := l.Slots[p.node.Name]
	if !stored {
		s = slot{Labels: p.node.Labels, Since: now}
	}
	s.NodeUID = p.node.UID
	if !s.claimedBy(p.holder) {
		actor := gates.Actor{User: p.User, Work: p.Work, Delegates: p.Delegates, Author: p.Author}
		s.Claims = append(slices.Clone(s.Claims), claim{holder: p.holder, At: now, Claim: gates.Claim{Actor: actor, Operation: p.Operation, Since: now, Cleared: true}})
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
		} else if lasting := seen.lastingClaims(slot, now); len(lasting) < len(slot.Claims) {
			slot.Claims = lasting
			l.Slots[node], swept = slot, true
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
