package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
)

// judgeBudgets refines the plan of a pod that has to go. It reads the pod's
// workload only if its budgets' status does not settle the matter.
func judgeBudgets(ctx context.Context, r *reader, p plan, all []*policyv1.PodDisruptionBudget, opts Options, now time.Time) (plan, error) {
	p = p.under(all)
	allowed := evictable(p.pod, p.budgets)
	if allowed && !isDetached(p.pod) {
		if len(p.budgets) == 0 || !isReady(p.pod) {
			return p.evicting(), nil
		}
		desired, err := r.desiredUnder(ctx, p.budgets[0])
		status := p.budgets[0].Status
		if p.falseRoom = desired - status.DesiredHealthy; p.falseRoom >= status.DisruptionsAllowed || err != nil {
			return p.held(ReasonBudgetInUse, "waits for a workload under budget "+p.Budgets[0]+" that has no pod"), err
		}
		if sparesByScale(p.budgets[0]) {
			return p.evicting(), nil
		}
	}
	s, err := r.standoff(ctx, p)
	if err != nil {
		return p, err
	}
	p.pod, p.peers = s.pod, slices.Concat(s.selected, s.own.pods)
	switch {
	case isDetached(p.pod):
		return s.followSurge(p, opts, now), nil
	case allowed && s.hasOwnRoom():
		return p.evicting(), nil
	}
	p = s.judge(p, opts, now)
	// Asking could succeed by chance, on room that a surge or a missing pod has just made.
	if p.State == Waiting && (allowed || p.Reason == ReasonBudgetInUse || slices.ContainsFunc(s.selected, isSurging)) {
		p.ask = false
	}
	return p, nil
}

func (p plan) under(all []*policyv1.PodDisruptionBudget) plan {
	p.budgets, p.Budgets = nil, nil
	for _, budget := range all {
		if budget.Namespace == p.pod.Namespace && matches(budget.Spec.Selector, p.pod) {
			p.budgets, p.Budgets = append(p.budgets, budget), append(p.Budgets, budget.Name)
		}
	}
	return p
}

func (p plan) evicting() plan {
	if len(p.budgets) == 1 && isReady(p.pod) {
		return p.is(Evicting, "", "goes as fast as budget "+p.Budgets[0]+" allows", "")
	}
	return p.is(Evicting, "", "", "")
}

// evictable foretells the eviction API's answer.
func evictable(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) bool {
	if len(budgets) == 0 || pod.Status.Phase == corev1.PodPending {
		return true
	}
	if len(budgets) > 1 {
		return false
	}
	budget, status := budgets[0], budgets[0].Status
	if !isReady(pod) {
		policy := budget.Spec.UnhealthyPodEvictionPolicy
		if policy != nil && *policy == policyv1.AlwaysAllow || status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy {
			return true
		}
	}
	return status.ObservedGeneration >= budget.Generation && status.DisruptionsAllowed > 0
}

// ration makes pods wait their turn when a budget allows fewer than want to go.
func ration(plans []plan) {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for i, p := range plans {
		if p.State != Evicting || len(p.budgets) != 1 || !isReady(p.pod) {
			continue
		}
		budget := p.budgets[0]
		if spent[budget]++; spent[budget] > budget.Status.DisruptionsAllowed-p.falseRoom {
			plans[i] = p.held(ReasonBudgetInUse, "waits its turn under budget "+budget.Name)
		}
	}
}

func (r *reader) standoff(ctx context.Context, p plan) (standoff, error) {
	s := standoff{pod: p.pod, budgets: p.budgets}
	var err error
	if s.own, err = r.workloadOf(ctx, p.pod); err != nil {
		return s, err
	}
	for _, budget := range p.budgets {
		pods, err := r.podsSelected(ctx, budget.Namespace, budget.Spec.Selector)
		if err != nil {
			return s, err
		}
		s.selected = append(s.selected, pods...)
	}
	for _, pod := range slices.Concat(s.selected, s.own.detached) {
		if pod.UID == p.UID && isDetached(pod) && !isDetached(s.pod) { // The watch of the node's pods lags.
			s.pod = pod
		}
	}
	if s.sharers, err = r.workloadsOf(ctx, s.selected); err != nil {
		return s, err
	}
	if s.own.kind == "Deployment" {
		s.claims, err = r.claimsOf(ctx, p.pod)
	}
	return s, err
}

func (r *reader) workloadsOf(ctx context.Context, pods []*corev1.Pod) ([]workload, error) {
	var workloads []workload
	seen := map[types.UID]bool{}
	for _, pod := range pods {
		owner := ownerOf(pod)
		if owner == nil || seen[owner.UID] {
			continue
		}
		seen[owner.UID] = true
		w, err := r.workloadOf(ctx, pod)
		if err != nil {
			return nil, err
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}
