package machine

import (
	"slices"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/preflight"
)

// The steps that are named elsewhere in this package.
const (
	stepPlan          = "plan"
	stepControlPlane  = "control-plane"
	stepPools         = "pool"
	stepPostflight    = "postflight"
	stepSucceed       = "succeed"
	stepCatchUp       = "catch-up"
	stepJoin          = "join"
	stepCordon        = "cordon"
	stepSnapshotAgain = "snapshot-again"
	stepUpgrade       = "upgrade"
	stepSmokeTest     = "smoke-test"
	stepRelease       = "release"
)

// runSteps is the run's own list. From control-plane to next-hop it repeats for each minor.
func (m *machine) runSteps() []step {
	spec, status, verify := &m.run.Spec, m.status, runstate.VerifyTimeout(&m.run.Spec)
	checks := []step{
		{name: "turn", doing: "looking for other runs", reason: v1alpha1.ReasonQueued, does: TakePlaceInQueue, then: m.start},
		{name: "preflight", doing: "checking versions and the spec", reason: v1alpha1.ReasonPreflight, first: m.clearPlan, does: CheckCluster, then: m.beginPlan},
		{name: "preflight-versions", doing: "finding the patch of each minor", reason: v1alpha1.ReasonPreflight, does: ResolveHops, then: m.settleHops, skip: len(preflight.Unresolved(status.Plan.Hops)) == 0},
		{name: "preflight-nodes", doing: "checking each node", reason: v1alpha1.ReasonPreflight, first: m.stopAtEnoughBlockers, does: CheckNodes},
		{name: "forecast", doing: "forecasting the drains", reason: v1alpha1.ReasonPreflight, first: m.stopAtEnoughBlockers, does: Forecast, then: m.recordForecast},
		{name: stepPlan, doing: "finishing the plan", reason: v1alpha1.ReasonPreflight, does: ReadControlPlane, then: m.finishPlan},
	}
	succeed := step{name: stepSucceed, doing: "finishing", reason: v1alpha1.ReasonPostflight, first: m.lookBeforeSuccess, does: ReadEverything, then: m.succeed, deadline: verify}
	if spec.PlanOnly {
		return append(checks, succeed)
	}
	idle := m.isIdle()
	return slices.Concat(
		checks,
		m.hooks(v1alpha1.BeforeRun, step{skip: idle}),
		[]step{{name: stepControlPlane, doing: "looking at the control plane", reason: v1alpha1.ReasonPreparing, first: m.awaitControlPlaneNode, does: ReadAPIServer, then: m.workOnControlPlane}},
		m.hooks(v1alpha1.AfterControlPlane, step{skip: idle || (status.LastPool != "" && status.LastPool != cluster.ControlPlanePool)}),
		m.poolSteps(),
		[]step{
			{name: "undrained", doing: "going back for what was left", reason: v1alpha1.ReasonPreparing, first: m.returnToUndrained, skip: status.Undrained == "" && status.Backoff == nil},
			{name: stepPostflight, doing: "checking the cluster", reason: v1alpha1.ReasonPostflight, does: ReadControlPlane, then: m.postflight, deadline: verify},
			{name: "next-hop", doing: "going on to the next minor", reason: v1alpha1.ReasonPostflight, first: m.nextHop, skip: runstate.OnLastHop(m.run)},
			m.scaleUpStep(step{}),
			{name: "untaint", doing: "removing taints", reason: v1alpha1.ReasonRestoring, does: UntaintAll, skip: spec.Version == ""},
		},
		m.hooks(v1alpha1.AfterRun, step{skip: idle}),
		// The run ends at succeed. Only a jump leads past it.
		[]step{succeed, {name: stepCatchUp, doing: "going back for a node that is minors behind", reason: v1alpha1.ReasonPreparing, first: m.checkStillLate, does: ResolveCatchUp, then: m.catchUp}},
	)
}

// isIdle is true of a look for reboots that found none. An upgrade with no node
// left still runs its hooks: the run that did the nodes may have failed at one.
func (m *machine) isIdle() bool { return m.status.Plan.NodeCount == 0 && m.run.Spec.Version == "" }

