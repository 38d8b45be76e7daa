package gates

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/internal/words"
)

// Decide judges a request. It reads nothing but its arguments and changes
// none of them. A nil snapshot has no data.
func Decide(policy *Policy, snapshot *Snapshot, request Request, now time.Time) Verdict {
	e := newEvaluation(snapshot, request.Node, now)
	e.operation = request.Operation
	rule, matched := policy.ruleFor(&request)
	verdict := Verdict{State: Open, Rule: rule.Name, Action: rule.Action, Basis: basisOf(&request, e, rule.Action, matched)}

	exclusion, excluded := e.exclusion(&request)
	switch {
	case verdict.Basis == BasisGates && request.Node != nil && request.Node.Missing:
		verdict.Gates = []Result{{Name: string(KindTarget), Kind: KindTarget, State: Unknown, Evidence: "there is no node " + words.Quote(request.Node.Name)}}
	case verdict.Basis == BasisGates:
		verdict.Gates = e.ask(policy, &rule)
	case verdict.Basis == BasisExempt && excluded && request.Operation.IsOwnWork():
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
		verdict.OpensAt = e.nextOpening(policy, &rule)
	}
	verdict.Allowed = verdict.State == Open || verdict.Action == Warn || verdict.Action == Audit
	verdict.Slot = e.slotFor(policy, &request, &verdict)
	verdict.Message = describe(&verdict, request.Node)
	return verdict
}

// Survey asks every gate of the policy, whatever its rules say. Node may be nil.
func Survey(policy *Policy, snapshot *Snapshot, node *Node, now time.Time) []Result {
	return newEvaluation(snapshot, node, now).ask(policy, &Rule{})
}

func isFault(r Result) bool { return r.State != Open && !r.expected() }

