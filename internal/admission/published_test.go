package admission

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodegate/nodegate/gates"
)

func TestPublishedStateThatCannotBeTrustedIsUnknown(t *testing.T) {
	at, policy := time.Date(2027, 1, 4, 3, 0, 0, 0, time.UTC), mustParse(t, "gates: []")
	for name, tc := range map[string]struct {
		published Published
		want      gates.State
		message   string
	}{
		"fresh":           {Published{At: at.Add(-20 * time.Second), Policy: policy}, gates.Open, "all gates are open"},
		"old":             {Published{At: at.Add(-2 * time.Minute), Policy: policy}, gates.Unknown, "last published its state at 2027-01-04T02:58:00Z"},
		"from the future": {Published{At: at.Add(time.Hour), Policy: policy}, gates.Unknown, "a clock is wrong"},
		"no policy":       {Published{At: at, PolicyProblem: "line 3: misspelt"}, gates.Unknown, "no valid policy: line 3: misspelt"},
	} {
		tc.published.Snapshot = &gates.Snapshot{}
		verdict := tc.published.Decide(gates.Request{Operation: gates.OperationCordon}, at, at.Add(time.Hour))
		if verdict.State != tc.want || verdict.Allowed != (tc.want == gates.Open) || !strings.Contains(verdict.Message, tc.message) {
			t.Errorf("%s: got %+v", name, verdict)
		}
	}
}

func TestSummaryForOtherTools(t *testing.T) {
	policy := &livePolicy{parsed: mustParse(t, `
gates:
  - {name: night, window: {from: "02:00", to: "06:00", timeZone: UTC}}
  - {name: nodes, nodesReady: {}}`)}
	night := time.Date(2027, 1, 4, 3, 0, 0, 0, time.UTC)

	want := map[string]string{"state": "unknown", "gate.night": "open", "gate.nodes": "unknown", "message": "nodes is unknown: no data yet"}
	if diff := cmp.Diff(want, summarize(policy, nil, night)); diff != "" {
		t.Error(diff)
	}
	if state := summarize(policy, nil, night.Add(6*time.Hour))["state"]; state != "closed" {
		t.Errorf("with one gate closed and one unknown, the state is %s", state)
	}
	if state := summarize(&livePolicy{problem: errors.New("bad")}, nil, night)["state"]; state != "unknown" {
		t.Errorf("with no policy, the state is %s", state)
	}
}

func mustParse(t *testing.T, text string) *gates.Policy {
	t.Helper()
	policy, err := gates.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}