func (m *machine) poolSteps() []step {
	steps := []step{{name: stepPools, skip: true}}
	for _, pool := range m.view.Pools {
		name := "pool/" + pool.Name
		// A soak judges work that this run did. A version needs its approval even
		// if the canary got it from an earlier run, which may have been aborted for it.
		unchanged := m.status.LastPool != pool.Name
		approves := pool.Approval && (!unchanged || m.run.Spec.Version != "")
		steps = append(steps,
			step{
				name: name, doing: "looking at pool " + pool.Name, reason: v1alpha1.ReasonPreparing,
				first: func() Outcome { return m.awaitRoom(pool) }, does: TaintOutdated, then: func(*Report) Outcome { return m.workOnPool(pool) },
			},
			step{name: name + "/soak", doing: "soaking", reason: v1alpha1.ReasonWindowOrSoak, first: func() Outcome { return m.soakPool(pool) }, skip: unchanged || pool.Soak == ""},
			step{name: name + "/approval", doing: "asking for approval", reason: v1alpha1.ReasonAwaitingApproval, first: func() Outcome { return m.approvePool(pool) }, skip: !approves})
	}
	return steps
}

// undoSteps follow a failure or an abort, once no node is moving.
func (m *machine) undoSteps() []step {
	begun := !m.isIdle() && m.status.Plan.Complete && !m.status.Plan.Blocked()
	// At the start the run sets up by itself, and at the end no work is left that needs it.
	needsSetUp := !slices.Contains([]string{string(v1alpha1.BeforeRun), string(v1alpha1.AfterRun), stepSucceed}, group(m.status.Step.Name))
	return slices.Concat(
		[]step{
			m.stopJobsStep(),
			m.scaleUpStep(step{lenient: true}),
			{name: "untaint", doing: "removing taints", reason: v1alpha1.ReasonRestoring, does: UntaintAll, skip: !begun || m.run.Spec.Version == "", lenient: true},
		},
		m.hooks(v1alpha1.AfterRun, step{skip: !begun, lenient: true}),
		[]step{{name: runstate.StepAwaitRepair, doing: "undone", reason: v1alpha1.ReasonRestoring, first: m.awaitRepair, does: ReadControlPlane, then: m.noticeClusterRecovery, onError: m.stayFailed}},
		// What the clean-up hooks took down is set up again before the run goes on.
		m.hooks(v1alpha1.BeforeRun, step{skip: !begun || !m.cleansUp() || !needsSetUp}),
	)
}

func (m *machine) nodeSteps() []step {
	switch {
	case m.phase().Leaving():
		return m.putBackSteps()
	case m.run.Spec.Executor.Replace != nil:
		return m.replaceSteps()
	}
	return m.inPlaceSteps(m.node())
}

func (m *machine) inPlaceSteps(node *v1alpha1.ActiveNode) []step {
	spec, verify := &m.run.Spec, runstate.VerifyTimeout(&m.run.Spec)
	asksSentinel := runstate.ReadsSentinel(spec) && runstate.OnLastHop(m.run)
	reboot := step{name: "reboot", doing: "rebooting", reason: v1alpha1.ReasonRebooting, does: Reboot, onJob: Touch, skip: !node.Reboot, atomic: true, deadline: verify + runstate.RebootDelay(spec)}
	if node.Upgrade {
		// Whoever did it, the upgrade has changed the host.
		reboot.onStart = Touch
	}
	return slices.Concat(
		m.admissionSteps(node),
		[]step{{
			name: runstate.StepStillRequired, doing: "reading the sentinel", reason: v1alpha1.ReasonPreparing, does: ReadSentinel, then: m.leaveUnlessRebootNeeded,
			skip: !asksSentinel || node.Upgrade || runstate.PhaseOf(node).Committed(),
		}},
		m.drainSteps(node),
		m.hooks(v1alpha1.BeforeUpgrade, step{onJob: Touch, skip: !node.Upgrade}),
		[]step{
			m.snapshotStep(node, stepSnapshotAgain, false),
			{name: stepUpgrade, doing: "upgrading", reason: v1alpha1.ReasonUpgrading, does: Upgrade, onJob: Touch, skip: !node.Upgrade, atomic: true},
			m.scaleUpStep(step{}),
			{name: "sentinel", doing: "reading the sentinel", reason: v1alpha1.ReasonUpgrading, does: ReadSentinel, skip: !asksSentinel || (!node.Upgrade && m.view.Unverified(node.Name) == nil)},
		},
		m.hooks(v1alpha1.BeforeReboot, step{onJob: Touch, skip: !node.Reboot}),
		[]step{reboot, {name: "verify", doing: "verifying", reason: v1alpha1.ReasonVerifying, does: Verify, deadline: verify, onlyLooks: true}},
		m.hooks(v1alpha1.AfterNode, step{}),
		[]step{
			{name: "confirm", doing: "verifying again", reason: v1alpha1.ReasonVerifying, does: VerifyAfterHooks, deadline: verify, atomic: true, skip: !runstate.HasHooks(spec, v1alpha1.AfterNode)},
			m.smokeTestStep(),
			{name: "uncordon", doing: "uncordoning", reason: v1alpha1.ReasonRestoring, does: Uncordon, atomic: true},
			m.workloadsStep(),
			{name: stepRelease, doing: "giving up its slot", reason: v1alpha1.ReasonRestoring, does: Release, atomic: true},
		},
	)
}

