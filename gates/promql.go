package gates

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/prometheus/common/model"
)

// PromQL is closed while an instant query says so.
type PromQL struct {
	// Prometheus is the server to ask.
	Prometheus Endpoint `json:"prometheus"`
	// Query gives an instant vector or a scalar.
	Query string `json:"query"`
	// ClosedWhen says which samples close the gate. It has no default, because
	// up == 0 returns samples that are zero just when something is wrong.
	ClosedWhen SampleTest `json:"closedWhen"`
	// OnEmpty is the gate's state when there are no samples. The default is
	// unknown, or open with closedWhen: present.
	OnEmpty State `json:"onEmpty,omitempty"`
	Polling
}

// SampleTest says which of a query's samples close a PromQL gate.
type SampleTest string

// The sample tests.
const (
	WhenPresent SampleTest = "present" // Any sample, as in an alerting rule.
	WhenNonZero SampleTest = "nonZero" // A sample other than 0.
	WhenZero    SampleTest = "zero"    // A sample of 0.
)

func (SampleTest) choices() []string { return words(WhenPresent, WhenNonZero, WhenZero) }

func (State) choices() []string { return words(Open, Closed, Unknown) }

func (g *PromQL) validate(at field) {
	g.Prometheus.validate(at.child("prometheus"))
	if strings.TrimSpace(g.Query) == "" {
		at.child("query").problem("is required")
	}
	if g.ClosedWhen == "" {
		at.child("closedWhen").problem("is required: %s", oneOf(g.ClosedWhen.choices()))
	}
	if g.ClosedWhen == WhenPresent && g.onEmpty() != Open {
		at.child("onEmpty").problem("must be open with closedWhen: present, or the gate could never open")
	}
	g.Polling.validate(at)
}

func (g *PromQL) onEmpty() State {
	if g.ClosedWhen == WhenPresent {
		return cmp.Or(g.OnEmpty, Open)
	}
	return cmp.Or(g.OnEmpty, Unknown)
}

func (g *PromQL) poll(ctx context.Context, env *environment, _ *reading) reading {
	prometheus, err := env.connect(ctx, "Prometheus", &g.Prometheus)
	if err != nil {
		return unreadable("%v", err)
	}
	defer prometheus.close()
	samples := g.newSurvey()
	if err := prometheus.query(ctx, g.Query, samples.add); err != nil {
		return unreadable("%v", err)
	}
	return samples.reading()
}

// sampleSurvey digests a query's samples as they arrive.
type sampleSurvey struct {
	gate     *PromQL
	found    bool
	closing  tally
	subjects subjects
	// notNumber is the first series whose value cannot be tested.
	notNumber string
}

func (g *PromQL) newSurvey() *sampleSurvey {
	return &sampleSurvey{gate: g, closing: tally{maxGroups: 1}}
}

func (s *sampleSurvey) add(sample *model.Sample) {
	s.found = true
	series := func() string {
		return cmp.Or(string(sample.Metric[model.MetricNameLabel])+describeLabels(model.LabelSet(sample.Metric), nil), "the result")
	}
	closes := func(how string) {
		s.closing.add(obstacle{text: series() + how})
		s.subjects.count(subjectOf(model.LabelSet(sample.Metric), ""))
	}
	// Values stay out of the evidence, which would otherwise change with every poll.
	switch test := s.gate.ClosedWhen; {
	case test == WhenPresent:
		closes(" is present")
	case sample.Histogram != nil || math.IsNaN(float64(sample.Value)):
		s.notNumber = cmp.Or(s.notNumber, series())
	case test == WhenZero && sample.Value == 0:
		closes(" is zero")
	case test != WhenZero && sample.Value != 0:
		closes(" is not zero")
	}
}

func (s *sampleSurvey) reading() reading {
	switch {
	case !s.found:
		return s.gate.digestNothing()
	case s.notNumber != "":
		return unreadable("%s is not a number", s.notNumber)
	}
	return reading{Summary: fmt.Sprintf("no sample is %s", s.gate.ClosedWhen), Obstacles: s.closing.obstacles, Subjects: s.subjects.obstacles}
}

func (g *PromQL) digestNothing() reading {
	const nothing = "the query returns nothing"
	switch g.onEmpty() {
	case Open:
		return reading{Summary: nothing}
	case Closed:
		return reading{Obstacles: groupObstacles([]obstacle{{text: nothing}}, 1)}
	default:
		return unreadable(nothing)
	}
}

func (g *PromQL) judge(r *reading, _ *question) finding {
	if closing, examples := r.Obstacles.without(nil, nil); closing > 0 {
		return found(Closed, "%s", listSome(examples, closing))
	}
	return found(Open, "%s", r.Summary)
}
