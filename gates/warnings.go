package gates

import (
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

// Warnings finds what is well formed in a policy file, and surely unmeant. It has none for a file that [Parse] refuses.
func Warnings(data []byte) Problems {
	policy, file, err := parse(data)
	if err != nil {
		return nil //nolint:nilerr // Parse reports it.
	}
	var live []Rule
	for i, rule := range policy.Rules {
		if why := rule.whyNeverMatched(live); why != "" {
			file.Child("rules").Index(i).Problem("rule %s can never match: %s", rule.Name, why)
		} else {
			live = append(live, rule)
		}
	}
	if len(policy.Rules) == 0 {
		live = []Rule{{}}
	}
	for i, gate := range policy.Gates {
		if !slices.ContainsFunc(live, func(rule Rule) bool { return rule.asks(gate.Name) }) {
			file.Child("gates").Index(i).Problem("no rule uses gate %s; add it to a rule's gates", gate.Name)
		}
		if windows, is := gate.Condition.(*Windows); is {
			warnOfSwappedDates(*windows, file.Child("gates").Index(i).Child("window"))
		}
	}
	policy.warnOfWindows(live, file)
	warnings, _ := errors.AsType[Problems](file.Err())
	return warnings
}

// whyNeverMatched is empty unless that is certain.
func (r *Rule) whyNeverMatched(earlier []Rule) string {
	match := &Match{}
	if r.Match != nil {
		match = r.Match
	}
	if !canMatch(match.Nodes.requirements()) {
		return "no node can have the labels " + match.Nodes.String()
	}
	operations := match.Operations
	if len(operations) == 0 {
		operations = []Operation{OperationCordon, OperationJob, OperationUpgrade, OperationReboot}
	}
	if slices.Contains(operations, OperationCordon) {
		operations = append(slices.Clone(operations), OperationLock, OperationTake)
	}
	var first []string
	for _, operation := range operations {
		if r.Exclude != nil && r.Exclude.includes(match, operation) {
			continue
		}
		i := slices.IndexFunc(earlier, func(other Rule) bool { return other.precedes(r, match, operation) })
		if i < 0 {
			return ""
		}
		if !slices.Contains(first, earlier[i].Name) {
			first = append(first, earlier[i].Name)
		}
	}
	if len(first) == 0 {
		return "its exclude selects all that its match does"
	}
	return "all its requests go to " + words.Sorted(first) + " first; move it up"
}

// precedes tells whether r takes every request for the operation that later matches.
func (r *Rule) precedes(later *Rule, match *Match, operation Operation) bool {
	// A remover passes over the rules that do not name it.
	namedOnlyLater := func(remover string) bool { return later.names(remover) && !r.names(remover) }
	if operation == OperationCordon && (namedOnlyLater(kubeletPrefix) || slices.ContainsFunc(removerAccounts, namedOnlyLater)) {
		return false
	}
	return r.excludesNoneOf(match, operation) && (r.Match == nil || r.Match.includes(match, operation))
}

// includes tells whether m selects every request for the operation that other does.
func (m *Match) includes(other *Match, operation Operation) bool {
	// A glob that matches another, as text, matches all that the other does.
	allMatch := func(globs, others []string) bool {
		return len(globs) == 0 || len(others) > 0 && !slices.ContainsFunc(others, func(name string) bool { return !anyGlobMatches(globs, name) })
	}
	lacking := slices.ContainsFunc(m.Nodes.requirements(), func(wanted labels.Requirement) bool {
		return slices.ContainsFunc(solutions(wanted.Key(), other.Nodes.requirements(), labels.Requirements{wanted}), func(set labels.Set) bool { return !wanted.Matches(set) })
	})
	return m.covers(operation) && (slices.Contains(m.Users, "*") || allMatch(m.Users, other.Users)) && allMatch(m.Groups, other.Groups) && !lacking
}

// solutions gives the ways for one label to meet a selector: absent, with a value that it or other names, or with any other value.
func solutions(key string, selector, other labels.Requirements) []labels.Set {
	sets := []labels.Set{{}, {key: "\x00"}}
	for _, r := range slices.Concat(selector, other) {
		for _, value := range r.ValuesUnsorted() {
			sets = append(sets, labels.Set{key: value})
		}
	}
	return slices.DeleteFunc(sets, func(set labels.Set) bool {
		return slices.ContainsFunc(selector, func(r labels.Requirement) bool {
			return r.Key() == key && r.Operator() != selection.GreaterThan && r.Operator() != selection.LessThan && !r.Matches(set)
		})
	})
}

func canMatch(selector labels.Requirements) bool {
	return !slices.ContainsFunc(selector, func(r labels.Requirement) bool { return len(solutions(r.Key(), selector, nil)) == 0 })
}

// excludesNoneOf tells whether the rule's exclude passes on no request for the operation that match selects.
func (r *Rule) excludesNoneOf(match *Match, operation Operation) bool {
	if r.Exclude == nil || !r.Exclude.covers(operation) {
		return true
	}
	mayBeExcluded := func(user string) bool { return strings.Contains(user, "*") || anyGlobMatches(r.Exclude.Users, user) }
	return len(r.Exclude.Users) > 0 && len(match.Users) > 0 && !slices.ContainsFunc(match.Users, mayBeExcluded)
}

// warnOfSwappedDates finds a range such as 12-26..12-24, which leaves out nearly the whole year.
func warnOfSwappedDates(windows Windows, at decode.Field) {
	for i, w := range windows {
		for j, dates := range w.Except {
			if dates.first > dates.last && dates.first/100 == dates.last/100 {
				at.Index(i).Child("except").Index(j).Problem("%s leaves out nearly the whole year; did you mean %s?", dates, Dates{dates.last, dates.first})
			}
		}
	}
}

func (p *Policy) warnOfWindows(rules []Rule, file decode.Field) {
	tried := map[string]bool{}
	for _, rule := range rules {
		var names []string
		var windows []*Windows
		var at decode.Field
		for i, gate := range p.Gates {
			if w, is := gate.Condition.(*Windows); is && rule.asks(gate.Name) {
				names, windows, at = append(names, gate.Name), append(windows, w), file.Child("gates").Index(i)
			}
		}
		key := strings.Join(names, " and ")
		if len(windows) > 1 && !tried[key] && !everOverlap(windows) {
			at.Problem("%s are never open together, so what waits for them all waits for ever; for either of them, list the windows in one gate", key)
			return // Each such finding takes a search to the horizon.
		}
		tried[key] = true
	}
}

func everOverlap(gates []*Windows) bool {
	var t time.Time
	for _, windows := range gates {
		if after := afterExceptions(*windows...); after.After(t) {
			t = after
		}
	}
	for limit := t.Add(horizon); t.Before(limit); {
		began := t
		for _, windows := range gates {
			if t = windows.nextStart(t); t.IsZero() {
				return false
			}
		}
		if t.Equal(began) {
			return true
		}
	}
	return false
}
