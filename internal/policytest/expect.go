package policytest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

// Result is how one case came out.
type Result struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	// Checks has the answer's parts, and each gate that was asked or named.
	Checks []Check `json:"checks"`
	// Message is what the user would have been told.
	Message string `json:"message,omitempty"`
}

// Check is one comparison. Expected is empty if anything would do.
type Check struct {
	What     string `json:"what"`
	Expected string `json:"expected,omitempty"`
	Got      string `json:"got"`
	Passed   bool   `json:"passed"`
	Evidence string `json:"evidence,omitempty"`
}

const notAsked = "not asked"

func (e *Expectation) validate(policy *gates.Policy, at decode.Field) {
	if e.Allowed == nil {
		at.Child("allowed").Problem("is required")
	}
	known := append(policy.GateNames(), string(gates.KindFreeze), string(gates.KindClaim), string(gates.KindTarget))
	for i, name := range e.NotOpen {
		checkGate(name, known, at.Child("notOpen").Index(i))
	}
	for name, state := range e.Gates {
		checkGate(name, known, at.Child("gates").Child(name))
		if state == gates.Open && slices.Contains(e.NotOpen, name) {
			at.Child("gates").Child(name).Problem("is open here, and in notOpen too")
		}
	}
	var rules []string
	for _, rule := range policy.Rules {
		rules = append(rules, rule.Name)
	}
	if e.Rule != "" && !slices.Contains(rules, e.Rule) {
		at.Child("rule").Problem("there is no rule %s%s", words.Quote(e.Rule), decode.Hint(e.Rule, rules))
	}
}

func equal(what, expected, got string) Check {
	return Check{What: what, Expected: expected, Got: got, Passed: expected == "" || expected == got}
}

func (e *Expectation) compare(got *answer) []Check {
	verdict := &got.verdict
	checks := []Check{equal("allowed", strconv.FormatBool(*e.Allowed), strconv.FormatBool(got.allowed)), equal("rule", e.Rule, cmp.Or(verdict.Rule, "none"))}
	if !e.OpensAt.IsZero() {
		checks = append(checks, equal("opensAt", words.Time(e.OpensAt), timeOrNone(verdict.OpensAt)))
	}
	results := slices.Clone(verdict.Gates)
	for _, name := range slices.Concat(e.NotOpen, slices.Sorted(maps.Keys(e.Gates))) {
		if !slices.ContainsFunc(results, func(r gates.Result) bool { return r.Name == name }) {
			results = append(results, gates.Result{Name: name, State: notAsked})
		}
	}
	for i := range results {
		checks = append(checks, e.compareGate(&results[i], verdict.State))
	}
	return checks
}

func (e *Expectation) compareGate(result *gates.Result, overall gates.State) Check {
	check := equal("gate "+result.Name, string(e.Gates[result.Name]), string(result.State))
	check.Evidence = result.Evidence
	switch {
	case check.Expected != "":
	case slices.Contains(e.NotOpen, result.Name):
		check.Expected, check.Passed = "not open", result.State == gates.Closed || result.State == gates.Unknown
	case e.NotOpen != nil:
		check.Expected, check.Passed = string(gates.Open), result.State == gates.Open
	case result.State == gates.Unknown && overall == gates.Unknown:
		// Nothing else holds the request, so the case may pass only because data is missing.
		check.Expected, check.Passed = fmt.Sprintf("%s or %s", gates.Open, gates.Closed), false
	}
	return check
}

func timeOrNone(t time.Time) string {
	if t.IsZero() {
		return "not known"
	}
	return words.Time(t)
}
