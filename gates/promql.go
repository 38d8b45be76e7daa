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

func (g *PromQL) poll(ctx context.Context, env *environment) reading {
	prometheus, err := env.connect(ctx, "Prometheus", &g.Prometheus)
	if err != nil {
		return unreadable("%v", err)
	}
	defer prometheus.close()
	samples, err := prometheus.query(ctx, g.Query)
	if err != nil {
		return unreadable("%v", err)
	}
	return g.digest(samples)
}

func (g *PromQL) digest(samples model.Vector) reading {
	if len(samples) == 0 {
		return g.digestNothing()
	}
	var closing []obstacle
	for _, sample := range samples {
		series := cmp.Or(string(sample.Metric[model.MetricNameLabel])+describeLabels(model.LabelSet(sample.Metric)), "the result")
		// Values stay out of the evidence, which would otherwise change with every poll.
		switch {
		case g.ClosedWhen == WhenPresent:
			closing = append(closing, obstacle{text: series + " is present"})
		case sample.Histogram != nil || math.IsNaN(float64(sample.Value)):
			return unreadable("%s is not a number", series)
		case g.ClosedWhen == WhenZero && sample.Value == 0:
			closing = append(closing, obstacle{text: series + " is zero"})
		case g.ClosedWhen != WhenZero && sample.Value != 0:
			closing = append(closing, obstacle{text: series + " is not zero"})
		}
	}
	return reading{Summary: fmt.Sprintf("no sample is %s", g.ClosedWhen), Obstacles: groupObstacles(closing, 1)}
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
