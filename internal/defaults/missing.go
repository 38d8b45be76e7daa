package defaults

import (
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/gates"
)

// Workload is the part of a Deployment, StatefulSet or DaemonSet that defaults read.
type Workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Template metav1.PartialObjectMetadata `json:"template"`
	} `json:"spec"`
}

// missing returns the annotations that the entries would add. The first entry to name a key wins.
func missing(entries []gates.Defaults, w *Workload, namespaceLabels map[string]string) map[string]string {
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

func covers(entry *gates.Defaults, w *Workload, namespaceLabels map[string]string) bool {
	return w.DeletionTimestamp == nil &&
		(len(entry.Kinds) == 0 || slices.Contains(entry.Kinds, gates.WorkloadKind(w.Kind))) &&
		entry.NamespaceSelector.Matches(namespaceLabels) &&
		!slices.Contains(entry.ExcludeNamespaces, w.Namespace) &&
		w.Labels[entry.OptOutLabel] != "true"
}

// guarded tells whether an operator owns the workload, or a budget over its pods.
func guarded(w *Workload, budgets []policyv1.PodDisruptionBudget) bool {
	return hasOperator(w) || slices.ContainsFunc(budgets, func(budget policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return hasOperator(&budget) && (err != nil || selector.Matches(labels.Set(w.Spec.Template.Labels)))
	})
}

// hasOperator looks for a custom resource among the owners: only their groups have dots.
func hasOperator(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return strings.Contains(owner.APIVersion, ".")
	})
}
