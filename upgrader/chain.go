package upgrader

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/preflight"
)

// Steps that others jump to, or look for in the status.
const (
	stepPlan         = "plan"
	stepControlPlane = "control-plane"
	stepPostflight   = "postflight"
	stepSucceed      = "succeed"
	stepCatchUp      = "catch-up"
	stepAwaitRepair  = "await-repair"

	stepGates              = "gates"
	stepSnapshot           = "snapshot"
	stepStillRequired      = "still-required"
	stepJoin               = "join"
	stepCordon             = "cordon"
	stepDrain              = "drain"
	stepSnapshotAgain      = "snapshot-again"
	stepUpgrade            = "upgrade"
	stepReboot             = "reboot"
	stepRemove             = "remove"
	stepVerify             = "verify"
	stepConfirm            = "confirm"
	stepConfirmReplacement = "confirm-replacement"
	stepVerifyPutBack      = "verify-put-back"
	stepRelease            = "release"
)

// step is one entry of a list. It must be safe to do again at any point.
type step struct {
	// name is stored in the status, so it never changes. doing and reason are for people.
	name   string
	doing  string
	reason v1alpha1.Reason
	do     action
	// unless leaves the step out. It keeps its place in the list, so that a run
	// whose spec changes under it still knows where it is.
	unless bool
	// deadline bounds the time that the step may be busy. Zero leaves that to the
	// step, or to its Job. Requests that keep failing end any step: see attempt.
	deadline time.Duration
	// atomic steps are not interrupted by an abort or a skip.
	atomic bool
	// lenient steps fail with a note, and the list goes on.
	lenient bool
}

// action is a method of task, as (*task).drain is.
type action func(*task, context.Context) (outcome, error)

// with makes an action of a method that is about one pool or hook.
func with[T any](subject T, method func(*task, context.Context, T) (outcome, error)) action {
	return func(t *task, ctx context.Context) (outcome, error) { return method(t, ctx, subject) }
}

// runSteps is the chain. From control-plane to next-hop it repeats for each minor.
func (t *task) runSteps() []step {
	spec, status := &t.run.Spec, &t.run.Status
	checks := []step{
		{name: "turn", doing: "looking for other runs", reason: v1alpha1.ReasonQueued, do: (*task).takeTurn},
		{name: "preflight", doing: "checking versions and the spec", reason: v1alpha1.ReasonPreflight, do: (*task).checkCluster},
		{name: "preflight-versions", doing: "finding the patch of each minor", reason: v1alpha1.ReasonPreflight, do: (*task).resolveHops, unless: len(preflight.Unresolved(status.Plan.Hops)) == 0},
		{name: "preflight-nodes", doing: "checking each node", reason: v1alpha1.ReasonPreflight, do: (*task).checkNodes},
		{name: stepPlan, doing: "finishing the plan", reason: v1alpha1.ReasonPreflight, do: (*task).finishPlan},
	}
	succeed := step{name: stepSucceed, doing: "finishing", reason: v1alpha1.ReasonPostflight, do: (*task).succeed, deadline: verifyTimeout(spec)}
	if spec.PlanOnly {
		return append(checks, succeed)
	}
	idle := isIdle(t.run)
	return slices.Concat(
		checks,
		t.hooks(v1alpha1.BeforeRun, step{unless: idle}),
		[]step{{name: stepControlPlane, doing: "looking at the control plane", reason: v1alpha1.ReasonPreparing, do: (*task).workOnControlPlane}},
		t.hooks(v1alpha1.AfterControlPlane, step{unless: idle || (status.LastPool != "" && status.LastPool != controlPlanePool)}),
		t.poolSteps(),
		[]step{
			{name: stepPostflight, doing: "checking the cluster", reason: v1alpha1.ReasonPostflight, do: (*task).postflight, deadline: verifyTimeout(spec)},
			{name: "next-hop", doing: "going on to the next minor", reason: v1alpha1.ReasonPostflight, do: (*task).nextHop, unless: onLastHop(t.run)},
			t.unparkStep(step{}),
			{name: "untaint", doing: "removing taints", reason: v1alpha1.ReasonRestoring, do: (*task).untaintAll, unless: spec.Version == ""},
		},
		t.hooks(v1alpha1.AfterRun, step{unless: idle}),
		// The run ends at succeed. Only a jump leads past it.
		[]step{succeed, {name: stepCatchUp, doing: "going back for a node that is minors behind", reason: v1alpha1.ReasonPreparing, do: (*task).catchUp}},
	)
}

// isIdle is true of a look for reboots that found none. An upgrade with no node
// left still runs its hooks: the run that did the nodes may have failed at one.
func isIdle(run *v1alpha1.ClusterUpgrade) bool {
	return run.Status.Plan.NodeCount == 0 && run.Spec.Version == ""
}

func (t *task) unparkStep(model step) step {
	model.name, model.doing, model.reason = "unpark", "scaling workloads back up", v1alpha1.ReasonRestoring
	model.do, model.unless = (*task).unpark, len(t.run.Status.Parked) == 0
	return model
}

