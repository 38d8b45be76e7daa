package drain

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
)

// held keeps a pod where it is for now. A verdict that already says why the pod
// cannot go is more use than the hold's.
func (p plan) held(reason Reason, message string) plan {
	p.ask, p.step = false, stepNone
	if p.State == Evicting || p.State == Surging || p.State == Deleting {
		return p.is(Waiting, reason, message, "")
	}
	return p
}

// holdForBlocked stops a drain that cannot finish from disturbing anything. Its
// surges end too, because a spare pod is room in a PDB that anyone could use.
func holdForBlocked(plans []plan) {
	if !slices.ContainsFunc(plans, func(p plan) bool { return p.State == Blocked }) {
		return
	}
	for i, p := range plans {
		switch {
		case p.step == stepUndoSurge:
		case p.State == Surging && isDetached(p.pod):
			plans[i] = undoing(p, surgeRecord{}, "another pod is blocked")
			plans[i].givenUp = true
		default:
			plans[i] = p.held(ReasonHeld, "stays while another pod is blocked")
		}
	}
}

// holdForUndecided keeps the other pods until it is known that none blocks the drain. Only the scheduler can tell
// whether a surge works, and only a PDB's current status whether one may begin.
func holdForUndecided(plans []plan) {
	i := slices.IndexFunc(plans, func(p plan) bool { return p.mayBlock || p.State == Surging && p.step == stepSurge })
	if i < 0 {
		return
	}
	message := "stays until the replacement of a surging pod has a node"
	if !plans[i].surges() {
		message = "stays until it is known whether pod " + plans[i].Name + " can go"
	}
	for i, p := range plans {
		if !p.surges() {
			plans[i] = p.held(ReasonHeld, message)
		}
	}
}

// holdTied lets the pods that can move use a PDB first. A pod that cannot
// move uses up its share until the node returns.
func holdTied(plans []plan) {
	for i, p := range plans {
		if p.goesLast {
			plans[i] = p.held(ReasonBudgetInUse, "has no other node, so it goes last under budget "+p.Budgets[0])
		}
	}
}

// holdCritical keeps system-critical pods, such as DNS and storage drivers,
// until the others have gone: those may need them to shut down. They do not wait
// for a pod that may be waiting for them, such as one that an operator guards
// because it serves their volumes. One that surges is never missed, and need not wait.
func holdCritical(plans []plan) {
	goesFirst := func(p plan) bool {
		return p.remains() && !isCritical(p.pod) && p.Reason != ReasonOperatorGuard && !p.goesLast
	}
	if !slices.ContainsFunc(plans, goesFirst) {
		return
	}
	for i, p := range plans {
		if p.ask && p.remains() && isCritical(p.pod) && !p.surges() && p.step != stepKeepServing {
			plans[i] = p.held("", "").is(Waiting, ReasonCritical, "is system-critical, so it goes last", "")
		}
	}
}

// allotDisruptions makes pods wait their turn when a PDB allows fewer than want to go.
func allotDisruptions(plans []plan) {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for i, p := range plans {
		if p.State != Evicting || len(p.pdbs) != 1 || !isReady(p.pod) {
			continue
		}
		pdb := p.pdbs[0]
		spent[pdb]++
		if spent[pdb] > pdb.Status.DisruptionsAllowed-p.missingHealthy {
			plans[i] = p.held(ReasonBudgetInUse, "waits its turn under budget "+pdb.Name)
		}
	}
}
