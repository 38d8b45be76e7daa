package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodegate/nodegate/internal/kube"
)

// staleStatus is the one cause of a wait that no eviction can end, so other pods may safely wait with it.
const staleStatus = "its status has yet to catch up"

// pdbConflict is what is known about a pod that its PDBs will not let go. Its
// methods are pure: they tell why the PDB is zero, and what may be done.
type pdbConflict struct {
	pod       *corev1.Pod
	pdbs      []*policyv1.PodDisruptionBudget
	own       workload
	selected  []*corev1.Pod // by any of the PDBs
	workloads []workload    // of the selected pods
	claims    []*corev1.PersistentVolumeClaim
}

func (c pdbConflict) evaluate(p plan, opts Options, now time.Time) plan {
	actions := opts.OnBlocked
	annotation := cmp.Or(c.pod.Annotations[OnBlockedAnnotation], c.own.onBlocked)
	if annotation != "" {
		var err error
		if actions, err = ParseActions(annotation); err != nil {
			return p.is(Blocked, ReasonBadAnnotation, fmt.Sprintf("%s, and %s is wrong: %v", c.refusal(), OnBlockedAnnotation, err),
				"correct it on the pod or on "+c.own.String())
		}
	}
	// Nothing but the workload's own annotation overrules a guard.
	chosen := c.choice() != ""
	if guarded, is := c.guard(p); is && (!chosen || actions[0] == Wait) {
		return guarded
	}
	if !isReady(c.pod) {
		return p.is(Waiting, ReasonUnhealthy, "is not Ready, and "+c.refusal()+" while its workload is unhealthy",
			"mend the workload, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget")
	}
	failed := failedSurge(c.pod, opts.Started)
	next := c.firstWorkingAction(p, actions, chosen, failed, now)
	// The spare pod of a failed surge takes a moment to go, and its going changes nothing.
	if cause := c.reasonToWait(); cause != "" && (failed.Failed == "" || next.State != Blocked) {
		return c.waiting(p, cause)
	}
	return next
}

// choice is the annotation of the pod or its workload, unless that is only a default.
func (c pdbConflict) choice() string {
	if c.own.inBulk {
		return c.pod.Annotations[OnBlockedAnnotation]
	}
	return cmp.Or(c.pod.Annotations[OnBlockedAnnotation], c.own.onBlocked)
}

func (c pdbConflict) asksToWait() bool {
	actions, err := ParseActions(c.choice())
	return err == nil && slices.Equal(actions, []Action{Wait})
}

// reasonToWait is temporaryCause for a pod that is not surging itself.
func (c pdbConflict) reasonToWait() string {
	if i := slices.IndexFunc(c.selected, isSurging); i >= 0 {
		return "pod " + c.selected[i].Name + " is being replaced"
	}
	return c.temporaryCause()
}

// waiting is the plan of a pod that has a reasonToWait.
func (c pdbConflict) waiting(p plan, cause string) plan {
	p.mayBlock = c.mayStayAtZero(cause)
	return p.is(Waiting, ReasonBudgetInUse, c.refusal()+" for now: "+cause, "")
}

// mayStayAtZero is true if the PDB waits only for its status, and is not known to have room after that.
func (c pdbConflict) mayStayAtZero(cause string) bool {
	pdb := c.pdbs[0]
	return cause == staleStatus && (pdb.Status.ObservedGeneration < pdb.Generation || c.spare() <= 0)
}

// hasOwnRoom reports whether the PDB could spare a pod without those that are
// about to go anyway: the ones that surge, and the surplus after a surge is undone.
func (c pdbConflict) hasOwnRoom() bool {
	lasting := countFunc(c.selected, func(pod *corev1.Pod) bool { return isReady(pod) && !isDetached(pod) })
	for _, w := range c.workloads {
		if w.replicas != nil {
			ready := countFunc(c.selected, func(pod *corev1.Pod) bool { return isReady(pod) && !isDetached(pod) && ownedBy(pod, w.controller) })
			lasting -= max(0, ready-*w.replicas)
		}
	}
	return lasting > c.pdbs[0].Status.DesiredHealthy
}

// spare is how many pods the PDB lets go when every workload under it is whole.
func (c pdbConflict) spare() int32 {
	pdb := c.pdbs[0]
	if goesByScale(pdb) {
		return pdb.Status.ExpectedPods - pdb.Status.DesiredHealthy
	}
	whole, counted := countFunc(c.selected, isActive), map[string]bool{}
	for _, w := range c.workloads {
		if w.replicas == nil {
			continue
		}
		whole -= countFunc(c.selected, func(pod *corev1.Pod) bool { return isActive(pod) && ownedBy(pod, w.controller) })
		if !counted[w.String()] { // A rollout has several ReplicaSets.
			whole, counted[w.String()] = whole+*w.replicas, true
		}
	}
	return whole - pdb.Status.DesiredHealthy
}

