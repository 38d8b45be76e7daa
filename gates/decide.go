package gates

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Decide judges a request. It reads nothing but its arguments and changes
// none of them. A nil snapshot has no data.
func Decide(policy *Policy, snapshot *Snapshot, request Request, now time.Time) Verdict {
	q := newQuestion(snapshot, request.Node, now)
	rule, matched := policy.ruleFor(&request)
	verdict := Verdict{State: Open, Rule: rule.Name, Action: rule.Action, Basis: basisOf(&request, q, rule.Action, matched)}

	exclusion, excluded := q.exclusion(&request)
	switch {
	case verdict.Basis == BasisGates && request.Node != nil && request.Node.Missing:
		verdict.Gates = []Result{{Name: string(KindTarget), Kind: KindTarget, State: Unknown, Evidence: "there is no node " + quote(request.Node.Name)}}
	case verdict.Basis == BasisGates:
		verdict.Gates = q.ask(policy, &rule)
	case verdict.Basis == BasisExempt && excluded && request.isOwnWork():
		// No rule lets our own work onto another's node.
		verdict.Basis, verdict.Action = BasisGates, Enforce
	}
	if verdict.Basis == BasisGates {
		if excluded {
			verdict.Gates = append([]Result{exclusion}, verdict.Gates...)
		}
		verdict.State = overallState(verdict.Gates)
		verdict.ExpectedWait = verdict.State == Closed && !slices.ContainsFunc(verdict.Gates, isFault)
	}
	if verdict.ExpectedWait {
		verdict.OpensAt = q.nextOpening(policy, &rule)
	}
	verdict.Allowed = verdict.State == Open || verdict.Action != Enforce
	verdict.Slot = q.slotFor(policy, &request, &verdict)
	verdict.Message = describe(&verdict, request.Node)
	return verdict
}

// Survey asks every gate of the policy, whatever its rules say. Node may be nil.
func Survey(policy *Policy, snapshot *Snapshot, node *Node, now time.Time) []Result {
	return newQuestion(snapshot, node, now).ask(policy, &Rule{})
}

func isFault(r Result) bool { return r.State != Open && !r.expected() }

func basisOf(request *Request, q *question, action Action, matched bool) Basis {
	switch {
	case q.isFencing(request):
		return BasisFencing
	case q.admitting(request) != nil:
		return BasisAdmitted
	case !matched:
		return BasisNoRule
	case action == Allow:
		return BasisExempt
	}
	return BasisGates
}

// slotFor gives a slot to exempt requests too: the node is going out of
// service all the same, and the budget must know before the watch does.
func (q *question) slotFor(policy *Policy, request *Request, verdict *Verdict) *Slot {
	if !verdict.Allowed || q.target == nil || q.target.Missing || verdict.Basis == BasisFencing {
		return nil
	}
	return &Slot{Labels: budgetLabels(policy, q.target.Labels), Claims: []Claim{q.claimFor(request, verdict)}}
}

// question is what each gate is asked: may this target go, now?
type question struct {
	*Snapshot
	target *Node
	now    time.Time
}

func newQuestion(snapshot *Snapshot, target *Node, now time.Time) *question {
	if snapshot == nil {
		snapshot = &Snapshot{}
	}
	return &question{Snapshot: snapshot, target: target, now: now}
}

func (q *question) isTarget(node string) bool { return q.target != nil && q.target.Name == node }

// finding is a gate's own answer, before overrides.
type finding struct {
	state    State
	evidence string
	since    time.Time
	opensAt  time.Time
}

func found(state State, format string, args ...any) finding {
	return finding{state: state, evidence: fmt.Sprintf(format, args...)}
}

func (q *question) ask(policy *Policy, rule *Rule) []Result {
	results := make([]Result, 0, len(policy.Gates)+1)
	if freeze := q.lastingOverride(func(o *Override) bool { return o.State == Closed && len(o.Gates) == 0 }); freeze != nil {
		results = append(results, frozen(Result{Name: string(KindFreeze), Kind: KindFreeze}, freeze))
	}
	for i := range policy.Gates {
		if gate := &policy.Gates[i]; rule.asks(gate.Name) {
			results = append(results, q.overridden(q.askGate(gate)))
		}
	}
	return results
}

func (q *question) askGate(gate *Gate) Result {
	entry := gate.entry()
	result := Result{Name: gate.Name, Kind: entry.kind}
	r := q.Readings[gate.Name]
	if r.Spec != gate.spec {
		// Data gathered for other settings says nothing about these.
		r = reading{}
	}
	if !r.At.IsZero() {
		result.DataAge = Duration(max(q.now.Sub(r.At), 0).Round(time.Millisecond))
	}
	f := q.judge(entry.condition, &r)
	result.State, result.Evidence, result.Since, result.OpensAt = f.state, clip(f.evidence, maxEvidence), f.since, f.opensAt
	return result
}

func (q *question) judge(c condition, r *reading) finding {
	maxAge := MaxAge
	switch c := c.(type) {
	case nil:
		return found(Unknown, "the gate has no kind")
	case polledCondition:
		maxAge += c.pace().interval() + c.pace().timeout()
	case watchedCondition:
	default:
		return c.judge(r, q)
	}
	switch {
	case r.Error != "":
		return finding{state: Unknown, evidence: r.Error, opensAt: r.OpensAt}
	case r.At.IsZero():
		return found(Unknown, "no data yet")
	case q.now.Sub(r.At) > maxAge:
		return found(Unknown, "stale data, last read at %s", stamp(r.At))
	case r.At.Sub(q.now) > maxAge:
		return found(Unknown, "the data is dated %s, in the future: a clock is wrong", stamp(r.At))
	}
	f := c.judge(r, q)
	if f.state == Closed && f.since.IsZero() {
		f.since = cmp.Or(r.ChangedAt, r.Obstacles.since(q.target))
	}
	return f
}
