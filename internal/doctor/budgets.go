package doctor

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type budget = policyv1.PodDisruptionBudget

func (g gatherer) budgets(ctx context.Context) ([]budget, error) {
	list, err := g.clientset.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// overlaps reads pods' metadata only, one namespace at a time, and only where there are two budgets.
func (g gatherer) overlaps(ctx context.Context, budgets []budget) ([]string, error) {
	byNamespace := map[string][]budget{}
	for _, b := range budgets {
		byNamespace[b.Namespace] = append(byNamespace[b.Namespace], b)
	}
	names := sets.New[string]()
	for namespace, budgets := range byNamespace {
		if len(budgets) < 2 {
			continue
		}
		pods := &metav1.PartialObjectMetadataList{}
		pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
		if err := g.client.List(ctx, pods, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		names.Insert(overlapping(budgets, pods.Items)...)
	}
	return sets.List(names), nil
}

// overlapping names each set of budgets that selects one pod.
func overlapping(budgets []budget, pods []metav1.PartialObjectMetadata) []string {
	selectors := make([]labels.Selector, len(budgets))
	for i := range budgets {
		selectors[i], _ = metav1.LabelSelectorAsSelector(budgets[i].Spec.Selector) // An invalid one selects nothing.
	}
	var groups []string
	for p := range pods {
		var names []string
		for i, selector := range selectors {
			if selector != nil && selector.Matches(labels.Set(pods[p].Labels)) {
				names = append(names, budgets[i].Name)
			}
		}
		if len(names) > 1 {
			groups = append(groups, pods[p].Namespace+"/"+strings.Join(names, "+"))
		}
	}
	return groups
}

func checkBudgets(f *Facts) []Finding {
	var tight, broken, guarded []string
	findings := cannotTell(f.budgets.err, f.overlaps.err)
	for i := range f.budgets.value {
		switch b := &f.budgets.value[i]; {
		case operatorOwns(b): // It is zero on purpose, until the operator has made way.
			if isTight(b) {
				guarded = append(guarded, nameOf(b))
			}
		case cannotBeComputed(b):
			broken = append(broken, nameOf(b))
		case isTight(b):
			tight = append(tight, nameOf(b))
		}
	}
	warn := func(names []string, fault, remedy string) {
		if len(names) > 0 {
			findings = append(findings, found(Warn, remedy, "%s: %s", fault, firstFew(names))...)
		}
	}
	warn(tight, "these allow no eviction even with every pod Ready",
		"add a replica or use maxUnavailable: 1; `nodegate drain NODE --dry-run` shows which pods it can move anyway, and the remedy for the rest")
	warn(f.overlaps.value, "these select the same pod, which can then never be evicted", "change their selectors so that only one does")
	warn(broken, "these cannot be computed", "give each a whole-number minAvailable, or narrow its selector")
	if len(guarded) > 0 {
		return orFine(findings, "only operators' budgets allow no eviction (%d checked); `nodegate drain NODE --dry-run` shows whether these block a drain: %s",
			len(f.budgets.value), firstFew(guarded))
	}
	return orFine(findings, "no PodDisruptionBudget blocks a drain for ever (%d checked)", len(f.budgets.value))
}

func isTight(b *budget) bool {
	return b.Status.ExpectedPods > 0 && b.Status.DesiredHealthy >= b.Status.ExpectedPods && b.Status.DisruptionsAllowed == 0
}

func cannotBeComputed(b *budget) bool {
	condition := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	return condition != nil && condition.Reason == policyv1.SyncFailedReason
}

// operatorOwns looks for a custom resource among the owners: only their groups have dots.
func operatorOwns(b *budget) bool {
	return slices.ContainsFunc(b.OwnerReferences, func(owner metav1.OwnerReference) bool { return strings.Contains(owner.APIVersion, ".") })
}
