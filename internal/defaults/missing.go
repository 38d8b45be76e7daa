package defaults

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// workload is the part of a Deployment, StatefulSet or DaemonSet that defaults read.
type workload struct {
	metav1.PartialObjectMetadata
	podLabels map[string]string
}

// missing returns the annotations that the entries would add. The first entry to name a key wins.
func missing(entries []gates.Defaults, w *workload, namespaceLabels map[string]string) map[string]string {
	add := map[string]string{}
	for _, entry := range slices.Backward(entries) {
		if !covers(&entry, w, namespaceLabels) {
			continue
		}
		for key, value := range entry.Annotations {
			if _, has := w.Annotations[key]; !has {
				add[key] = value
			}
		}
	}
	return add
}

func covers(entry *gates.Defaults, w *workload, namespaceLabels map[string]string) bool {
	return w.DeletionTimestamp == nil &&
		(len(entry.Kinds) == 0 || slices.Contains(entry.Kinds, gates.WorkloadKind(w.Kind))) &&
		entry.NamespaceSelector.Matches(namespaceLabels) &&
		!slices.Contains(entry.ExcludeNamespaces, w.Namespace) &&
		w.Labels[entry.OptOutLabel] != "true"
}

// guarded tells whether an operator owns the workload, or a budget over its pods.
func guarded(w *workload, pdbs []policyv1.PodDisruptionBudget) bool {
	return kube.OperatorOf(w) != "" || slices.ContainsFunc(pdbs, func(pdb policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		return kube.OperatorOf(&pdb) != "" && (err != nil || selector.Matches(labels.Set(w.podLabels)))
	})
}
