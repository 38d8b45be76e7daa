package observer

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// checkSurge judges the removal of a Ready pod. A drain reports a surge by a label on the pod, until it gives the surge up.
func (w *world) checkSurge(pod *corev1.Pod) {
	if pod.Labels[ourDomain+"surging"] == "" {
		return
	}
	for _, deployment := range all[*appsv1.Deployment](w) {
		belongs := func(other *corev1.Pod) bool {
			return other.Namespace == deployment.Namespace && labels.SelectorFromSet(deployment.Spec.Selector.MatchLabels).Matches(labels.Set(other.Labels))
		}
		relieves := func(other *corev1.Pod) bool { return belongs(other) && other.Spec.NodeName != pod.Spec.NodeName }
		if belongs(pod) && !slices.ContainsFunc(w.servingAsFarAsKnown(), relieves) {
			w.violate(Surge, "%s was removed in a surge, and %s has no Ready pod on another node", pod.Name, deployment.Name)
		}
	}
}

// servingAsFarAsKnown lists the Ready pods, and those that an unseen fault has just taken.
func (w *world) servingAsFarAsKnown() []*corev1.Pod {
	pods := slices.DeleteFunc(all[*corev1.Pod](w), func(pod *corev1.Pod) bool { return !serves(pod) })
	for _, taken := range w.servedBefore {
		pods = append(pods, taken...)
	}
	return pods
}
