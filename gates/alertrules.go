package gates

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

const (
	// discoveryDelay is how long Prometheus takes to find its targets.
	discoveryDelay = 5 * time.Second
	// longestFor is the most of a rule's for that is waited out after a restart. An alert that
	// fired before is pending again by then, and holds the gate by itself.
	longestFor = 15 * time.Minute
	// lateness is how far past two intervals a rule's evaluation may be.
	lateness = time.Minute
)

// neededRule is a rule that could block, or a recording rule that one may read.
type neededRule struct {
	evaluatedRule
	interval time.Duration
	// pendingSince is when its oldest alert that would block became pending.
	pendingSince time.Time
}

// evaluator is what is known of the program that evaluates the rules.
type evaluator struct {
	now time.Time
	// started is zero if nothing tells it.
	started time.Time
}

// doubt is why a gate that nothing blocks is still not open. Its zero value is none.
type doubt struct {
	text   string
	endsAt time.Time
}

var metricName = regexp.MustCompile(`[A-Za-z_:][\w:]*`)

// withTheirSources returns the alerting rules, and the recording rules that they rest on.
func withTheirSources(rules []neededRule) (needed []neededRule) {
	recorded := map[string][]neededRule{}
	for _, r := range rules {
		if r.records {
			recorded[r.name] = append(recorded[r.name], r)
		} else {
			needed = append(needed, r)
		}
	}
	for i := 0; i < len(needed) && len(recorded) > 0; i++ {
		for _, name := range metricName.FindAllString(needed[i].query, -1) {
			needed = append(needed, recorded[name]...)
			delete(recorded, name)
		}
	}
	return needed
}

// doubtAbout returns a fault if a rule has one, and else the longest wait.
func doubtAbout(rules []neededRule, e evaluator) doubt {
	var faults []string
	var longest doubt
	for i := range rules {
		if fault := rules[i].fault(e.now); fault != "" {
			faults = append(faults, fault)
		} else if wait := rules[i].wait(e); wait.text != "" && (longest.text == "" || wait.endsAt.After(longest.endsAt)) {
			longest = wait
		}
	}
	if len(faults) == 0 {
		return longest
	}
	text := slices.Min(faults)
	if len(faults) > 1 {
		text += fmt.Sprintf(" (and %s)", count(len(faults)-1, "other rule"))
	}
	return doubt{text: text}
}

func (r *neededRule) title() string {
	if r.records {
		return "the recording rule " + clip(r.name, 80) + ", which a blocking alert reads,"
	}
	return "the rule " + clip(r.name, 80)
}

func (r *neededRule) fault(now time.Time) string {
	switch {
	case r.health == prometheusv1.RuleHealthBad:
		return fmt.Sprintf("%s fails; mend it, or add its alert to ignore: %s", r.title(), cmp.Or(clip(r.lastError, 160), "see the evaluator's log"))
	case r.health != prometheusv1.RuleHealthGood || r.evaluated.IsZero():
		return r.title() + " has not been evaluated yet"
	case now.Sub(r.evaluated) > 2*r.interval+lateness:
		return fmt.Sprintf("%s was last evaluated at %s; see why its evaluator is stuck", r.title(), stamp(r.evaluated))
	}
	return ""
}

// wait holds while an alert that fired before the evaluator started may not be back.
func (r *neededRule) wait(e evaluator) doubt {
	// By then the targets have been scraped twice, which a rate needs.
	scraped := e.started.Add(discoveryDelay + 2*r.interval)
	needs := min(r.holdsFor, longestFor)
	switch pending := !r.pendingSince.IsZero(); {
	case r.records:
	case e.started.IsZero() && pending:
		return doubt{text: clip(r.name, 80) + " is pending, and may have been firing before a restart: " +
			"only an alert that always fires, such as Watchdog, tells when this server's evaluator started"}
	case e.started.IsZero():
	case pending && !r.pendingSince.After(scraped.Add(needs)):
		return doubt{text: fmt.Sprintf("%s has been pending since soon after the evaluator started at %s, and may have been firing before", clip(r.name, 80), stamp(e.started))}
	case r.evaluated.Before(scraped.Add(needs)):
		return doubt{endsAt: scraped.Add(needs + r.interval), text: fmt.Sprintf("the evaluator started at %s, and %s has not had its time to fire", stamp(e.started), r.title())}
	}
	return doubt{}
}