func (m *machine) replaceSteps() []step {
	node, verify := m.node(), runstate.VerifyTimeout(&m.run.Spec)
	return slices.Concat(
		m.admissionSteps(node),
		[]step{
			{name: "create", doing: "creating its replacement", reason: v1alpha1.ReasonReplacing, does: CreateReplacement, onStart: Commit, atomic: true},
			{name: stepJoin, doing: "waiting for its replacement", reason: v1alpha1.ReasonReplacing, does: JoinReplacement, deadline: verify},
		},
		m.drainSteps(node),
		m.hooks(v1alpha1.BeforeUpgrade, step{onJob: Touch}),
		[]step{
			m.snapshotStep(node, stepSnapshotAgain, false),
			{name: "remove", doing: "removing the machine", reason: v1alpha1.ReasonReplacing, does: RemoveMachine, onJob: Touch, atomic: true},
			{name: "delete-node", doing: "deleting the Node", reason: v1alpha1.ReasonReplacing, does: DeleteNode, atomic: true, deadline: verify},
			m.scaleUpStep(step{}),
		},
		m.hooks(v1alpha1.AfterNode, step{}),
		[]step{
			{name: "confirm-replacement", doing: "verifying its replacement", reason: v1alpha1.ReasonVerifying, does: VerifyReplacement, deadline: verify},
			m.smokeTestStep(),
			m.workloadsStep(),
			{name: stepRelease, doing: "giving up its slot", reason: v1alpha1.ReasonRestoring, does: Release, atomic: true},
		},
	)
}

func (m *machine) smokeTestStep() step {
	return step{
		name: stepSmokeTest, doing: "running its smoke test", reason: v1alpha1.ReasonVerifying, does: SmokeTest, atomic: true, onlyLooks: true,
		skip: !runstate.RunsSmokeTest(&m.run.Spec), deadline: runstate.VerifyTimeout(&m.run.Spec),
	}
}

// workloadsStep follows the uncordon, since a pod that is tied to the node cannot come back sooner.
func (m *machine) workloadsStep() step {
	return step{
		name: runstate.StepWorkloads, doing: "waiting for its workloads", reason: v1alpha1.ReasonVerifying, does: AwaitWorkloads, atomic: true, onlyLooks: true,
		skip: !runstate.AwaitsWorkloads(&m.run.Spec), deadline: runstate.VerifyTimeout(&m.run.Spec),
	}
}

// putBackSteps return a node to service unfinished.
func (m *machine) putBackSteps() []step {
	live, untouched := m.seen.live, m.phase() == runstate.Withdrawing
	// Under replace the old machine changes only when it is removed, which follows the cordon.
	changed := m.phase().Committed() && (m.run.Spec.Executor.Replace == nil || live != nil && live.Spec.Unschedulable)
	return slices.Concat(
		[]step{
			m.stopJobsStep(),
			m.scaleUpStep(step{lenient: true}),
			{name: "verify-put-back", doing: "verifying", reason: v1alpha1.ReasonVerifying, does: VerifyPutBack, then: m.recordVerification, skip: !changed, deadline: runstate.VerifyTimeout(&m.run.Spec)},
			{name: "undo-drain", doing: "putting it back", reason: v1alpha1.ReasonRestoring, does: UndoDrain, skip: live == nil || untouched, lenient: true},
			{name: "unmark-replacement", doing: "unmarking its replacement", reason: v1alpha1.ReasonRestoring, does: UnmarkReplacement, skip: !m.goneBeforeRemoval(m.node()), lenient: true},
		},
		m.hooks(v1alpha1.AfterNode, step{skip: untouched, lenient: true}),
		[]step{{name: stepRelease, doing: "giving up its slot", reason: v1alpha1.ReasonRestoring, does: Release, lenient: true}},
	)
}

