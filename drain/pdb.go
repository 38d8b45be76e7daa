package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
)

// verdictsOfPDBs refines the plan of a pod that has to go. It reads the pod's
// workload only if its PDBs' status does not settle the matter.
func verdictsOfPDBs(ctx context.Context, r *reader, p plan, all []*policyv1.PodDisruptionBudget, opts Options, now time.Time) (plan, error) {
	p = p.under(all)
	allowed := evictable(p.pod, p.pdbs)
	if allowed && !isDetached(p.pod) {
		if len(p.pdbs) == 0 || !isReady(p.pod) {
			return p.evicting(), nil
		}
		desired, err := r.desiredUnder(ctx, p.pdbs[0])
		status := p.pdbs[0].Status
		if p.falseRoom = desired - status.DesiredHealthy; p.falseRoom >= status.DisruptionsAllowed || err != nil {
			return p.held(ReasonBudgetInUse, "waits for a workload under budget "+p.Budgets[0]+" that has no pod"), err
		}
		if goesByScale(p.pdbs[0]) && status.ExpectedPods > status.DesiredHealthy {
			return p.evicting(), nil // No pod under such a PDB needs a surge.
		}
	}
	s, err := r.pdbConflict(ctx, p)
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
	p = s.evaluate(p, opts, now)
	// Asking could succeed by chance, on room that a surge or a missing pod has just made.
	if p.State == Waiting && (allowed || p.Reason == ReasonBudgetInUse || slices.ContainsFunc(s.selected, isSurging)) {
		p.ask = false
	}
	return p, nil
}

func (p plan) under(all []*policyv1.PodDisruptionBudget) plan {
	p.pdbs, p.Budgets = nil, nil
	for _, pdb := range all {
		if pdb.Namespace == p.pod.Namespace && matches(pdb.Spec.Selector, p.pod.Labels) {
			p.pdbs, p.Budgets = append(p.pdbs, pdb), append(p.Budgets, pdb.Name)
		}
	}
	return p
}

func (p plan) evicting() plan {
	if len(p.pdbs) == 1 && isReady(p.pod) {
		return p.is(Evicting, "", "goes as fast as budget "+p.Budgets[0]+" allows", "")
	}
	return p.is(Evicting, "", "", "")
}

// evictable foretells the eviction API's answer.
func evictable(pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget) bool {
	if len(pdbs) == 0 || pod.Status.Phase == corev1.PodPending {
		return true
	}
	if len(pdbs) > 1 {
		return false
	}
	pdb, status := pdbs[0], pdbs[0].Status
	if !isReady(pod) {
		policy := pdb.Spec.UnhealthyPodEvictionPolicy
		if policy != nil && *policy == policyv1.AlwaysAllow || status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy {
			return true
		}
	}
	return status.ObservedGeneration >= pdb.Generation && status.DisruptionsAllowed > 0
}

// allotDisruptions makes pods wait their turn when a PDB allows fewer than want to go.
func ration(plans []plan) {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for i, p := range plans {
		if p.State != Evicting || len(p.pdbs) != 1 || !isReady(p.pod) {
			continue
		}
		pdb := p.pdbs[0]
		if spent[pdb]++; spent[pdb] > pdb.Status.DisruptionsAllowed-p.falseRoom {
			plans[i] = p.held(ReasonBudgetInUse, "waits its turn under budget "+pdb.Name)
		}
	}
}

func (r *reader) pdbConflict(ctx context.Context, p plan) (pdbConflict, error) {
	s := pdbConflict{pod: p.pod, pdbs: p.pdbs}
	var err error
	if s.own, err = r.workloadOf(ctx, p.pod); err != nil {
		return s, err
	}
	for _, pdb := range p.pdbs {
		pods, err := r.podsSelected(ctx, pdb.Namespace, pdb.Spec.Selector)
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
