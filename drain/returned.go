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

// evaluateReturned judges the replicas that have come back to the node. Left there, they go down with it.
func evaluateReturned(ctx context.Context, r *reader, plans []plan, pdbs []*policyv1.PodDisruptionBudget) error {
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
		if p = p.under(pdbs); len(p.pdbs) == 0 {
			continue
		}
		s, err := r.pdbConflict(ctx, p)
		if err != nil {
			return err
		}
		desired, err := r.desiredUnder(ctx, p.pdbs[0])
		if err != nil {
			return err
		}
		p.returned = true
		plans[i] = s.verdictOfReturned(p, returned, desired)
	}
	return nil
}

// verdictOfReturned lets a pod stay only while its PDB is met by pods on other nodes.
func (s pdbConflict) verdictOfReturned(p plan, returned []*corev1.Pod, desired int32) plan {
	pdb := s.pdbs[0]
	staying := countFunc(returned, func(pod *corev1.Pod) bool {
		return pod.Namespace == pdb.Namespace && matches(pdb.Spec.Selector, pod.Labels)
	})
	elsewhere := countFunc(s.selected, func(pod *corev1.Pod) bool { return isReady(pod) && pod.Spec.NodeName != s.pod.Spec.NodeName })
	switch {
	case !s.computable() || staying > s.spare():
		return p.is(Blocked, ReasonComesBack, p.Message, comesBackRemedy)
	case elsewhere < desired:
		return p.is(Waiting, ReasonBudgetInUse, "has come back in spite of the cordon, and budget "+pdb.Name+" cannot spare it yet", "")
	}
	return p
}
