package drain

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodegate/nodegate/internal/kube"
)

// controllerLabels are those that Kubernetes adds to a template's.
var controllerLabels = []string{hashLabel, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel}

// guard recognises the PDBs that may be protecting more than availability,
// and those that cannot be reasoned about.
func (s pdbConflict) guard(p plan) (plan, bool) {
	switch {
	case s.selectsRole():
		return p.is(Waiting, ReasonOperatorGuard, s.refusal()+" while the pod has its role, such as primary, in "+s.own.String(),
			"if this lasts, move that role to another pod"), true
	case s.operator() != "":
		return s.operatorGuard(p), true
	case len(s.pdbs) > 1:
		return p.is(Blocked, ReasonBudgetOverlap, s.refusal(), "change their selectors so that only one selects the pod"), true
	case s.syncFailure() != "":
		return p.is(Blocked, ReasonBudgetBroken, s.refusal()+", as it cannot be computed: "+s.syncFailure(),
			"give it a whole-number minAvailable, or narrow its selector"), true
	case s.own.kind == "Job":
		return p.is(Waiting, ReasonRunsToEnd, s.refusal()+" while "+s.own.String()+" runs", ""), true
	case s.own.replicas == nil:
		if cause := s.reasonToWait(); cause != "" {
			return p.is(Waiting, ReasonBudgetInUse, s.refusal()+" for now: "+cause, ""), true
		}
		return p.is(Blocked, ReasonBudgetTooTight, s.refusal()+", and no Deployment, StatefulSet or ReplicaSet vouches for the pod",
			"relax the budget, or annotate the pod "+OnBlockedAnnotation+"=delete"), true
	}
	return p, false
}

// operatorGuard waits for an operator that has data to move. One that runs a
// stateless Deployment has nothing to prepare, and never lifts its PDB.
func (s pdbConflict) operatorGuard(p plan) plan {
	message := s.refusal() + ", on behalf of " + s.operator()
	stateless := (s.own.kind == "Deployment" || s.own.kind == "ReplicaSet") && !keepsState(s.pod, s.claims)
	if !stateless || s.isLonghorns() || !s.computable() || !isReady(s.pod) || s.reasonToWait() != "" {
		return p.is(Waiting, ReasonOperatorGuard, message, "if this lasts, see why its operator keeps the pod")
	}
	action := Surge
	if s.surgeObstacle(surgeRecord{}) != "" {
		action = Delete
	}
	return p.is(Blocked, ReasonOperatorGuard, message+", although "+s.own.String()+" is fully Ready and keeps no data",
		"add a replica through "+s.operator()+", or annotate "+s.own.String()+" with "+OnBlockedAnnotation+"="+string(action))
}

func (s pdbConflict) operator() string {
	if s.isLonghorns() {
		return "Longhorn"
	}
	operator := s.own.operator
	for _, pdb := range s.pdbs {
		operator = cmp.Or(operator, kube.OperatorOf(pdb))
	}
	return operator
}

// isLonghorns recognises two PDBs that have no owner, and that Longhorn deletes once every volume has detached.
func (s pdbConflict) isLonghorns() bool {
	return s.pod.Spec.ServiceAccountName == "longhorn-service-account" && slices.Contains([]string{"csi-attacher", "csi-provisioner"}, s.pdbs[0].Name)
}

// isPrimary recognises a primary with a workload of its own, as Bitnami's charts deploy one.
func (s pdbConflict) isPrimary() bool {
	return keepsState(s.pod, s.claims) && slices.ContainsFunc(slices.Collect(maps.Values(s.pod.Labels)), func(value string) bool {
		return value == "primary" || value == "master" || value == "leader"
	})
}

// selectsRole reports whether a PDB picks the pod by a label that it was given
// while it ran, as Patroni labels a primary. Whoever gave it can move it.
func (s pdbConflict) selectsRole() bool {
	if len(s.own.labels) == 0 {
		return false
	}
	created := maps.Clone(s.own.labels)
	for _, key := range controllerLabels {
		if value, has := s.pod.Labels[key]; has {
			created[key] = value
		}
	}
	return slices.ContainsFunc(s.pdbs, func(pdb *policyv1.PodDisruptionBudget) bool { return !matches(pdb.Spec.Selector, created) })
}

// mayBeQuorum reports whether the pod keeps state and has peers that do.
// Nothing in the API tells a quorum from replicas that are independent.
func (s pdbConflict) mayBeQuorum() bool {
	statefulPeer := func(pod *corev1.Pod) bool { return pod.UID != s.pod.UID && isActive(pod) && keepsState(pod, nil) }
	return keepsState(s.pod, s.claims) && (s.own.replicas != nil && *s.own.replicas > 1 || slices.ContainsFunc(s.selected, statefulPeer))
}

func keepsState(pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) bool {
	owner := ownerOf(pod)
	return owner != nil && owner.Kind == "StatefulSet" || tyingVolume(pod, claims) != ""
}