func (t *task) stopJobsStep() step {
	return step{name: "stop-jobs", doing: "stopping Jobs", reason: v1alpha1.ReasonRestoring, do: (*task).stopJobs, deadline: verifyTimeout(&t.run.Spec), lenient: true}
}

func (t *task) poolSteps() []step {
	steps := []step{{name: "pool", unless: true}}
	for _, pool := range t.pools {
		name := "pool/" + pool.Name
		// A soak judges work that this run did. A version needs its approval even
		// if the canary got it from an earlier run, which may have been aborted for it.
		unchanged := t.run.Status.LastPool != pool.Name
		approves := pool.Approval && (!unchanged || t.run.Spec.Version != "")
		steps = append(steps,
			step{name: name, doing: "looking at pool " + pool.Name, reason: v1alpha1.ReasonPreparing, do: with(pool, (*task).workOnPool)},
			step{name: name + "/soak", doing: "soaking", reason: v1alpha1.ReasonWindowOrSoak, do: with(pool, (*task).soakPool), unless: unchanged || pool.Soak == ""},
			step{name: name + "/approval", doing: "asking for approval", reason: v1alpha1.ReasonAwaitingApproval, do: with(pool, (*task).approvePool), unless: !approves})
	}
	return steps
}

// undoSteps follow a failure or an abort, once no node is moving.
func (t *task) undoSteps() []step {
	begun := !isIdle(t.run) && t.run.Status.Plan.Complete && !t.run.Status.Plan.Blocked()
	// At the start the run sets up by itself, and at the end no work is left that needs it.
	needsSetUp := !slices.Contains([]string{string(v1alpha1.BeforeRun), string(v1alpha1.AfterRun), stepSucceed}, group(t.run.Status.Step.Name))
	return slices.Concat(
		[]step{
			t.stopJobsStep(),
			t.unparkStep(step{lenient: true}),
			{name: "untaint", doing: "removing taints", reason: v1alpha1.ReasonRestoring, do: (*task).untaintAll, unless: !begun || t.run.Spec.Version == "", lenient: true},
		},
		t.hooks(v1alpha1.AfterRun, step{unless: !begun, lenient: true}),
		[]step{{name: stepAwaitRepair, doing: "undone", reason: v1alpha1.ReasonRestoring, do: (*task).awaitRepair}},
		// What the clean-up hooks took down is set up again before the run goes on.
		t.hooks(v1alpha1.BeforeRun, step{unless: !begun || !cleansUp(&t.run.Spec) || !needsSetUp}),
	)
}

func (t *task) nodeSteps() []step {
	switch {
	case t.state.Leaving:
		return t.putBackSteps()
	case t.run.Spec.Executor.Replace != nil:
		return t.replaceSteps()
	}
	return t.inPlaceSteps()
}

func (t *task) inPlaceSteps() []step {
	spec, node, verify := &t.run.Spec, t.state, verifyTimeout(&t.run.Spec)
	asksSentinel := readsSentinel(spec) && onLastHop(t.run)
	return slices.Concat(
		t.admissionSteps(),
		[]step{{name: stepStillRequired, doing: "reading the sentinel", reason: v1alpha1.ReasonPreparing, do: (*task).confirmReboot, unless: !asksSentinel || node.Upgrade || node.Committed}},
		t.drainSteps(),
		t.hooks(v1alpha1.BeforeUpgrade, step{unless: !node.Upgrade}),
		[]step{
			t.snapshotStep(stepSnapshotAgain, t.snapshotIsStale()),
			{name: stepUpgrade, doing: "upgrading", reason: v1alpha1.ReasonUpgrading, do: (*task).upgrade, unless: !node.Upgrade, atomic: true},
			t.unparkStep(step{}),
			{name: "sentinel", doing: "reading the sentinel", reason: v1alpha1.ReasonUpgrading, do: (*task).readSentinel, unless: !asksSentinel || (!node.Upgrade && t.unverified(node.Name) == nil)},
		},
		t.hooks(v1alpha1.BeforeReboot, step{unless: !node.Reboot}),
		[]step{
			{name: stepReboot, doing: "rebooting", reason: v1alpha1.ReasonRebooting, do: (*task).reboot, unless: !node.Reboot, atomic: true, deadline: verify + rebootDelay(spec)},
			{name: stepVerify, doing: "verifying", reason: v1alpha1.ReasonVerifying, do: (*task).verify, deadline: verify},
		},
		t.hooks(v1alpha1.AfterNode, step{}),
		[]step{
			{name: stepConfirm, doing: "verifying again", reason: v1alpha1.ReasonVerifying, do: (*task).confirmAfterHooks, deadline: verify, atomic: true, unless: !hasHooks(spec, v1alpha1.AfterNode)},
			{name: "uncordon", doing: "uncordoning", reason: v1alpha1.ReasonRestoring, do: (*task).uncordon, atomic: true},
			{name: stepRelease, doing: "giving up its slot", reason: v1alpha1.ReasonRestoring, do: (*task).release, atomic: true},
		},
	)
}

