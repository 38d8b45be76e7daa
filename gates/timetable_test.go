package gates

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/words"
)

const (
	nightGate = "{name: night, window: {from: 2am, to: 6am}}"
	daySoak   = "{name: soak, soak: {duration: 24h}}"
)

var justReturned = world{nodes: nodes(node("a"), node("b", readiness(corev1.ConditionTrue, noon.Add(-time.Hour))), node("c", cordoned))}

func TestAnExpectedWaitEndsWhenAllGatesOpenTogether(t *testing.T) {
	cases := map[string]struct {
		gates    string
		expected bool
		opensAt  time.Time
	}{
		"a soak":                      {daySoak, true, at("2026-06-11T11:00:00Z")},
		"a soak that misses a window": {daySoak + "," + nightGate, true, at("2026-06-12T02:00:00Z")},
		"a window that will have shut": {"{name: soak, soak: {duration: 3h}}, {name: lunch, window: {from: 12pm, to: 1pm}}",
			true, at("2026-06-11T12:00:00Z")},
		"windows that never meet": {nightGate + ", {name: day, window: {from: 9am, to: 5pm}}", true, time.Time{}},
		"a fault as well":         {nightGate + ", {name: budget, budget: {}}", false, time.Time{}},
		"nothing to wait for":     {"{name: soak, soak: {duration: 1h}}", false, time.Time{}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy := mustParse(t, "gates: ["+c.gates+"]")
			v := Decide(policy, justReturned.snapshot(t, policy), cordon("a"), noon)
			NewWithT(t).Expect([]any{v.ExpectedWait, words.Time(v.OpensAt)}).To(Equal([]any{c.expected, words.Time(c.opensAt)}))
		})
	}
}

func TestTimetable(t *testing.T) {
	cases := map[string]struct {
		gates string
		work  time.Duration
		want  []string
	}{
		"other gates are taken to be open": {"{name: b, budget: {}}", time.Hour, []string{"10 12:00", "10 13:00", "10 14:00"}},
		"each node starts the soak":        {"{name: s, soak: {duration: 10m}}", time.Hour, []string{"10 12:00", "10 13:10", "10 14:20"}},
		"as many as fit in a night":        {nightGate, 3 * time.Hour, []string{"11 02:00", "11 05:00", "12 02:00"}},
		"a day's soak drifts past a night": {daySoak + "," + nightGate, 3 * time.Hour, []string{"12 02:00", "13 05:00", "15 02:00"}},
		"never":                            {nightGate + ", {name: day, window: {from: 9am, to: 5pm}}", time.Hour, nil},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy := mustParse(t, "gates: ["+c.gates+"]")
			snapshot := justReturned.snapshot(t, policy)
			var got []string
			for _, start := range Timetable(policy, snapshot, []Request{cordon("a"), cordon("b"), cordon("c")}, c.work, noon) {
				got = append(got, start.Format("02 15:04"))
			}
			NewWithT(t).Expect(got).To(Equal(c.want))
			NewWithT(t).Expect(snapshot).To(Equal(justReturned.snapshot(t, policy)), "the snapshot was changed")
		})
	}
}

func TestANodeThatIsIgnoredStartsNoSoakInATimetable(t *testing.T) {
	ignored := Request{Operation: OperationReboot, Node: &Node{Name: "a", Labels: map[string]string{IgnoreLabel: "true"}}}
	starts := Timetable(oneGate(t, "soak: {duration: 1d}"), nil, []Request{ignored, cordon("b"), cordon("c")}, time.Hour, noon)
	NewWithT(t).Expect(starts).To(Equal([]time.Time{noon, noon.Add(time.Hour), noon.Add(26 * time.Hour)}))
}
