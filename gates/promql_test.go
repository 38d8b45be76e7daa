package gates

import (
	"math"
	"testing"

	"github.com/prometheus/common/model"
)

func TestPromQL(t *testing.T) {
	const nothing = "the query returns nothing"
	cases := map[string]struct {
		settings string
		values   []float64
		state    State
		evidence string
	}{
		"present, though zero": {"present", []float64{0}, Closed, `up{job="db"} is present`},
		"not present":          {"present", nil, Open, nothing},
		"one of many is zero":  {"zero", []float64{1, 0}, Closed, `up{job="db"} is zero`},
		"none is zero":         {"zero", []float64{1, -1}, Open, "no sample is zero"},
		"one is not zero":      {"nonZero", []float64{0, 0.5}, Closed, `up{job="db"} is not zero`},
		"all are zero":         {"nonZero", []float64{0}, Open, "no sample is nonZero"},
		"not a number":         {"zero", []float64{math.NaN()}, Unknown, `up{job="db"} is not a number`},
		"empty":                {"zero", nil, Unknown, nothing},
		"empty, said to open":  {"zero, onEmpty: open", nil, Open, nothing},
		"empty, said to close": {"zero, onEmpty: closed", nil, Closed, nothing},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy := oneGate(t, `promql: {prometheus: {url: "http://p"}, query: up, closedWhen: `+c.settings+"}")
			samples := conditionOf[*PromQL](policy).newSurvey()
			for _, value := range c.values {
				samples.add(&model.Sample{Metric: model.Metric{"__name__": "up", "job": "db"}, Value: model.SampleValue(value)})
			}
			expectResult(t, evaluateData(policy, samples.data()), c.state, c.evidence)
		})
	}
}
