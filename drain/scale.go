package drain

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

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
			scale += *cmp.Or(replicas, new(int32(1)))
		}
	}
	apps, namespace := r.client.AppsV1(), pdb.Namespace
	deployments, err := list[appsv1.Deployment](ctx, r, apps.Deployments(namespace), query{resource: "deployments", namespace: namespace})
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
