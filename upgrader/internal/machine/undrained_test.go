package machine

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/upgrader/internal/preflight"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// stick has the drains of a node fail so many times.
func (w *world) stick(node string, times int) {
	w.intercept = func(action *Action) (Report, bool) {
		if action.Kind != Drain || action.Node.Name != node || times == 0 {
			return Report{}, false
		}
		times--
		return Report{Outcome: Leave, Backoff: "a pod stays"}, true
	}
}

func (w *world) drained() (nodes []string) {
	for _, step := range w.steps {
		if node, isDrain := strings.CutSuffix(step, ":cordon"); isDrain {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func TestANodeThatCannotBeDrainedIsTriedAgainAtTheEnd(t *testing.T) {
	const pool = "pools: [{name: first, selector: {matchLabels: {name: a}}"
	for name, c := range map[string]struct{ spec, stuck, order string }{
		"the others go on, in every pool":      {"{version: v1.33.4, " + pool + "}]}", "a", "cp1 cp2 a b c a"},
		"before the next minor":                {"{version: v1.34.3, via: [v1.33.4]}", "b", "cp1 cp2 a b c b cp1 cp2 a b c"},
		"no worker passes the control plane":   {"{version: v1.33.4}", "cp1", "cp1 cp2 cp1 a b c"},
		"which reboots need not wait for":      {"{reboot: Always}", "cp1", "cp1 cp2 a b c cp1"},
		"no pool passes a canary that is left": {"{version: v1.33.4, " + pool + ", soak: 1m}]}", "a", "cp1 cp2 a a b c"},
	} {
		w := newWorld(t, c.spec, "cp1", "cp2", "a", "b", "c")
		w.stick(c.stuck, 1)
		w.until(func() bool { return w.run.Status.Reason == v1alpha1.ReasonDrainBlocked })
		g := NewWithT(t)
		g.Expect(w.run.Status.Message).To(MatchRegexp("^"+c.stuck+": put back, and left until .*: a pod stays"), name)
		g.Expect(w.slots).To(BeEmpty(), name)
		w.untilPhase(v1alpha1.PhaseSucceeded)
		g.Expect(w.drained()).To(Equal(strings.Fields(c.order)), name)
	}
}

func TestAScheduledRunOfRebootsLeavesANodeThatFailsTwice(t *testing.T) {
	g, w := NewWithT(t), newWorld(t, "{reboot: Always}", "a", "b")
	w.run.Labels = map[string]string{v1alpha1.ScheduleLabel: "nightly"}
	w.stick("a", 99)
	w.untilPhase(v1alpha1.PhaseSucceeded)
	g.Expect(w.drained()).To(Equal([]string{"a", "b", "a"}))
	g.Expect(w.run.Status.Message).To(Equal("rebooted 1 node; left, as they could not be drained: a"))
}

func TestAnyOtherRunNeverSucceedsWithoutIt(t *testing.T) {
	w := newWorld(t, "{reboot: Always}", "a", "b")
	w.stick("a", 4)
	w.untilPhase(v1alpha1.PhaseSucceeded)
	NewWithT(t).Expect(w.drained()).To(Equal(slices.Concat([]string{"a", "b"}, slices.Repeat([]string{"a"}, 4))))
}

func TestAStuckNodeOfAProvenCanaryHoldsNoOtherPool(t *testing.T) {
	w := newWorld(t, "{reboot: Always, pools: [{name: first, soak: 1m, selector: {matchExpressions: [{key: name, operator: In, values: [a, b]}]}}]}", "a", "b", "c", "d")
	w.stick("c", 1)
	ofC := w.intercept
	w.stick("a", 3)
	ofA := w.intercept
	w.intercept = func(action *Action) (Report, bool) {
		if report, answered := ofA(action); answered {
			return report, true
		}
		return ofC(action)
	}
	w.untilPhase(v1alpha1.PhaseSucceeded)
	NewWithT(t).Expect(w.drained()).To(Equal(strings.Fields("a b c d a c a a")))
}

func TestAScheduledRunEndsWithoutPassingAStuckCanary(t *testing.T) {
	w := newWorld(t, "{reboot: Always, pools: [{name: first, soak: 1m, selector: {matchLabels: {name: a}}}]}", "a", "b")
	w.run.Labels = map[string]string{v1alpha1.ScheduleLabel: "nightly"}
	w.stick("a", 99)
	w.untilPhase(v1alpha1.PhaseSucceeded)
	NewWithT(t).Expect(w.drained()).To(Equal([]string{"a", "a"}))
}

func TestAScheduleRebootsTheOthersIfOneHostCannotBeAsked(t *testing.T) {
	const always, canary = "{reboot: Always}", "{reboot: Always, pools: [{name: first, soak: 1m, selector: {matchLabels: {name: a}}}]}"
	for name, c := range map[string]struct {
		spec, schedule string
		unreachable    []string
		says           string
	}{
		"one of two":         {always, "nightly", []string{"a"}, "rebooted 1 node; left for the next run, as status.notes says: a"},
		"all that are Ready": {always, "nightly", []string{"a", "b"}, "a: no pod starts"},
		"the canary":         {canary, "nightly", []string{"a"}, "a: no pod starts"},
		"in a person's run":  {always, "", []string{"a"}, "a: no pod starts"},
	} {
		w := newWorld(t, c.spec, "a", "b")
		if len(c.unreachable) == 2 {
			w.add("dead", oldVersion)
			w.setReady("dead", corev1.ConditionFalse)
		}
		w.run.Labels = map[string]string{v1alpha1.ScheduleLabel: c.schedule}
		w.intercept = func(action *Action) (Report, bool) {
			report := Report{Outcome: Done}
			for _, node := range c.unreachable {
				report.Findings = append(report.Findings, preflight.Blocker(preflight.ExecutorCheck, node, "no pod starts"))
			}
			return report, action.Kind == CheckNodes
		}
		w.until(func() bool { return w.run.Status.Phase.Ended() || w.run.Status.Phase == v1alpha1.PhaseFailed })
		NewWithT(t).Expect(w.run.Status.Message).To(ContainSubstring(c.says), name)
		NewWithT(t).Expect(w.reboots).NotTo(HaveKey("a"), name)
	}
}
