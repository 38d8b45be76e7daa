package machine

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/test/diagram"
)

const (
	upgrade = "{version: v1.33.4, reboot: Always}"
	replace = "{version: v1.33.4, executor: {replace: {create: {}, remove: {}}}}"
)

var broken = Failed(v1alpha1.ReasonStepFailed, "broken")

// inJob stops while a step's Job is running.
func (w *world) inJob(step string) {
	w.t.Helper()
	w.until(func() bool {
		return slices.ContainsFunc(w.run.Status.Active, func(node v1alpha1.ActiveNode) bool { return node.Step.Name == step && node.Step.Job != "" })
	})
}

func (w *world) skip(node string) { w.command(runstate.Skip(node, "a test", false)) }

// leaveUnverified skips a node that its upgrade has left not Ready.
func (w *world) leaveUnverified(node string) {
	w.at("verify")
	w.setReady(node, corev1.ConditionFalse)
	w.skip(node)
	w.untilPhase(v1alpha1.PhaseFailed)
	w.setReady(node, corev1.ConditionTrue)
	w.command(runstate.Retry(""))
}

// nodeCases play the one node a, and name each phase that it goes through. A comma parts two goes at the node.
var nodeCases = map[string]struct {
	spec   string
	play   func(*world)
	phases string
	ends   v1alpha1.Phase
}{
	"an upgrade":                {upgrade, func(*world) {}, "Preparing Committed Changing", v1alpha1.PhaseSucceeded},
	"a replacement":             {replace, func(*world) {}, "Preparing Committed Changing", v1alpha1.PhaseSucceeded},
	"another actor was quicker": {upgrade, func(w *world) { w.once("gates", Leave) }, "Preparing Withdrawing, Preparing Committed Changing", v1alpha1.PhaseSucceeded},
	"a pause in the drain":      {upgrade, func(w *world) { w.at("drain"); w.command(runstate.Pause) }, "Preparing PuttingBack", v1alpha1.PhasePaused},
	"a pause after it":          {upgrade, func(w *world) { w.at("upgrade"); w.command(runstate.Pause) }, "Preparing Committed Changing", v1alpha1.PhasePaused},
	"a failure before it":       {upgrade, func(w *world) { w.once("cordon", broken) }, "Preparing PuttingBack", v1alpha1.PhaseFailed},
	"a freeze before the Job":   {upgrade, func(w *world) { w.at("upgrade"); w.frozen = true }, "Preparing Committed Restoring", v1alpha1.PhaseWaiting},
	"a freeze after it":         {upgrade, func(w *world) { w.inJob("upgrade"); w.frozen = true }, "Preparing Committed Changing", v1alpha1.PhaseSucceeded},
	"an abort in the Job":       {upgrade, func(w *world) { w.inJob("upgrade"); w.command(runstate.Abort) }, "Preparing Committed Changing Restoring", v1alpha1.PhaseAborted},
	"a Job that is refused": {
		upgrade, func(w *world) { w.once("upgrade", broken); w.command(runstate.Retry("")) }, "Preparing Committed Failed Committed Changing", v1alpha1.PhaseSucceeded,
	},
	"a Job that fails": {
		upgrade, func(w *world) { w.inJob("upgrade"); w.once("upgrade", broken); w.command(runstate.Retry("")) },
		"Preparing Committed Changing Failed Changing", v1alpha1.PhaseSucceeded,
	},
	"a node that is late, and mends itself": {
		upgrade, func(w *world) {
			w.at("verify")
			w.setReady("a", corev1.ConditionFalse)
			w.untilPhase(v1alpha1.PhaseFailed)
			w.setReady("a", corev1.ConditionTrue)
		}, "Preparing Committed Changing Failed Changing", v1alpha1.PhaseSucceeded,
	},
	"a failed node that is skipped": {upgrade, func(w *world) { w.once("upgrade", broken); w.skip("a"); w.at("release") }, "Preparing Committed Failed Restoring", v1alpha1.PhaseFailed},
	"a failure on the way back, and a retry": {
		upgrade, func(w *world) { w.at("upgrade"); w.frozen = true; w.once("verify-put-back", broken) },
		"Preparing Committed Restoring RestoreFailed Restoring", v1alpha1.PhaseWaiting,
	},
	"a failure on the way back, and an abort": {
		upgrade, func(w *world) {
			w.once("upgrade", Leave, func() { w.setReady("a", corev1.ConditionFalse) })
			w.untilPhase(v1alpha1.PhaseFailed)
			w.command(runstate.Abort)
		}, "Preparing Committed Restoring RestoreFailed Restoring", v1alpha1.PhaseAborted,
	},
	"an unverified node, refused and taken up again": {
		upgrade, func(w *world) { w.leaveUnverified("a"); w.once("gates", Leave) },
		"Preparing Committed Changing Restoring, Preparing Committed Changing Withdrawing, Preparing Committed Changing", v1alpha1.PhaseSucceeded,
	},
	"a Node deleted before any work": {upgrade, func(w *world) { w.at("gates"); delete(w.nodes, "a") }, "Preparing Withdrawing", v1alpha1.PhaseSucceeded},
	"a Node deleted in its drain":    {upgrade, func(w *world) { w.at("drain"); delete(w.nodes, "a") }, "Preparing Committed Failed", v1alpha1.PhaseFailed},
	"a lost node that registers again": {
		upgrade, func(w *world) {
			w.at("drain")
			w.add("a", oldVersion)
			w.untilPhase(v1alpha1.PhaseFailed)
			w.command(runstate.Retry(""))
		}, "Preparing Committed Failed Committed Changing", v1alpha1.PhaseSucceeded,
	},
	"a replacement that goes back for a snapshot, and is aborted": {
		replace, func(w *world) {
			w.edit("a", func(node *corev1.Node) { node.Labels["node-role.kubernetes.io/control-plane"] = "" })
			w.at("create")
			w.intercept = func(action *Action) (Report, bool) {
				out, given := map[Kind]Outcome{CreateReplacement: {Result: ResultSnapshotStale}, Snapshot: Busy("saving")}[action.Kind]
				return Report{Outcome: out}, given
			}
			w.pass()
			w.command(runstate.Abort)
		}, "Preparing Committed Withdrawing", v1alpha1.PhaseAborted,
	},
	"an autoscaler in the drain": {upgrade, func(w *world) { w.at("drain"); w.markForRemoval("a") }, "Preparing PuttingBack", v1alpha1.PhaseWaiting},
	"an autoscaler after it":     {upgrade, func(w *world) { w.at("upgrade"); w.yield() }, "Preparing Committed PuttingBack", v1alpha1.PhaseWaiting},
	"an autoscaler as the Job begins": {
		upgrade, func(w *world) { w.inJob("upgrade"); w.yield() }, "Preparing Committed Changing PuttingBack", v1alpha1.PhaseWaiting,
	},
}

