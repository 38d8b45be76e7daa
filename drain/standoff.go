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
)

const catchingUp = "its status has yet to catch up"

// standoff is what is known about a pod that its budgets will not let go. Its
// methods are pure: they tell why the budget is zero, and what may be done.
type standoff struct {
	pod      *corev1.Pod
	budgets  []*policyv1.PodDisruptionBudget
	own      workload
	selected []*corev1.Pod // by any of the budgets
	sharers  []workload    // of the selected pods
	claims   []*corev1.PersistentVolumeClaim
}

func (s standoff) judge(p plan, opts Options, now time.Time) plan {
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
	chosen := s.pod.Annotations[OnBlockedAnnotation] != "" || annotation != "" && !s.own.inBulk
	overruled := chosen && actions[0] != Wait
	if guarded, is := s.guard(p); is && !overruled {
		return guarded
	}
	if isDetached(s.pod) && s.computable() {
		return s.followSurge(p, opts, now)
	}
	if !isReady(s.pod) {
		return p.is(Waiting, ReasonUnhealthy, "is not Ready, and "+s.refusal()+" while its workload is unhealthy",
			"mend the workload, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget")
	}
	if cause := s.passingCause(); cause != "" {
		return p.is(Waiting, ReasonBudgetInUse, s.refusal()+" for now: "+cause, "")
	}
	return s.climb(p, actions, failedSurge(s.pod, opts.Started))
}

// guard recognises the budgets that may be protecting more than availability,
// and those that cannot be reasoned about.
func (s standoff) guard(p plan) (plan, bool) {
	operator := s.own.operator
	for _, budget := range s.budgets {
		operator = cmp.Or(operator, operatorOf(budget))
	}
	switch {
	case operator != "":
		return p.is(Waiting, ReasonOperatorGuard, s.refusal()+", on behalf of "+operator,
			"if this lasts, see why its operator keeps the pod"), true
	case len(s.budgets) > 1:
		return p.is(Blocked, ReasonBudgetOverlap, s.refusal(), "change their selectors so that only one selects the pod"), true
	case s.syncFailure() != "":
		return p.is(Blocked, ReasonBudgetBroken, s.refusal()+", as it cannot be computed: "+s.syncFailure(),
			"give it a whole-number minAvailable, or narrow its selector"), true
	case s.own.kind == "Job":
		return p.is(Waiting, ReasonRunsToEnd, s.refusal()+" while "+s.own.String()+" runs", ""), true
	case s.own.replicas == nil:
		if cause := s.passingCause(); cause != "" {
			return p.is(Waiting, ReasonBudgetInUse, s.refusal()+" for now: "+cause, ""), true
		}
		return p.is(Blocked, ReasonBudgetTooTight, s.refusal()+", and no Deployment, StatefulSet or ReplicaSet vouches for the pod",
			"relax the budget, or annotate the pod "+OnBlockedAnnotation+"=delete"), true
	}
	return p, false
}

// passingCause says why the budget may yet allow an eviction by itself. It is
// empty only when the budget is zero by arithmetic.
func (s standoff) passingCause() string {
	for _, w := range append([]workload{s.own}, s.sharers...) {
		if shortfall := w.shortfall(); shortfall != "" {
			return shortfall
		}
	}
	if pod := firstUnready(s.selected); pod != nil {
		return "pod " + pod.Name + " is not Ready"
	}
	for _, pod := range slices.Concat(s.selected, s.own.pods) {
		if isMarked(pod) && pod.DeletionTimestamp != nil && !isFinished(pod) {
			return "pod " + pod.Name + " is being deleted"
		}
	}
	if !s.computable() {
		return ""
	}
	budget, status := s.budgets[0], s.budgets[0].Status
	for _, pod := range s.selected {
		if _, debited := status.DisruptedPods[pod.Name]; debited && isActive(pod) {
			return "an eviction of " + pod.Name + " was begun, and counts against it for up to two minutes"
		}
	}
	switch {
	case status.ObservedGeneration < budget.Generation, status.CurrentHealthy != countReady(s.selected),
		status.CurrentHealthy > status.DesiredHealthy && status.ExpectedPods > 0:
		return catchingUp
	case s.own.replicas == nil && status.CurrentHealthy < max(status.ExpectedPods, status.DesiredHealthy):
		return "some of its pods are missing"
	}
	return ""
}

// climb takes the first of the actions that can work.
func (s standoff) climb(p plan, actions []Action, failed surgeRecord) plan {
	message := s.refusal()
	if s.computable() {
		message += " although " + s.own.String() + " is fully Ready"
	}
	obstacle, useless := s.surgeObstacle(failed), failed.Failed == surgeUseless
	for _, action := range actions {
		switch {
		case action == Surge && obstacle == "":
			p.step = stepSurge
			return p.is(Surging, ReasonBudgetTooTight, message+", so a replacement starts first", "")
		case action == Surge:
			message += "; no surge, as " + obstacle
		case action == Delete && !useless:
			p.step = stepDelete
			return p.is(Deleting, ReasonBudgetTooTight, message+"; the pod is deleted in spite of it", "")
		}
	}
	const how = " with --on-blocked or the annotation " + OnBlockedAnnotation
	remedy := "relax the budget"
	if failed.Failed == surgeUnschedulable {
		remedy = "make room on another node and drain again, " + remedy
	}
	if obstacle == "" {
		remedy += ", or allow surge" + how
	} else if !useless {
		remedy += ", or allow delete" + how
	}
	return p.is(Blocked, ReasonBudgetTooTight, message, remedy)
}

func (s standoff) refusal() string {
	if len(s.budgets) == 1 {
		return "budget " + s.budgets[0].Name + " allows no eviction"
	}
	var names []string
	for _, budget := range s.budgets {
		names = append(names, budget.Name)
	}
	return "budgets " + strings.Join(names, " and ") + " overlap, which allows no eviction"
}

func (s standoff) computable() bool { return len(s.budgets) == 1 && s.syncFailure() == "" }

func (s standoff) syncFailure() string {
	c := meta.FindStatusCondition(s.budgets[0].Status.Conditions, policyv1.DisruptionAllowedCondition)
	if c == nil || c.Reason != policyv1.SyncFailedReason {
		return ""
	}
	return cmp.Or(c.Message, c.Reason)
}
