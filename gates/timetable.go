package gates

import (
	"maps"
	"time"
)

// maxWaits bounds the search for a common opening: two windows may have none.
const maxWaits = 64

// nextOpening returns the first time from now on at which the rule's windows,
// soaks and freezes all allow the target, or zero if there is none in sight.
func (q *question) nextOpening(policy *Policy, rule *Rule) time.Time {
	at := q.now
	for range maxWaits {
		next := at
		for _, result := range newQuestion(q.Shifted(at.Sub(q.now)), q.target, at).ask(policy, rule) {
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
	snapshot = newQuestion(snapshot, nil, now).Snapshot
	starts := make([]time.Time, 0, len(requests))
	for i := range requests {
		q := newQuestion(snapshot, requests[i].Node, now)
		start := now
		if rule, matched := policy.ruleFor(&requests[i]); basisOf(&requests[i], q, rule.Action, matched) == BasisGates {
			start = q.nextOpening(policy, &rule)
		}
		if start.IsZero() {
			break
		}
		starts = append(starts, start)
		end := start.Add(work)
		snapshot, now = snapshot.Shifted(end.Sub(now)), end
		maps.Copy(snapshot.Readings, soaksStartedBy(policy, q.target, end))
	}
	return starts
}

func soaksStartedBy(policy *Policy, node *Node, at time.Time) Readings {
	started := Readings{}
	for i := range policy.Gates {
		if gate := &policy.Gates[i]; gate.Soak != nil && (node == nil || gate.Soak.Nodes.counts(node.Labels)) {
			started[gate.Name] = reading{Spec: gate.spec, At: at, ChangedAt: at}
		}
	}
	return started
}