func (w *world) markForRemoval(name string) {
	w.edit(name, func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule}}
	})
}

func (w *world) yield() {
	w.markForRemoval("a")
	w.once("upgrade", Outcome{Result: ResultYield})
}

func phasesOf(moves []Move) string {
	var text strings.Builder
	for i, move := range moves {
		if i == 0 || move.From != moves[i-1].To {
			text.WriteString(", " + string(move.From))
		}
		text.WriteString(" " + string(move.To))
	}
	return strings.TrimPrefix(text.String(), ", ")
}

func TestEveryTransitionOfANode(t *testing.T) {
	made := sets.New[diagram.Edge]()
	for name, c := range nodeCases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.spec, "a")
			c.play(w)
			for i := 0; i < 50 && !w.run.Status.Phase.Ended(); i++ {
				w.pass()
			}
			NewWithT(t).Expect([]any{phasesOf(w.moves), w.run.Status.Phase}).To(Equal([]any{c.phases, c.ends}), w.run.Status.Message)
			for _, move := range w.moves {
				made.Insert(diagram.Edge{From: string(move.From), To: string(move.To), Label: string(move.Event)})
			}
		})
	}
	var table []diagram.Edge
	for from, events := range transitions {
		for event, to := range events {
			table = append(table, diagram.Edge{From: string(from), To: string(to), Label: string(event)})
		}
	}
	NewWithT(t).Expect(made.UnsortedList()).To(ConsistOf(table), "each transition needs a case")
	NewWithT(t).Expect(diagram.Edges(t, "A node")).To(ConsistOf(table))
}

