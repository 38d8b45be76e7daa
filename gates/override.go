package gates

import (
	"fmt"
	"slices"
	"time"
)

// overridden applies the overrides in force to a gate's own result. A freeze wins.
func (q *question) overridden(result Result) Result {
	names := func(o *Override) bool { return slices.Contains(o.Gates, result.Name) }
	if freeze := q.lastingOverride(func(o *Override) bool { return o.State == Closed && names(o) }); freeze != nil {
		return frozen(result, freeze)
	}
	if result.State == Open {
		return result
	}
	if o := q.lastingOverride(func(o *Override) bool { return o.State == Open && (len(o.Gates) == 0 || names(o)) }); o != nil {
		return opened(result, o)
	}
	return result
}

func opened(result Result, o *Override) Result {
	result.Evidence = clip(fmt.Sprintf("overridden%s; otherwise %s: %s", o.credit(), result.State, result.Evidence), maxEvidence)
	result.State, result.Override, result.Since, result.OpensAt = Open, o.Name, time.Time{}, time.Time{}
	return result
}

func frozen(result Result, freeze *Override) Result {
	result.State, result.Override, result.Since, result.OpensAt = Closed, freeze.Name, freeze.From, freeze.Until
	result.Evidence = clip("frozen"+freeze.credit(), maxEvidence)
	return result
}

func (o *Override) credit() string {
	var text string
	if o.Author != "" {
		text += " by " + clip(o.Author, 80)
	}
	if o.Reason != "" {
		text += " (" + clip(o.Reason, 120) + ")"
	}
	return text
}

// lastingOverride returns, of the wanted overrides in force, the one that ends
// last. The choice does not depend on their order.
func (q *question) lastingOverride(wanted func(*Override) bool) *Override {
	var best *Override
	for i := range q.Overrides {
		if o := &q.Overrides[i]; wanted(o) && o.holds(q.target, q.now) && (best == nil || o.outlasts(best)) {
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
