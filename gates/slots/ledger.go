package slots

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates"
)

const (
	// unusedLife is how long an admitted request has to take effect.
	unusedLife = time.Minute
	// renewRefusalAfter lets a client retry without causing a write each time.
	renewRefusalAfter = 10 * time.Minute
)

// ledger is what all replicas must agree on, by node name. Admitting a node and
// forgetting its refusals are one write. Entries are replaced, never changed.
type ledger struct {
	Slots map[string]slot `json:"slots,omitempty"`
	// Refusals are of cordons, so that those users' evictions are refused too.
	Refusals answers `json:"refusals,omitempty"`
	// Drains were let in under another's cordon, so that what they cause does not stop them.
	Drains answers `json:"drains,omitempty"`
}

// slot records that a node was admitted. It may have ended without being
// removed yet: see observations.assess.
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
		s.Claims = append(s.Claims, claim{holderKey: holderKey{Kind: cordonKind}})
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
	holderKey   `json:",inline"`
	gates.Claim `json:",inline"`

	At time.Time `json:"at"`
	// Until is when the claim expires, if it does.
	Until time.Time `json:"until,omitzero"`
}

func (l ledger) clone() ledger {
	clone := ledger{Slots: map[string]slot{}, Refusals: answers{}, Drains: answers{}}
	maps.Copy(clone.Slots, l.Slots)
	maps.Copy(clone.Refusals, l.Refusals)
	maps.Copy(clone.Drains, l.Drains)
	return clone
}

// refusalOf finds the refusal of user's cordon of node, if it stands.
func (l ledger) refusalOf(node, user string, observed *observations, now time.Time) (answer, bool) {
	refusal, found := l.Refusals.of(node, user)
	return refusal, found && observed.refusalStands(refusal, now)
}

func (l ledger) hasBegunDrain(node, user string, observed *observations, now time.Time) bool {
	drain, found := l.Drains.of(node, user)
	return found && observed.drainStands(drain, now)
}

// beginDrain changes nothing for the further evictions that a drain sends at once.
func (l ledger) beginDrain(user string, node *corev1.Node, observed *observations, now time.Time) (isNew bool) {
	if l.hasBegunDrain(node.Name, user, observed, now) {
		return false
	}
	l.Drains.add(user, node, now)
	return true
}

func (s slot) claimedBy(who holderKey) bool {
	return slices.ContainsFunc(s.Claims, func(c claim) bool { return c.holderKey == who })
}

func (l ledger) restore(request *gates.Request, who holderKey, now time.Time) {
	node := request.Node.Object
	s, stored := l.Slots[node.Name]
	if !stored {
		s = slot{Labels: node.Labels, Since: now}
	}
	s.NodeUID = node.UID
	if !s.claimedBy(who) {
		s.Claims = append(slices.Clone(s.Claims), claim{
			holderKey: who, At: now, Claim: gates.Claim{Actor: *request.Actor(), Operation: request.Operation, Reason: request.Reason, Since: now, Cleared: true},
		})
	}
	l.Slots[node.Name] = s
}

func (l ledger) endClaim(node string, who holderKey) {
	s := l.Slots[node]
	if !s.claimedBy(who) {
		return
	}
	s.Claims = slices.DeleteFunc(slices.Clone(s.Claims), func(c claim) bool { return c.holderKey == who })
	if l.Slots[node] = s; len(s.Claims) == 0 && who.Kind == programKind {
		// There may be no server to sweep it.
		delete(l.Slots, node)
	}
}

// sweep removes what has ended.
func (l ledger) sweep(observed *observations, now time.Time) {
	for node, s := range l.Slots {
		if state := observed.assess(s, nil, now); !state.alive {
			delete(l.Slots, node)
		} else if len(state.lasting) < len(s.Claims) {
			s.Claims = state.lasting
			l.Slots[node] = s
		}
	}
	for node := range l.Refusals {
		l.Refusals.drop(node, func(refusal answer) bool { return !observed.refusalStands(refusal, now) })
	}
	for node := range l.Drains {
		l.Drains.drop(node, func(drain answer) bool { return !observed.drainStands(drain, now) })
	}
}