func TestEveryTransitionOfARun(t *testing.T) {
	const approval = "{version: v1.33.4, pools: [{name: canary, selector: {matchLabels: {name: a}}, approval: true}]}"
	pass := func(w *world) { w.pass() }
	queue := func(w *world) { w.queued = true; w.untilPhase(v1alpha1.PhasePending) }
	wait := func(w *world) { w.frozen = true; w.untilPhase(v1alpha1.PhaseWaiting) }
	pause := func(w *world) { w.command(runstate.Pause); w.untilPhase(v1alpha1.PhasePaused) }
	resume := func(w *world) { w.command(runstate.Resume); w.pass() }
	fail := func(w *world) { w.once("preflight", broken); w.pass() }
	atTheEnd := func(w *world) { w.at(stepSucceed) }
	loseControlPlane := func(w *world) { delete(w.nodes, "cp"); w.pass() }
	made := sets.New[diagram.Edge]()
	for _, c := range []struct {
		from, to v1alpha1.Phase
		spec     string
		play     []func(*world)
	}{
		{v1alpha1.PhasePending, v1alpha1.PhaseRunning, upgrade, []func(*world){pass}},
		{v1alpha1.PhasePending, v1alpha1.PhasePaused, upgrade, []func(*world){queue, pause}},
		{v1alpha1.PhasePending, v1alpha1.PhaseWaiting, upgrade, []func(*world){wait, queue, func(w *world) { w.queued = false }, pass}},
		{v1alpha1.PhasePending, v1alpha1.PhaseFailed, upgrade, []func(*world){wait, queue, func(w *world) { w.queued = false }, loseControlPlane}},
		{v1alpha1.PhaseRunning, v1alpha1.PhaseWaiting, approval, []func(*world){func(w *world) { w.untilPhase(v1alpha1.PhaseWaiting) }}},
		{v1alpha1.PhaseRunning, v1alpha1.PhasePending, upgrade, []func(*world){
			func(w *world) { w.once("preflight", Failed(v1alpha1.ReasonPreflightFailed, "blocked")) }, pass, func(w *world) { w.command(runstate.Retry("")) }, pass, pass,
		}},
		{v1alpha1.PhaseRunning, v1alpha1.PhasePaused, upgrade, []func(*world){pass, pause}},
		{v1alpha1.PhaseRunning, v1alpha1.PhaseFailed, upgrade, []func(*world){fail}},
		{v1alpha1.PhaseRunning, v1alpha1.PhaseSucceeded, upgrade, []func(*world){func(w *world) { w.untilPhase(v1alpha1.PhaseSucceeded) }}},
		{v1alpha1.PhaseRunning, v1alpha1.PhaseAborted, upgrade, []func(*world){queue, func(w *world) { w.command(runstate.Abort) }, pass}},
		{v1alpha1.PhaseWaiting, v1alpha1.PhaseRunning, upgrade, []func(*world){wait, func(w *world) { w.frozen = false }, pass}},
		{v1alpha1.PhaseWaiting, v1alpha1.PhasePending, upgrade, []func(*world){wait, queue}},
		{v1alpha1.PhaseWaiting, v1alpha1.PhasePaused, upgrade, []func(*world){wait, pause}},
		{v1alpha1.PhaseWaiting, v1alpha1.PhaseFailed, upgrade, []func(*world){wait, loseControlPlane}},
		{v1alpha1.PhasePaused, v1alpha1.PhasePending, upgrade, []func(*world){queue, pause, resume}},
		{v1alpha1.PhasePaused, v1alpha1.PhaseRunning, upgrade, []func(*world){pass, pause, resume}},
		{v1alpha1.PhasePaused, v1alpha1.PhaseWaiting, upgrade, []func(*world){wait, pause, resume}},
		{v1alpha1.PhasePaused, v1alpha1.PhaseFailed, upgrade, []func(*world){wait, pause, loseControlPlane}},
		{v1alpha1.PhasePaused, v1alpha1.PhaseSucceeded, upgrade, []func(*world){atTheEnd, pause, resume}},
		{v1alpha1.PhasePending, v1alpha1.PhaseSucceeded, "{version: " + oldVersion + "}", []func(*world){
			atTheEnd, pause, func(w *world) { w.queued = true }, resume, func(w *world) { w.queued = false }, pass,
		}},
		{v1alpha1.PhaseFailed, v1alpha1.PhaseRunning, upgrade, []func(*world){fail, func(w *world) { w.command(runstate.Retry("")) }, pass}},
		{v1alpha1.PhaseFailed, v1alpha1.PhasePending, upgrade, []func(*world){fail, func(w *world) { w.command(runstate.Retry("")) }, queue}},
		{v1alpha1.PhaseFailed, v1alpha1.PhaseAborted, upgrade, []func(*world){fail, func(w *world) { w.command(runstate.Abort) }, pass}},
	} {
		w, edge := newWorld(t, c.spec, "cp", "a", "b"), diagram.Edge{From: string(c.from), To: string(c.to)}
		for _, play := range c.play {
			play(w)
		}
		NewWithT(t).Expect(w.phases).To(HaveKey(edge))
		made = made.Union(w.phases)
	}
	NewWithT(t).Expect(diagram.Unlabelled(t, "A run")).To(ConsistOf(made.UnsortedList()))
}