func basisOf(request *Request, e *evaluation, action Action, matched bool) Basis {
	switch {
	case e.isFencing(request):
		return BasisFencing
	case e.admitting(request) != nil:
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
func (e *evaluation) slotFor(policy *Policy, request *Request, verdict *Verdict) *Slot {
	if !verdict.Allowed || e.target == nil || e.target.Missing || verdict.Basis == BasisFencing {
		return nil
	}
	return &Slot{Labels: budgetLabels(policy, e.target.Labels), Claims: []Claim{e.claimFor(request, verdict)}}
}

// evaluation is what each gate is asked: may this target go, now?
type evaluation struct {
	*Snapshot
	// target is nil for the cluster as a whole.
	target *Node
	// operation is empty in a survey.
	operation Operation
	now       time.Time
}

func newEvaluation(snapshot *Snapshot, target *Node, now time.Time) *evaluation {
	if snapshot == nil {
		snapshot = &Snapshot{}
	}
	return &evaluation{Snapshot: snapshot, target: target, now: now}
}

func (e *evaluation) isTarget(node string) bool { return e.target != nil && e.target.Name == node }

func (e *evaluation) targetName() string {
	if e.target == nil {
		return ""
	}
	return e.target.Name
}

// inMaintenance names the target and the nodes that have a slot.
func (e *evaluation) inMaintenance() sets.Set[string] {
	return sets.KeySet(e.Slots).Insert(e.targetName())
}

func found(state State, format string, args ...any) Result {
	return Result{State: state, Evidence: fmt.Sprintf(format, args...)}
}

func (e *evaluation) ask(policy *Policy, rule *Rule) []Result {
	results := make([]Result, 0, len(policy.Gates)+1)
	if freeze := e.lastingOverride(func(o *Override) bool { return o.State == Closed && len(o.Gates) == 0 }); freeze != nil {
		results = append(results, frozen(Result{Name: string(KindFreeze), Kind: KindFreeze}, freeze))
	}
	for i := range policy.Gates {
		if gate := &policy.Gates[i]; rule.asks(gate.Name) {
			results = append(results, e.overridden(e.askGate(gate)))
		}
	}
	return results
}

func (e *evaluation) askGate(gate *Gate) Result {
	d := e.data[gate.Name]
	if d.Hash != gate.hash() {
		// Data gathered for other settings says nothing about these.
		d = data{}
	}
	result := e.evaluate(gate.Condition, &d)
	result.Name, result.Kind, result.Evidence = gate.Name, gate.kind().name, words.Line(result.Evidence, maxEvidence)
	if !d.At.IsZero() {
		result.DataAge = Duration(max(e.now.Sub(d.At), 0).Round(time.Millisecond))
	}
	return result
}

// evaluate lets a condition see only data that is there and fresh.
func (e *evaluation) evaluate(c Condition, d *data) Result {
	if d.stated != nil {
		return *d.stated
	}
	maxAge := MaxAge
	switch c := c.(type) {
	case nil:
		return found(Unknown, "the gate has no kind")
	case polledCondition:
		maxAge += c.pace().interval() + c.pace().timeout()
	case watchedCondition, recordedCondition, *Objects:
	default:
		return c.evaluate(d, e)
	}
	switch {
	case d.Error != "":
		return found(Unknown, "%s", d.Error)
	case d.At.IsZero():
		return found(Unknown, "no data yet")
	case e.now.Sub(d.At) > maxAge:
		return found(Unknown, "stale data, last read at %s", words.Time(d.At))
	case d.At.Sub(e.now) > maxAge:
		return found(Unknown, "the data is dated %s, in the future: a clock is wrong", words.Time(d.At))
	}
	result := c.evaluate(d, e)
	if result.State == Closed && result.Since.IsZero() {
		result.Since = d.Obstacles.Oldest(e.targetName())
	}
	return result
}

// maxWaits bounds the search for a common opening: two windows may have none.
const maxWaits = 64

// nextOpening returns the first time from now on at which the rule's windows,
// soaks and freezes all allow the target, or zero if there is none in sight.
func (e *evaluation) nextOpening(policy *Policy, rule *Rule) time.Time {
	at := e.now
	for range maxWaits {
		next := at
		for _, result := range newEvaluation(e.Shifted(at.Sub(e.now)), e.target, at).ask(policy, rule) {
			if result.expected() && result.OpensAt.IsZero() {
				return time.Time{}
			}
			if result.expected() && result.OpensAt.After(next) {
				next = result.OpensAt
			}
		}
		if next.Equal(at) {
			return at
		}
		at = next
	}
	return time.Time{}
}

// Timetable returns the earliest time at which each request could be admitted
// if they are served one after another, each takes the time work, and each
// starts the soaks that select its node. Only windows, soaks and freezes are
// considered. The result is shorter than requests if these never allow the rest.
func Timetable(policy *Policy, snapshot *Snapshot, requests []Request, work time.Duration, now time.Time) []time.Time {
	snapshot = newEvaluation(snapshot, nil, now).Snapshot
	starts := make([]time.Time, 0, len(requests))
	for i := range requests {
		e := newEvaluation(snapshot, requests[i].Node, now)
		start := now
		if rule, matched := policy.ruleFor(&requests[i]); basisOf(&requests[i], e, rule.Action, matched) == BasisGates {
			start = e.nextOpening(policy, &rule)
		}
		if start.IsZero() {
			break
		}
		starts = append(starts, start)
		end := start.Add(work)
		snapshot, now = snapshot.Shifted(end.Sub(now)), end
		snapshot.startSoaks(policy, e.target, end)
	}
	return starts
}

func (s *Snapshot) startSoaks(policy *Policy, node *Node, at time.Time) {
	for i := range policy.Gates {
		gate := &policy.Gates[i]
		if soak, is := gate.Condition.(*Soak); is && (node == nil || soak.Nodes.counts(node.Labels)) {
			s.data[gate.Name] = data{Hash: gate.hash(), At: at}.with(soakDetail{ChangedAt: at})
		}
	}
}
