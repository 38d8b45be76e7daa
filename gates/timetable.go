package gates

import "time"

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
			s.data[gate.Name] = data{Hash: gate.hash(), At: at}.with(soakDetail{at})
		}
	}
}
