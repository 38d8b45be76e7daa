package gates

import (
	"slices"
	"time"
)

// State is a gate's answer.
type State string

// The states. Only Open lets maintenance begin.
const (
	Open    State = "open"
	Closed  State = "closed"
	Unknown State = "unknown"
)

// Basis is why a verdict came out as it did.
type Basis string

// The bases. Gates are asked only for BasisGates; the others always allow.
const (
	BasisGates    Basis = "gates"    // The rule's gates were asked.
	BasisAdmitted Basis = "admitted" // The actor has been admitted to this work already.
	BasisFencing  Basis = "fencing"  // A node that is not Ready is being cordoned.
	BasisExempt   Basis = "exempt"   // The rule's action is Allow, or the user is one that no refusal would stop.
	BasisNoRule   Basis = "noRule"   // No rule matches.
)

// Verdict is the answer to a Request.
type Verdict struct {
	// Allowed tells whether the request may go ahead. Under Warn and Audit it
	// may even though State is not Open.
	Allowed bool `json:"allowed"`
	// State is Closed if any gate is, else Unknown if any is, else Open.
	State State `json:"state"`
	Basis Basis `json:"basis"`
	// Rule names the rule that matched, if one did.
	Rule string `json:"rule,omitempty"`
	// Action is the one that was applied.
	Action Action `json:"action"`
	// Gates holds a result for each gate that was asked, in the policy's order.
	Gates []Result `json:"gates,omitempty"`
	// ExpectedWait is set if only windows, soaks and freezes are not open:
	// nothing is wrong, and nobody need be paged.
	ExpectedWait bool `json:"expectedWait,omitempty"`
	// OpensAt is when an expected wait will end for all gates at once, if known.
	OpensAt time.Time `json:"opensAt,omitzero"`
	// Slot, if not nil, holds the request's claim. It is to be added to the
	// node's slot before the request goes ahead.
	Slot *Slot `json:"slot,omitempty"`
	// Message is one printable line of bounded length, which stays the same
	// while the facts do. It names each gate that is not open and the way round.
	Message string `json:"message"`
}

// Result is one gate's part in a verdict.
type Result struct {
	Name  string `json:"name"`
	Kind  Kind   `json:"kind"`
	State State  `json:"state"`
	// Evidence is one short printable line that supports State.
	Evidence string `json:"evidence"`
	// DataAge is how old the gate's data was. It is zero if there was none.
	DataAge Duration `json:"dataAge,omitzero"`
	// Since is when the oldest thing that closes this gate began, or was first seen. A window has none.
	Since time.Time `json:"since,omitzero"`
	// OpensAt is when this gate will open, if known.
	OpensAt time.Time `json:"opensAt,omitzero"`
	// Override names the override that opened the gate or the freeze that
	// closed it. An override is not named for a gate that is open anyway.
	Override string `json:"override,omitempty"`
}

// expected tells whether the gate holds by plan and not because of a fault.
func (r *Result) expected() bool {
	return r.State == Closed && (r.Override != "" || slices.ContainsFunc(kinds, func(k kindInfo) bool { return k.name == r.Kind && k.planned }))
}

func overallState(results []Result) State {
	state := Open
	for i := range results {
		if results[i].State == Closed {
			return Closed
		}
		if results[i].State != Open {
			state = Unknown
		}
	}
	return state
}

// Undecided is the verdict when there is nothing to decide by. It refuses.
func Undecided(reason string) Verdict {
	return Verdict{State: Unknown, Basis: BasisGates, Action: Enforce, Message: reason}
}

// ClaimedBy says whose claim keeps the request off its node, or is empty.
func (v Verdict) ClaimedBy() string {
	if i := slices.IndexFunc(v.Gates, func(r Result) bool { return r.Kind == KindClaim && r.State != Open }); i >= 0 {
		return v.Gates[i].Evidence
	}
	return ""
}
