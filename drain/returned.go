package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// comesBackRemedy is for a pod whose replacement ignores the cordon.
const comesBackRemedy = "keep its workload from tolerating the cordon or naming the node, or annotate its pods " +
	RuleAnnotation + "=skip to let them go down with the node"

// weighReturned judges the replicas that have come back to the node. Left there, they go down with it.
func weighReturned(ctx context.Context, r *reader, plans []plan, budgets []*policyv1.PodDisruptionBudget) error {
	var returned []*corev1.Pod
	for _, p := range plans {
		if p.State == Skipped && p.Reason == ReasonComesBack && isReplica(p.pod) {
			returned = append(returned, p.pod)
		}
	}
	for i, p := range plans {
		if !slices.Contains(returned, p.pod) {
			continue
		}
		if p = p.under(budgets); len(p.budgets) == 0 {
			continue
		}
		s, err := r.standoff(ctx, p)
		if err != nil {
			return err
		}
		desired, err := r.desiredUnder(ctx, p.budgets[0])
		if err != nil {
			return err
		}
		p.returned = true
		plans[i] = s.judgeReturned(p, returned, desired)
	}
	return nil
}

// judgeReturned lets a pod stay only while its budget is met by pods on other nodes.
func (s standoff) judgeReturned(p plan, returned []*corev1.Pod, desired int32) plan {
	budget := s.budgets[0]
	staying := countFunc(returned, func(pod *corev1.Pod) bool {
		return pod.Namespace == budget.Namespace && matches(budget.Spec.Selector, pod)
	})
	elsewhere := countFunc(s.selected, func(pod *corev1.Pod) bool { return isReady(pod) && pod.Spec.NodeName != s.pod.Spec.NodeName })
	switch {
	case !s.computable() || staying > s.spare():
		return p.is(Blocked, ReasonComesBack, p.Message, comesBackRemedy)
	case elsewhere < desired:
		return p.is(Waiting, ReasonBudgetInUse, "has come back in spite of the cordon, and budget "+budget.Name+" cannot spare it yet", "")
	}
	return p
}
