package steps

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// machineDomains hold keys that describe one machine or its state: Kubernetes'
// own, ours, and those of network plugins and hardware discovery. A copy of a
// node's address or pod subnet would break the network.
var machineDomains = []string{
	"kubernetes.io", "k8s.io", "x-k8s.io", "nodegate.dev",
	"projectcalico.org", "cilium.io", "coreos.com", "ovn.org", "kube-router.io", "antrea.io", "weave.works",
	"k3s.io", "rke2.io", "talos.dev", "cattle.io", "nvidia.com",
}

// peopleDomains are the parts of those that administrators set.
var peopleDomains = []string{"node-role.kubernetes.io", "node-restriction.kubernetes.io"}

// carryOver gives fresh the old node's own labels, annotations and taints. What fresh has already stays.
func carryOver(old, fresh *corev1.Node) {
	for key, value := range old.Labels {
		if isOwn(key) && !metav1.HasLabel(fresh.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&fresh.ObjectMeta, key, value)
		}
	}
	for key, value := range old.Annotations {
		if isOwn(key) && !metav1.HasAnnotation(fresh.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&fresh.ObjectMeta, key, value)
		}
	}
	for _, taint := range old.Spec.Taints {
		has := slices.ContainsFunc(fresh.Spec.Taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
		// People reserve GPU nodes with a taint in the vendor's domain.
		if !has && (isOwn(taint.Key) || taint.Key == "nvidia.com/gpu") {
			fresh.Spec.Taints = append(fresh.Spec.Taints, taint)
		}
	}
}

func isOwn(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	under := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	return !qualified || slices.ContainsFunc(peopleDomains, under) || !slices.ContainsFunc(machineDomains, under)
}
