package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodegate/nodegate/internal/kube"
)

// pdbConflict is what is known about a pod that its PDBs will not let go. Its
// methods are pure: they tell why the PDB is zero, and what may be done.
type pdbConflict struct {
	pod      *corev1.Pod
	pdbs     []*policyv1.PodDisruptionBudget
	own      workload
	selected []*corev1.Pod // by any of the PDBs
	sharers  []workload    // of the selected pods
	claims   []*corev1.PersistentVolumeClaim
}

func (s pdbConflict) evaluate(p plan, opts Options, now time.Time) plan {
	actions := opts.OnBlocked
	annotation := cmp.Or(s.pod.Annotations[OnBlockedAnnotation], s.own.onBlocked)
	if annotation != "" {
		var err error
		if actions, err = ParseActions(annotation); err != nil {
			return p.is(Blocked, ReasonBadAnnotation, fmt.Sprintf("%s, and %s is wrong: %v", s.refusal(), OnBlockedAnnotation, err),
				"correct it on the pod or on "+s.own.String())
		}
	}
	// Nothing but the workload's own annotation overrules a guard.
	chosen := s.choice() != ""
	if guarded, is := s.guard(p); is && (!chosen || actions[0] == Wait) {
		return guarded
	}
	if !isReady(s.pod) {
		return p.is(Waiting, ReasonUnhealthy, "is not Ready, and "+s.refusal()+" while its workload is unhealthy",
			"mend the workload, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget")
	}
	failed := failedSurge(s.pod, opts.Started)
	next := s.firstWorkingAction(p, actions, chosen, failed, now)
	// The spare pod of a failed surge takes a moment to go, and its going changes nothing.
	if cause := s.reasonToWait(); cause != "" && (failed.Failed == "" || next.State != Blocked) {
		return p.is(Waiting, ReasonBudgetInUse, s.refusal()+" for now: "+cause, "")
	}
	return next
}

// choice is the annotation of the pod or its workload, unless that is only a default.
func (s pdbConflict) choice() string {
	if s.own.inBulk {
		return s.pod.Annotations[OnBlockedAnnotation]
	}
	return cmp.Or(s.pod.Annotations[OnBlockedAnnotation], s.own.onBlocked)
}

func (s pdbConflict) asksToWait() bool {
	actions, err := ParseActions(s.choice())
	return err == nil && slices.Equal(actions, []Action{Wait})
}

// reasonToWait is passingCause for a pod that is not surging itself.
func (s pdbConflict) reasonToWait() string {
	if i := slices.IndexFunc(s.selected, isSurging); i >= 0 {
		return "pod " + s.selected[i].Name + " is being replaced"
	}
	return s.passingCause()
}

// hasOwnRoom reports whether the PDB could spare a pod without those that are
// about to go anyway: the ones that surge, and the surplus after a surge is undone.
func (s pdbConflict) hasOwnRoom() bool {
	lasting := countFunc(s.selected, func(pod *corev1.Pod) bool { return isReady(pod) && !isDetached(pod) })
	for _, w := range s.sharers {
		if w.replicas != nil {
			ready := countFunc(s.selected, func(pod *corev1.Pod) bool { return isReady(pod) && !isDetached(pod) && ownedBy(pod, w.controller) })
			lasting -= max(0, ready-*w.replicas)
		}
	}
	return lasting > s.pdbs[0].Status.DesiredHealthy
}

// spare is how many pods the PDB lets go when every workload under it is whole.
func (s pdbConflict) spare() int32 {
	pdb := s.pdbs[0]
	if goesByScale(pdb) {
		return pdb.Status.ExpectedPods - pdb.Status.DesiredHealthy
	}
	whole, counted := countFunc(s.selected, isActive), map[string]bool{}
	for _, w := range s.sharers {
		if w.replicas == nil {
			continue
		}
		whole -= countFunc(s.selected, func(pod *corev1.Pod) bool { return isActive(pod) && ownedBy(pod, w.controller) })
		if !counted[w.String()] { // A rollout has several ReplicaSets.
			whole, counted[w.String()] = whole+*w.replicas, true
		}
	}
	return whole - pdb.Status.DesiredHealthy
}

