package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// evaluatePod refines the plan of a pod that has to go. It reads the pod's
// workload only if its PDBs' status does not settle the matter.
func evaluatePod(ctx context.Context, r *reader, p plan, all []*policyv1.PodDisruptionBudget, opts Options, now time.Time) (plan, error) {
	p = p.under(all)
	allowed := evictable(p.pod, p.pdbs)
	if allowed && (!isDetached(p.pod) || isKeptServing(p.pod)) {
		if len(p.pdbs) == 0 || !isReady(p.pod) {
			return p.evicting(), nil
		}
		desired, err := r.desiredUnder(ctx, p.pdbs[0])
		status := p.pdbs[0].Status
		p.missingHealthy = desired - status.DesiredHealthy
		if p.missingHealthy >= status.DisruptionsAllowed || err != nil {
			return p.held(ReasonBudgetInUse, "waits for a workload under budget "+p.Budgets[0]+" that has no pod"), err
		}
		if goesByScale(p.pdbs[0]) && status.ExpectedPods > status.DesiredHealthy {
			return p.evicting(), nil // No pod under such a PDB needs a surge.
		}
	}
	c, err := r.pdbConflict(ctx, p)
	if err != nil {
		return p, err
	}
	p.pod, p.peers = c.pod, slices.Concat(c.selected, c.own.pods)
	switch {
	case allowed && isKeptServing(p.pod):
		return p.evicting(), nil
	case isDetached(p.pod):
		return surgingPod{c}.followSurge(p, opts, now), nil
	case allowed && c.hasOwnRoom():
		return p.evicting(), nil
	}
	p = c.evaluate(p, opts, now)
	// Asking could succeed by chance, on room that a surge or a missing pod has just made.
	if p.State == Waiting && (allowed || p.Reason == ReasonBudgetInUse || slices.ContainsFunc(c.selected, isSurging)) {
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

func (r *reader) pdbConflict(ctx context.Context, p plan) (pdbConflict, error) {
	c := pdbConflict{pod: p.pod, pdbs: p.pdbs}
	var err error
	if c.own, err = r.workloadOf(ctx, p.pod); err != nil {
		return c, err
	}
	for _, pdb := range p.pdbs {
		pods, err := r.podsSelected(ctx, pdb.Namespace, pdb.Spec.Selector)
		if err != nil {
			return c, err
		}
		c.selected = append(c.selected, pods...)
	}
	for _, pod := range slices.Concat(c.selected, c.own.detached) {
		if pod.UID == p.UID && isFurtherInSurge(pod, c.pod) { // The watch of the node's pods lags.
			c.pod = pod
		}
	}
	if c.workloads, err = r.workloadsOf(ctx, c.selected); err != nil {
		return c, err
	}
	if c.own.kind == "Deployment" {
		c.claims, err = r.claimsOf(ctx, p.pod)
	}
	return c, err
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

// goesByScale is false for a whole-number minAvailable, which expects whatever pods exist.
func goesByScale(pdb *policyv1.PodDisruptionBudget) bool {
	return pdb.Spec.MaxUnavailable != nil || pdb.Spec.MinAvailable != nil && pdb.Spec.MinAvailable.Type == intstr.String
}

// desiredUnder is the healthy pods that a PDB should ask for. Its status may ask
// for fewer: the disruption controller finds workloads through their pods, so it
// forgets one whose only pod has gone until the next is created.
func (r *reader) desiredUnder(ctx context.Context, pdb *policyv1.PodDisruptionBudget) (int32, error) {
	status := pdb.Status
	if !goesByScale(pdb) {
		return status.DesiredHealthy, nil
	}
	scale, err := r.scaleUnder(ctx, pdb)
	if scale <= status.ExpectedPods {
		return status.DesiredHealthy, err
	}
	// The API server has validated the amounts.
	amount, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(pdb.Spec.MaxUnavailable, pdb.Spec.MinAvailable), int(scale), true)
	if pdb.Spec.MaxUnavailable != nil {
		return scale - int32(amount), err
	}
	return int32(amount), err
}

// scaleUnder adds up the replicas of the workloads whose pods the PDB would select.
func (r *reader) scaleUnder(ctx context.Context, pdb *policyv1.PodDisruptionBudget) (scale int32, err error) {
	add := func(template corev1.PodTemplateSpec, replicas *int32) {
		if matches(pdb.Spec.Selector, template.Labels) {
			scale += ptr.Deref(replicas, 1)
		}
	}
	apps, namespace := r.client.AppsV1(), pdb.Namespace
	deployments, err := r.deployments(ctx, namespace)
	if err != nil {
		return 0, err
	}
	for _, deployment := range deployments {
		add(deployment.Spec.Template, deployment.Spec.Replicas)
	}
	sets, err := list[appsv1.StatefulSet](ctx, r, apps.StatefulSets(namespace), query{resource: "statefulsets", namespace: namespace})
	for _, set := range sets {
		add(set.Spec.Template, set.Spec.Replicas)
	}
	return scale, err
}