const takingSlot = "taking its slot"

// admissionSteps take the snapshot after the gates, which may be closed for
// days, so that it is minutes old when the control plane changes.
func (m *machine) admissionSteps(node *v1alpha1.ActiveNode) []step {
	return []step{
		{name: runstate.StepGates, doing: takingSlot, reason: v1alpha1.ReasonPreparing, does: Admit},
		{
			name: runstate.StepPrepare, doing: "fetching packages and images", reason: v1alpha1.ReasonPreparing, does: Prepare,
			skip: !node.Upgrade || !m.run.Spec.Executor.BuiltIn(),
		},
		m.snapshotStep(node, runstate.StepSnapshot, node.Role == v1alpha1.RoleFirstControlPlane),
	}
}

func (m *machine) snapshotStep(node *v1alpha1.ActiveNode, name string, evenIfFresh bool) step {
	due := m.view.NeedsSnapshot(node) && (evenIfFresh || m.view.SnapshotIsStale(m.now))
	return step{name: name, doing: "saving etcd", reason: v1alpha1.ReasonSnapshot, does: Snapshot, skip: !due}
}

// drainSteps have nothing to do on a node that vanished while its replacement was on the way.
func (m *machine) drainSteps(node *v1alpha1.ActiveNode) []step {
	spec, verify, gone := &m.run.Spec, runstate.VerifyTimeout(&m.run.Spec), m.goneBeforeRemoval(node)
	return slices.Concat(
		[]step{{
			name: "leave-load-balancers", doing: "leaving load balancers", reason: v1alpha1.ReasonPreparing, does: LeaveLoadBalancers,
			skip: spec.Drain.LeaveLoadBalancers == "" || gone, deadline: 2*spec.Drain.LeaveLoadBalancers.Or(0) + verify,
		}},
		m.hooks(v1alpha1.BeforeDrain, step{}),
		[]step{
			{name: stepCordon, doing: "cordoning", reason: v1alpha1.ReasonDraining, does: Cordon, skip: gone, deadline: verify},
			{name: runstate.StepDrain, doing: "draining", reason: v1alpha1.ReasonDraining, does: Drain, onDone: Commit, skip: gone},
		},
	)
}

func (m *machine) goneBeforeRemoval(node *v1alpha1.ActiveNode) bool {
	return m.seen.live == nil && node.Replacement != ""
}

func (m *machine) scaleUpStep(model step) step {
	model.name, model.doing, model.reason = "unpark", "scaling workloads back up", v1alpha1.ReasonRestoring
	model.does, model.skip = ScaleUp, len(m.status.Parked) == 0
	return model
}

func (m *machine) stopJobsStep() step {
	return step{name: "stop-jobs", doing: "stopping Jobs", reason: v1alpha1.ReasonRestoring, does: StopJobs, deadline: runstate.VerifyTimeout(&m.run.Spec), lenient: true}
}

// hooks makes a step like model for each hook at a point. A lenient model is
// for an undo list, which runs the clean-up hooks alone.
func (m *machine) hooks(point v1alpha1.HookPoint, model step) []step {
	steps := []step{{name: string(point), skip: true}}
	for _, hook := range m.run.Spec.Hooks {
		if hook.When != point {
			continue
		}
		s := model
		s.name, s.doing, s.reason, s.does, s.hook = string(point)+"/"+hook.Name, "running hook "+hook.Name, v1alpha1.ReasonHook, RunHook, &hook
		s.skip = model.skip || (model.lenient && !hook.Always)
		s.atomic, s.lenient = hook.Always, model.lenient || (hook.Always && runstate.Aborting(m.run))
		steps = append(steps, s)
	}
	return steps
}

func (m *machine) cleansUp() bool {
	return slices.ContainsFunc(m.run.Spec.Hooks, func(h v1alpha1.Hook) bool { return h.Always && h.When == v1alpha1.AfterRun })
}

// NeedsSlot is true from the step after the gates to the one before the release.
func NeedsSlot(node *v1alpha1.ActiveNode) bool {
	phase := runstate.PhaseOf(node)
	return node.Step.Name != runstate.StepGates && node.Step.Name != stepRelease && (phase.Committed() || !phase.Leaving())
}