// passingCause says why the PDB may yet allow an eviction by itself. It is
// empty only when the PDB is zero by arithmetic.
func (s pdbConflict) passingCause() string {
	for _, w := range append([]workload{s.own}, s.sharers...) {
		if shortfall := w.shortfall(); shortfall != "" {
			return shortfall
		}
	}
	if pod := firstUnready(s.selected); pod != nil {
		return "pod " + pod.Name + " is not Ready"
	}
	for _, pod := range slices.Concat(s.selected, s.own.pods) {
		if isMarked(pod) && pod.DeletionTimestamp != nil && !kube.PodFinished(pod) {
			return "pod " + pod.Name + " is being deleted"
		}
	}
	if !s.computable() {
		return ""
	}
	pdb, status := s.pdbs[0], s.pdbs[0].Status
	for _, pod := range s.selected {
		if _, debited := status.DisruptedPods[pod.Name]; debited && isActive(pod) {
			return "an eviction of " + pod.Name + " was begun, and counts against it for up to two minutes"
		}
	}
	switch {
	case status.ObservedGeneration < pdb.Generation, status.CurrentHealthy != countReady(s.selected),
		status.CurrentHealthy > status.DesiredHealthy && status.ExpectedPods > 0:
		return "its status has yet to catch up"
	case s.own.replicas == nil && status.CurrentHealthy < max(status.ExpectedPods, status.DesiredHealthy):
		return "some of its pods are missing"
	}
	return ""
}

// firstWorkingAction takes the first of the actions that can work. They were chosen for this
// workload, or else are a general option.
func (s pdbConflict) firstWorkingAction(p plan, actions []Action, chosen bool, failed surgeRecord, now time.Time) plan {
	message := s.refusal()
	if s.computable() {
		message += " although " + s.own.String() + " is fully Ready"
	}
	obstacle := s.surgeObstacle(failed)
	deleteHelps := failed.Failed != surgeUseless && failed.Failed != surgeCameBack
	for _, action := range actions {
		switch {
		case action == Surge && obstacle == "":
			p.step, p.deployment = stepSurge, s.own.asController()
			p.record = surgeRecord{Since: now.UTC(), Siblings: s.own.podsOn(s.pod.Spec.NodeName)}
			return p.is(Surging, ReasonBudgetTooTight, message+", so a replacement starts first", "")
		case action == Surge:
			message += "; no surge, as " + obstacle
		case action == Delete && deleteHelps && (chosen || !s.mayBeQuorum() && !s.isPrimary()):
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
	case s.mayBeQuorum():
		return p.is(Blocked, ReasonQuorum, message+"; it keeps state and has peers, so it may be part of a quorum",
			"if the others can do without it, relax the budget")
	case s.isPrimary():
		return p.is(Blocked, ReasonQuorum, message+"; it keeps state and is labelled as a primary", "if it may be down for a while, relax the budget")
	case deleteHelps:
		remedy += ", or allow delete" + how
	}
	if failed.Failed == surgeUnschedulable {
		remedy = "make room on another node and drain again, " + remedy
	}
	return p.is(Blocked, ReasonBudgetTooTight, message, remedy)
}

func (s pdbConflict) refusal() string {
	if len(s.pdbs) == 1 {
		return "budget " + s.pdbs[0].Name + " allows no eviction"
	}
	var names []string
	for _, pdb := range s.pdbs {
		names = append(names, pdb.Name)
	}
	return "budgets " + strings.Join(names, " and ") + " overlap, which allows no eviction"
}

func (s pdbConflict) computable() bool { return len(s.pdbs) == 1 && s.syncFailure() == "" }

func (s pdbConflict) syncFailure() string {
	c := meta.FindStatusCondition(s.pdbs[0].Status.Conditions, policyv1.DisruptionAllowedCondition)
	if c == nil || c.Reason != policyv1.SyncFailedReason {
		return ""
	}
	return cmp.Or(c.Message, c.Reason)
}