// temporaryCause says why the PDB may yet allow an eviction by itself. It is
// empty only when the PDB is zero by arithmetic.
func (c pdbConflict) temporaryCause() string {
	for _, w := range append([]workload{c.own}, c.workloads...) {
		if shortfall := w.shortfall(); shortfall != "" {
			return shortfall
		}
	}
	if pod := firstUnready(c.selected); pod != nil {
		return "pod " + pod.Name + " is not Ready"
	}
	for _, pod := range slices.Concat(c.selected, c.own.pods) {
		if isMarked(pod) && pod.DeletionTimestamp != nil && !kube.PodFinished(pod) {
			return "pod " + pod.Name + " is being deleted"
		}
	}
	if !c.computable() {
		return ""
	}
	pdb, status := c.pdbs[0], c.pdbs[0].Status
	for _, pod := range c.selected {
		if _, debited := status.DisruptedPods[pod.Name]; debited && isActive(pod) {
			return "an eviction of " + pod.Name + " was begun, and counts against it for up to two minutes"
		}
	}
	switch {
	case status.ObservedGeneration < pdb.Generation, status.CurrentHealthy != countReady(c.selected),
		status.CurrentHealthy > status.DesiredHealthy && status.ExpectedPods > 0:
		return staleStatus
	case c.own.replicas == nil && status.CurrentHealthy < max(status.ExpectedPods, status.DesiredHealthy):
		return "some of its pods are missing"
	}
	return ""
}

// firstWorkingAction takes the first of the actions that can work. They were chosen for this
// workload, or else are a general option.
func (c pdbConflict) firstWorkingAction(p plan, actions []Action, chosen bool, failed surgeRecord, now time.Time) plan {
	message := c.refusal()
	if c.computable() {
		message += " although " + c.own.String() + " is fully Ready"
	}
	obstacle := c.surgeObstacle(failed)
	deleteHelps := failed.Failed != surgeUseless && failed.Failed != surgeCameBack
	for _, action := range actions {
		switch {
		case action == Surge && obstacle == "":
			p.step, p.deployment = stepSurge, c.own.asController()
			p.record = surgeRecord{Since: now.UTC(), Siblings: c.own.podsOn(c.pod.Spec.NodeName)}
			return p.is(Surging, ReasonBudgetTooTight, message+", so a replacement starts first", "")
		case action == Surge:
			message += "; no surge, as " + obstacle
		case action == Delete && deleteHelps && (chosen || !c.mayBeQuorum() && !c.isPrimary()):
			p.step = stepDelete
			return p.is(Deleting, ReasonBudgetTooTight, message+"; the pod is deleted in spite of it", "")
		}
	}
	const how = " with --on-blocked or the annotation " + OnBlockedAnnotation
	remedy := "relax the budget"
	switch {
	case failed.Failed == surgeCameBack:
		return p.is(Blocked, ReasonComesBack, message, comesBackRemedy)
	case obstacle == "":
		remedy += ", or allow surge" + how
	case c.mayBeQuorum():
		return p.is(Blocked, ReasonQuorum, message+"; it keeps state and has peers, so it may be part of a quorum",
			"if the others can do without it, relax the budget")
	case c.isPrimary():
		return p.is(Blocked, ReasonQuorum, message+"; it keeps state and is labelled as a primary", "if it may be down for a while, relax the budget")
	case deleteHelps:
		remedy += ", or allow delete" + how
	}
	if failed.Failed == surgeUnschedulable {
		remedy = "make room on another node and drain again, " + remedy
	}
	return p.is(Blocked, ReasonBudgetTooTight, message, remedy)
}

func (c pdbConflict) refusal() string {
	if len(c.pdbs) == 1 {
		return "budget " + c.pdbs[0].Name + " allows no eviction"
	}
	var names []string
	for _, pdb := range c.pdbs {
		names = append(names, pdb.Name)
	}
	return "budgets " + strings.Join(names, " and ") + " overlap, which allows no eviction"
}

func (c pdbConflict) computable() bool { return len(c.pdbs) == 1 && c.syncFailure() == "" }

func (c pdbConflict) syncFailure() string {
	condition := meta.FindStatusCondition(c.pdbs[0].Status.Conditions, policyv1.DisruptionAllowedCondition)
	if condition == nil || condition.Reason != policyv1.SyncFailedReason {
		return ""
	}
	return cmp.Or(condition.Message, condition.Reason)
}

// surgeObstacle says why a surge cannot work, if that is known.
func (c pdbConflict) surgeObstacle(failed surgeRecord) string {
	pdb := c.pdbs[0]
	switch {
	case failed.Failed != "":
		return failed.Detail
	case c.own.kind != "Deployment":
		return "only a Deployment's pods can surge"
	case strategyObstacle(c.own.strategy) != "":
		return strategyObstacle(c.own.strategy)
	case !c.computable():
		return "one more pod would not help"
	case pdb.Status.DesiredHealthy > pdb.Status.CurrentHealthy:
		return fmt.Sprintf("the budget wants %d pods and there are %d", pdb.Status.DesiredHealthy, pdb.Status.CurrentHealthy)
	}
	if volume := tyingVolume(c.pod, c.claims); volume != "" {
		return "volume " + volume + " cannot be shared with a pod on another node"
	}
	if rule := pinningRule(c.pod); rule != "" {
		return rule
	}
	return ""
}

// strategyObstacle says why a Deployment may not run one more pod, or is empty.
func strategyObstacle(strategy appsv1.DeploymentStrategy) string {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its strategy is Recreate"
	}
	if update := strategy.RollingUpdate; update != nil && update.MaxSurge != nil {
		if extra, err := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, 1, true); err != nil || extra == 0 {
			return "its maxSurge is 0"
		}
	}
	return ""
}