func (t *task) replaceSteps() []step {
	verify := verifyTimeout(&t.run.Spec)
	return slices.Concat(
		t.admissionSteps(),
		[]step{
			{name: "create", doing: "creating its replacement", reason: v1alpha1.ReasonReplacing, do: (*task).create, atomic: true},
			{name: stepJoin, doing: "waiting for its replacement", reason: v1alpha1.ReasonReplacing, do: (*task).join, deadline: verify},
		},
		t.drainSteps(),
		t.hooks(v1alpha1.BeforeUpgrade, step{}),
		[]step{
			t.snapshotStep(stepSnapshotAgain, t.snapshotIsStale()),
			{name: stepRemove, doing: "removing the machine", reason: v1alpha1.ReasonReplacing, do: (*task).remove, atomic: true},
			{name: "delete-node", doing: "deleting the Node", reason: v1alpha1.ReasonReplacing, do: (*task).deleteNode, atomic: true, deadline: verify},
			t.unparkStep(step{}),
		},
		t.hooks(v1alpha1.AfterNode, step{}),
		[]step{
			{name: stepConfirmReplacement, doing: "verifying its replacement", reason: v1alpha1.ReasonVerifying, do: (*task).confirmReplacement, deadline: verify},
			{name: stepRelease, doing: "giving up its slot", reason: v1alpha1.ReasonRestoring, do: (*task).release, atomic: true},
		},
	)
}

// admissionSteps take the snapshot after the gates, which may be closed for
// days, so that it is minutes old when the control plane changes.
func (t *task) admissionSteps() []step {
	return []step{
		{name: stepGates, doing: "taking its slot", reason: v1alpha1.ReasonPreparing, do: (*task).admit},
		t.snapshotStep(stepSnapshot, t.state.Role == v1alpha1.RoleFirstControlPlane || t.snapshotIsStale()),
	}
}

func (t *task) snapshotStep(name string, due bool) step {
	return step{name: name, doing: "saving etcd", reason: v1alpha1.ReasonSnapshot, do: (*task).snapshot, unless: !due || !t.needsSnapshot()}
}

// drainSteps have nothing to do on a node that vanished while its replacement was on the way.
func (t *task) drainSteps() []step {
	spec := &t.run.Spec
	return slices.Concat(
		[]step{{
			name: "leave-load-balancers", doing: "leaving load balancers", reason: v1alpha1.ReasonPreparing, do: (*task).leaveLoadBalancers,
			unless: spec.Drain.LeaveLoadBalancers == "" || t.goneBeforeRemoval(), deadline: 2*spec.Drain.LeaveLoadBalancers.Or(0) + verifyTimeout(spec),
		}},
		t.hooks(v1alpha1.BeforeDrain, step{}),
		[]step{
			{name: stepCordon, doing: "cordoning", reason: v1alpha1.ReasonDraining, do: (*task).takeOutOfService, unless: t.goneBeforeRemoval(), deadline: verifyTimeout(spec)},
			{name: stepDrain, doing: "draining", reason: v1alpha1.ReasonDraining, do: (*task).drain, unless: t.goneBeforeRemoval()},
		},
	)
}

// putBackSteps return a node to service unfinished.
func (t *task) putBackSteps() []step {
	node := t.state
	// Under replace the old machine changes only when it is removed, which follows the cordon.
	changed := node.Committed && !node.Untouched && (t.run.Spec.Executor.Replace == nil || t.node.Spec.Unschedulable)
	return slices.Concat(
		[]step{
			t.stopJobsStep(),
			t.unparkStep(step{lenient: true}),
			{name: stepVerifyPutBack, doing: "verifying", reason: v1alpha1.ReasonVerifying, do: (*task).verifyPutBack, unless: !changed, deadline: verifyTimeout(&t.run.Spec)},
			{name: "undo-drain", doing: "putting it back", reason: v1alpha1.ReasonRestoring, do: (*task).undoDrain, unless: t.gone || node.Untouched, lenient: true},
			{name: "unmark-replacement", doing: "unmarking its replacement", reason: v1alpha1.ReasonRestoring, do: (*task).unmarkReplacement, unless: !t.goneBeforeRemoval(), lenient: true},
		},
		t.hooks(v1alpha1.AfterNode, step{unless: node.Untouched, lenient: true}),
		[]step{{name: stepRelease, doing: "giving up its slot", reason: v1alpha1.ReasonRestoring, do: (*task).release, lenient: true}},
	)
}

// locate finds a stored place in a list. If its hook or pool has been edited out
// of the spec, the list goes on from the start of that group, or else of the list.
func locate(steps []step, name string) int {
	index := func(name string) int {
		return slices.IndexFunc(steps, func(s step) bool { return s.name == name }) + 1
	}
	return cmp.Or(index(name), index(group(name)), 1) - 1
}

func group(step string) string {
	name, _, _ := strings.Cut(step, "/")
	return name
}

// firstDue is the first step that is not left out.
func firstDue(steps []step) (step, bool) {
	if i := slices.IndexFunc(steps, func(s step) bool { return !s.unless }); i >= 0 {
		return steps[i], true
	}
	return step{}, false
}
