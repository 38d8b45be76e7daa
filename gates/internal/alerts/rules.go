package alerts

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/nodegate/nodegate/gates/internal/prometheus"
	"github.com/nodegate/nodegate/internal/words"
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
	prometheus.Rule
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
		if r.Records {
			recorded[r.Name] = append(recorded[r.Name], r)
		} else {
			needed = append(needed, r)
		}
	}
	for i := 0; i < len(needed) && len(recorded) > 0; i++ {
		for _, name := range metricName.FindAllString(needed[i].Query, -1) {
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
		text += fmt.Sprintf(" (and %s)", words.Count(len(faults)-1, "other rule"))
	}
	return doubt{text: text}
}

func (r *neededRule) title() string {
	if r.Records {
		return "the recording rule " + words.Line(r.Name, 80) + ", which a blocking alert reads,"
	}
	return "the rule " + words.Line(r.Name, 80)
}

func (r *neededRule) fault(now time.Time) string {
	switch {
	case r.Health == prometheusv1.RuleHealthBad:
		return fmt.Sprintf("%s fails; mend it, or add its alert to ignore: %s", r.title(), cmp.Or(words.Line(r.LastError, 160), "see the evaluator's log"))
	case r.Health != prometheusv1.RuleHealthGood || r.Evaluated.IsZero():
		return r.title() + " has not been evaluated yet"
	case now.Sub(r.Evaluated) > 2*r.interval+lateness:
		return fmt.Sprintf("%s was last evaluated at %s; see why its evaluator is stuck", r.title(), words.Time(r.Evaluated))
	}
	return ""
}

// wait holds while an alert that fired before the evaluator started may not be back.
func (r *neededRule) wait(e evaluator) doubt {
	// By then the targets have been scraped twice, which a rate needs.
	scraped := e.started.Add(discoveryDelay + 2*r.interval)
	needs := min(r.For, longestFor)
	switch pending := !r.pendingSince.IsZero(); {
	case r.Records:
	case e.started.IsZero() && pending:
		return doubt{text: words.Line(r.Name, 80) + " is pending, and may have been firing before a restart: " +
			"only an alert that always fires, such as Watchdog, tells when this server's evaluator started"}
	case e.started.IsZero():
	case pending && !r.pendingSince.After(scraped.Add(needs)):
		return doubt{text: fmt.Sprintf("%s has been pending since soon after the evaluator started at %s, and may have been firing before", words.Line(r.Name, 80), words.Time(e.started))}
	case r.Evaluated.Before(scraped.Add(needs)):
		return doubt{endsAt: scraped.Add(needs + r.interval), text: fmt.Sprintf("the evaluator started at %s, and %s has not had its time to fire", words.Time(e.started), r.title())}
	}
	return doubt{}
}
