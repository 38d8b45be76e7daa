package gates

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodegate/nodegate/internal/words"
)

// Override forces gates open or closed for a time.
type Override struct {
	// Name identifies it in results and messages.
	Name string `json:"name"`
	// State is Open, or Closed for a freeze, which wins.
	State State `json:"state"`
	// Gates names the gates; empty means all.
	Gates []string `json:"gates,omitempty"`
	// Nodes names the targets; empty means all.
	Nodes []string `json:"nodes,omitempty"`
	// From is when it begins; zero means at once.
	From time.Time `json:"from,omitzero"`
	// Until is when it ends. Zero means never for a freeze, and makes an Open override void.
	Until time.Time `json:"until,omitzero"`
	// Created is when it was made, if that is known.
	Created time.Time `json:"created,omitzero"`
	// Reason and Author are shown as evidence.
	Reason string `json:"reason,omitempty"`
	Author string `json:"author,omitempty"`
}

// InForce reports whether it has begun and not ended.
func (o *Override) InForce(now time.Time) bool {
	return !now.Before(o.From) && (now.Before(o.Until) || o.Until.IsZero() && o.State == Closed)
}

func (o *Override) holds(node *Node, now time.Time) bool {
	return o.InForce(now) && (len(o.Nodes) == 0 || node != nil && slices.Contains(o.Nodes, node.Name))
}

// overridden applies the overrides in force to a gate's own result. A freeze wins.
func (e *evaluation) overridden(result Result) Result {
	names := func(o *Override) bool { return slices.Contains(o.Gates, result.Name) }
	if freeze := e.lastingOverride(func(o *Override) bool { return o.State == Closed && names(o) }); freeze != nil {
		return frozen(result, freeze)
	}
	if result.State == Open {
		return result
	}
	if o := e.lastingOverride(func(o *Override) bool { return o.State == Open && (len(o.Gates) == 0 || names(o)) }); o != nil {
		return opened(result, o)
	}
	return result
}

func opened(result Result, o *Override) Result {
	result.Evidence = words.Line(fmt.Sprintf("overridden%s; otherwise %s: %s", o.credit(), result.State, result.Evidence), maxEvidence)
	result.State, result.Override, result.Since, result.OpensAt = Open, o.Name, time.Time{}, time.Time{}
	return result
}

func frozen(result Result, freeze *Override) Result {
	result.State, result.Override, result.Since, result.OpensAt = Closed, freeze.Name, freeze.From, freeze.Until
	result.Evidence = words.Line("frozen"+freeze.credit(), maxEvidence)
	return result
}

func (o *Override) credit() string {
	var text string
	if o.Author != "" {
		text += " by " + words.Line(o.Author, 80)
	}
	if o.Reason != "" {
		text += " (" + words.Line(o.Reason, 120) + ")"
	}
	return text
}

// lastingOverride returns, of the wanted overrides in force, the one that ends
// last. The choice does not depend on their order.
func (e *evaluation) lastingOverride(wanted func(*Override) bool) *Override {
	var best *Override
	for i := range e.Overrides {
		if o := &e.Overrides[i]; wanted(o) && o.holds(e.target, e.now) && (best == nil || o.outlasts(best)) {
			best = o
		}
	}
	return best
}

func (o *Override) outlasts(other *Override) bool {
	if o.Until.Equal(other.Until) {
		return o.Name < other.Name
	}
	return o.Until.IsZero() || !other.Until.IsZero() && o.Until.After(other.Until)
}

// UnknownNames says which of the override's gates and nodes do not exist, and is
// empty if all do. A freeze that names only those holds nothing.
func (o *Override) UnknownNames(policy *Policy, isNode func(string) bool) string {
	var unknown []string
	known := policy.GateNames()
	if o.State != Closed { // A claim can be handed over, but not frozen.
		known = append(known, string(KindClaim))
	}
	for _, name := range o.Gates {
		if !slices.Contains(known, name) {
			unknown = append(unknown, fmt.Sprintf("no gate %.64q", name))
		}
	}
	for _, name := range o.Nodes {
		if !isNode(name) {
			unknown = append(unknown, fmt.Sprintf("no node %.64q", name))
		}
	}
	if len(unknown) == 0 {
		return ""
	}
	return "there is " + words.Some(unknown, 3)
}