func TestTheOrderOfSteps(t *testing.T) {
	var hooks []string
	for _, point := range []string{"BeforeRun", "AfterControlPlane", "BeforeDrain", "BeforeUpgrade", "BeforeReboot", "AfterNode", "AfterRun"} {
		hooks = append(hooks, "{name: h, when: "+point+", "+hook+"}")
	}
	const checks, end = "turn preflight preflight-nodes forecast plan ", "postflight untaint "
	for spec, want := range map[string]string{
		"{version: v1.33.4, planOnly: true}": checks,
		"{reboot: Always, verify: {workloads: false, smokeTest: false}}": checks + "control-plane cp:gates cp:cordon cp:drain cp:reboot cp:verify cp:uncordon cp:release " +
			"control-plane pool/other-workers postflight succeed",
		"{reboot: Always}": checks + "control-plane cp:gates cp:cordon cp:drain cp:reboot cp:verify cp:smoke-test cp:uncordon cp:workloads cp:release control-plane pool/other-workers postflight succeed",
		"{version: v1.33.4, reboot: Always, hooks: [" + strings.Join(hooks, ",") + "]}": checks + "BeforeRun/h control-plane cp:gates cp:prepare cp:snapshot cp:BeforeDrain/h cp:cordon cp:drain " +
			"cp:BeforeUpgrade/h cp:snapshot-again cp:upgrade cp:BeforeReboot/h cp:reboot cp:verify cp:AfterNode/h cp:confirm cp:smoke-test cp:uncordon cp:workloads cp:release " +
			"control-plane AfterControlPlane/h pool/other-workers " + end + "AfterRun/h succeed",
		replace: checks + "control-plane cp:gates cp:snapshot cp:create cp:join cp:cordon cp:drain cp:snapshot-again cp:remove cp:delete-node cp:confirm-replacement cp:smoke-test cp:workloads cp:release " +
			"control-plane pool/other-workers " + end + "succeed",
	} {
		w := newWorld(t, spec, "cp")
		w.untilPhase(v1alpha1.PhaseSucceeded)
		NewWithT(t).Expect(w.steps).To(Equal(strings.Fields(want)), spec)
	}
}

