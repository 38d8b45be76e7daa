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
func (c pdbConflict) guard(p plan) (plan, bool) {
	switch {
	case c.selectsRole():
		return p.is(Waiting, ReasonOperatorGuard, c.refusal()+" while the pod has its role, such as primary, in "+c.own.String(),
			"if this lasts, move that role to another pod"), true
	case c.operator() != "":
		return c.operatorGuard(p), true
	case len(c.pdbs) > 1:
		return p.is(Blocked, ReasonBudgetOverlap, c.refusal(), "change their selectors so that only one selects the pod"), true
	case c.syncFailure() != "":
		return p.is(Blocked, ReasonBudgetBroken, c.refusal()+", as it cannot be computed: "+c.syncFailure(),
			"give it a whole-number minAvailable, or narrow its selector"), true
	case c.own.kind == "Job":
		return p.is(Waiting, ReasonRunsToEnd, c.refusal()+" while "+c.own.String()+" runs", ""), true
	case c.own.replicas == nil:
		if cause := c.reasonToWait(); cause != "" {
			return c.waiting(p, cause), true
		}
		return p.is(Blocked, ReasonBudgetTooTight, c.refusal()+", and no Deployment, StatefulSet or ReplicaSet vouches for the pod",
			"relax the budget, or annotate the pod "+OnBlockedAnnotation+"=delete"), true
	}
	return p, false
}

// operatorGuard waits for an operator that has data to move. One that runs a
// stateless Deployment has nothing to prepare, and never lifts its PDB.
func (c pdbConflict) operatorGuard(p plan) plan {
	message := c.refusal() + ", on behalf of " + c.operator()
	stateless := (c.own.kind == "Deployment" || c.own.kind == "ReplicaSet") && !keepsState(c.pod, c.claims)
	hasNothingToPrepare := stateless && !c.isLonghorns() && c.computable() && isReady(c.pod)
	if cause := c.reasonToWait(); !hasNothingToPrepare || cause != "" {
		p.mayBlock = hasNothingToPrepare && c.mayStayAtZero(cause)
		return p.is(Waiting, ReasonOperatorGuard, message, "if this lasts, see why its operator keeps the pod")
	}
	action := Surge
	if c.surgeObstacle(surgeRecord{}) != "" {
		action = Delete
	}
	return p.is(Blocked, ReasonOperatorGuard, message+", although "+c.own.String()+" is fully Ready and keeps no data",
		"add a replica through "+c.operator()+", or annotate "+c.own.String()+" with "+OnBlockedAnnotation+"="+string(action))
}

func (c pdbConflict) operator() string {
	if c.isLonghorns() {
		return "Longhorn"
	}
	operator := c.own.operator
	for _, pdb := range c.pdbs {
		operator = cmp.Or(operator, kube.OperatorOf(pdb))
	}
	return operator
}

// isLonghorns recognises two PDBs that have no owner, and that Longhorn deletes once every volume has detached.
func (c pdbConflict) isLonghorns() bool {
	return c.pod.Spec.ServiceAccountName == "longhorn-service-account" && slices.Contains([]string{"csi-attacher", "csi-provisioner"}, c.pdbs[0].Name)
}

// isPrimary recognises a primary with a workload of its own, as Bitnami's charts deploy one.
func (c pdbConflict) isPrimary() bool {
	return keepsState(c.pod, c.claims) && slices.ContainsFunc(slices.Collect(maps.Values(c.pod.Labels)), func(value string) bool {
		return value == "primary" || value == "master" || value == "leader"
	})
}

// selectsRole reports whether a PDB picks the pod by a label that it was given
// while it ran, as Patroni labels a primary. Whoever gave it can move it.
func (c pdbConflict) selectsRole() bool {
	if len(c.own.labels) == 0 {
		return false
	}
	created := maps.Clone(c.own.labels)
	for _, key := range controllerLabels {
		if value, has := c.pod.Labels[key]; has {
			created[key] = value
		}
	}
	return slices.ContainsFunc(c.pdbs, func(pdb *policyv1.PodDisruptionBudget) bool { return !matches(pdb.Spec.Selector, created) })
}

// mayBeQuorum reports whether the pod keeps state and has peers that do.
// Nothing in the API tells a quorum from replicas that are independent.
func (c pdbConflict) mayBeQuorum() bool {
	statefulPeer := func(pod *corev1.Pod) bool { return pod.UID != c.pod.UID && isActive(pod) && keepsState(pod, nil) }
	return keepsState(c.pod, c.claims) && (c.own.replicas != nil && *c.own.replicas > 1 || slices.ContainsFunc(c.selected, statefulPeer))
}

func keepsState(pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) bool {
	owner := ownerOf(pod)
	return owner != nil && owner.Kind == "StatefulSet" || tyingVolume(pod, claims) != ""
}
