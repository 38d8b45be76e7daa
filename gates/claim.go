package gates

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
	"github.com/nodegate/nodegate/internal/words"
)

// Slot is a node's place in the budget. The caller stores it, and drops each claim when its work ends.
type Slot struct {
	// Labels are those labels of the node that budgets read.
	Labels map[string]string `json:"labels,omitempty"`
	Claims []Claim           `json:"claims,omitempty"`
}

// Claim is the admission of one actor for one piece of work on a node.
type Claim struct {
	Actor `json:",inline"`

	Operation Operation `json:"operation,omitempty"`
	// Since is when the work was first admitted.
	Since time.Time `json:"since,omitzero"`
	Rule  string    `json:"rule,omitempty"`
	// Reason is that of the request.
	Reason string `json:"reason,omitempty"`
	// Cleared is set if the gates were open or overridden, and not merely let pass by an action.
	Cleared bool `json:"cleared,omitempty"`
	// Passed names the gates that were open, and Overridden those that an override opened.
	Passed     []string `json:"passed,omitempty"`
	Overridden []string `json:"overridden,omitempty"`
	// Handovers names the overrides of the node that were there first, and so cannot mean to take it from this claim.
	Handovers []string `json:"handovers,omitempty"`

	// HoldsCordon is set by the caller while the node is cordoned under this claim.
	HoldsCordon bool `json:"holdsCordon,omitempty"`
	// Unconfirmed is set by the caller if the work may be over, or never have begun. It then spares nobody a judgement.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Contains is set by the caller on the claim of whoever has contained the node. It keeps even their own runs off.
	Contains bool `json:"contains,omitempty"`
}

// Actor is who does a piece of work.
type Actor struct {
	User string `json:"user,omitempty"`
	// Work tells apart what one user does for different ends, such as "run patch-night".
	Work string `json:"work,omitempty"`
	// Delegates are the service accounts of the work's pods.
	Delegates []string `json:"delegates,omitempty"`
	// Author started the work, and may share its node. The two are still judged apart.
	Author string `json:"author,omitempty"`
}

// Is reports whether both are one actor at one piece of work.
func (a *Actor) Is(other *Actor) bool {
	if a.Work != "" && other.Work != "" {
		return a.Work == other.Work
	}
	return a.User != "" && a.User == other.User || slices.Contains(a.Delegates, other.User) || slices.Contains(other.Delegates, a.User)
}

func (a *Actor) sharesWith(other *Actor) bool {
	return a.Is(other) || a.Author != "" && a.Author == other.User || other.Author != "" && other.Author == a.User
}

func (e *evaluation) claims() []Claim {
	if e.target == nil {
		return nil
	}
	return e.Slots[e.target.Name].Claims
}

// admitting finds the claim under which a request passes without being judged again.
func (e *evaluation) admitting(request *Request) *Claim {
	actor, claims := request.Actor(), e.claims()
	othersOnHost := slices.ContainsFunc(claims, func(c Claim) bool { return c.Operation.touchesHost() && !c.sharesWith(actor) })
	for i := range claims {
		switch c := &claims[i]; {
		case c.Unconfirmed || !c.Is(actor):
		case request.Operation == OperationLock && c.Operation != OperationLock:
			// A lock begins a reboot, so a cordon before it is left from the last one.
		case request.Operation == OperationTake && c.Work != request.Work:
			// Each request is new work, whatever its author was admitted to before.
		case c.Operation.touchesHost() && (c.Cleared || !request.Operation.touchesHost()):
			// Work that has been let in goes on whatever becomes of its cordon.
			return c
		case c.Cleared && (!othersOnHost || !request.Operation.touchesHost()):
			return c
		}
	}
	return nil
}

// excludes reports whether another's claim keeps a request off the node. Whoever asks
// to cordon a node that is cordoned already can only mean to work on its host.
func (c *Claim) excludes(request *Request) bool {
	if request.Operation == OperationTake && request.Node.NotReady && c.User == "" && c.Work == "" {
		// No webhook sees the cordon of a dead node, and it is most likely the author's own.
		return false
	}
	shares := c.sharesWith(request.Actor())
	if c.Contains || request.Operation == OperationTake {
		// A run would uncordon the node under the hands of whoever took it, be that its own author.
		shares = c.Is(request.Actor())
	}
	return !shares && (request.Operation.touchesHost() || c.HoldsCordon || c.Operation.IsOwnWork())
}

// isFencing is true of the cordon of a dead node, unless somebody is known to have cordoned it already.
func (e *evaluation) isFencing(request *Request) bool {
	taken := slices.ContainsFunc(e.claims(), func(c Claim) bool { return c.HoldsCordon && c.User != "" && c.excludes(request) })
	return e.target != nil && e.target.NotReady && request.Operation == OperationCordon && !taken
}

// exclusion is the result that others' claims add to a verdict, if they add one.
func (e *evaluation) exclusion(request *Request) (result Result, excluded bool) {
	for _, c := range e.claims() {
		if !c.excludes(request) {
			continue
		}
		result, excluded = Result{Name: string(KindClaim), Kind: KindClaim, State: Closed, Since: c.Since, Evidence: c.describe(e.target.Name)}, true
		handover := e.lastingOverride(func(o *Override) bool { return o.handsOver() && !slices.Contains(c.Handovers, o.Name) })
		if handover == nil {
			break
		}
		result = opened(result, handover)
	}
	return result, excluded
}

// handsOver is true of an override that names its nodes, and is not limited to other gates.
func (o *Override) handsOver() bool {
	return o.State == Open && len(o.Nodes) > 0 && (len(o.Gates) == 0 || slices.Contains(o.Gates, string(KindClaim)))
}

func (c *Claim) describe(node string) string {
	text := words.Line(cmp.Or(c.Work, c.User, "somebody"), obstacle.MaxText) + " is working on " + node
	switch user := words.Line(cmp.Or(c.User, "somebody"), obstacle.MaxText); {
	case c.Contains:
		text = user + " has contained " + node
	case c.Operation == OperationTake:
		text = user + " has taken " + node + " by " + words.Line(c.Work, obstacle.MaxText)
	case !c.Operation.touchesHost() && c.Work == "":
		text = user + " has cordoned " + node
	}
	if !c.Since.IsZero() {
		text += ", since " + words.Time(c.Since)
	}
	return text
}

// claimFor records an allowed request. A further request of admitted work carries on its claim.
func (e *evaluation) claimFor(request *Request, verdict *Verdict) Claim {
	if verdict.Basis == BasisAdmitted {
		claim := *e.admitting(request)
		claim.Operation, claim.HoldsCordon = request.Operation, false
		claim.Delegates = slices.Compact(slices.Sorted(slices.Values(slices.Concat(claim.Delegates, request.Delegates))))
		if request.User != claim.User && !slices.Contains(claim.Delegates, request.User) {
			claim.Delegates = append(claim.Delegates, request.User)
		}
		return claim
	}
	claim := Claim{
		Actor: *request.Actor(), Operation: request.Operation, Since: e.now, Rule: verdict.Rule, Reason: request.Reason,
		Cleared: verdict.Basis == BasisGates && verdict.State == Open,
	}
	for _, result := range verdict.Gates {
		switch {
		case result.State != Open:
		case result.Override == "":
			claim.Passed = append(claim.Passed, result.Name)
		default:
			claim.Overridden = append(claim.Overridden, result.Name)
		}
	}
	for i := range e.Overrides {
		if o := &e.Overrides[i]; o.handsOver() && slices.Contains(o.Nodes, e.target.Name) {
			claim.Handovers = append(claim.Handovers, o.Name)
		}
	}
	return claim
}