func TestEveryJump(t *testing.T) {
	const cleanUp = "{version: v1.33.4, hooks: [{name: h, when: BeforeRun, " + hook + "}, {name: c, when: AfterRun, " + hook + "}]}"
	for _, c := range []struct {
		spec, from string
		result     Result
		to         string
	}{
		{upgrade, "preflight", ResultPlanBlocked, "plan"},
		{upgrade, "postflight", ResultNodesWaiting, "control-plane"},
		{cleanUp, "succeed", ResultNodesWaiting, "BeforeRun/h"},
		{upgrade, "upgrade", ResultUncordoned, "cp:cordon"},
		{upgrade, "upgrade", ResultSnapshotStale, "cp:snapshot-again"},
		{replace, "create", ResultSnapshotStale, "cp:snapshot"},
		{replace, "drain", ResultReplacementUnready, "cp:join"},
	} {
		w, next := newWorld(t, c.spec, "cp"), 0
		w.once(c.from, Outcome{Result: c.result}, func() { next = len(w.steps) })
		w.pass()
		NewWithT(t).Expect(w.steps[next]).To(Equal(c.to), "%s at %s", c.result, c.from)
	}
}

func TestANodeThatJoinsMinorsBehindGoesThroughEach(t *testing.T) {
	w := newWorld(t, "{version: v1.34.3, via: [v1.33.4]}", "cp", "a")
	w.until(func() bool { return w.run.Status.Hop == 1 })
	w.add("late", oldVersion)
	w.untilPhase(v1alpha1.PhaseSucceeded)
	NewWithT(t).Expect(w.steps).To(ContainElement(stepCatchUp))
	NewWithT(t).Expect(w.nodes["late"].Status.NodeInfo.KubeletVersion).To(Equal("v1.34.3"))
}

func TestAStepThatSaysNothingIsNotDone(t *testing.T) {
	w := newWorld(t, upgrade, "a")
	w.once("verify", Outcome{})
	NewWithT(t).Expect(w.run.Status.Phase).To(Equal(v1alpha1.PhaseFailed))
}

func TestRequestsThatKeepFailingEndAStepOnlyAtItsDeadline(t *testing.T) {
	w := newWorld(t, upgrade, "a")
	w.at("drain")
	began := w.now
	w.intercept = func(action *Action) (Report, bool) { return Report{Err: errors.New("no route")}, action.Kind == Drain }
	w.untilPhase(v1alpha1.PhaseFailed)
	NewWithT(t).Expect(w.now).To(BeTemporally("~", began.Add(20*time.Minute), 5*time.Second))
	NewWithT(t).Expect(w.run.Status.Message).To(Equal("a: drain failed: gave up after 20m0s: draining; trying again after: no route"))
}

func TestARunThatFailedCleansUpOnceThoughItCannotReadTheCluster(t *testing.T) {
	w := newWorld(t, "{version: v1.33.4, hooks: [{name: c, when: AfterRun, always: true, "+hook+"}]}", "a")
	w.at(stepPostflight)
	w.intercept = func(action *Action) (Report, bool) {
		return Report{Err: errors.New("no route")}, action.Kind == ReadControlPlane
	}
	w.untilPhase(v1alpha1.PhaseFailed)
	failed := w.now
	w.until(func() bool { return w.now.Sub(failed) > time.Hour })
	NewWithT(t).Expect(strings.Count(strings.Join(w.steps, " "), "AfterRun/c")).To(Equal(1))
}

func TestNextChangesNoArgumentAndAnActionCannotChangeTheStatus(t *testing.T) {
	g, w := NewWithT(t), newWorld(t, upgrade, "a")
	w.inJob("upgrade")
	w.command(runstate.Abort)
	before, seen := w.run.DeepCopy(), Observations{Objects: w.objects()}
	decision := Next(w.run, seen, w.now)
	g.Expect(decision.Status.AbortTime).NotTo(BeNil())
	g.Expect(w.run).To(Equal(before))

	decision.Actions[0].View.Run.Status.Active[0].Name = "changed"
	g.Expect(decision.Status).To(Equal(Next(w.run, seen, w.now).Status))
}
