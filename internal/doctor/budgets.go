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

	"github.com/nodegate/nodegate/internal/kube"
)

func (g gatherer) pdbs(ctx context.Context) ([]policyv1.PodDisruptionBudget, error) {
	list, err := g.clientset.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// overlaps reads pods' metadata only, one namespace at a time, and only where there are two PDBs.
func (g gatherer) overlaps(ctx context.Context, pdbs []policyv1.PodDisruptionBudget) ([]string, error) {
	byNamespace := map[string][]policyv1.PodDisruptionBudget{}
	for _, pdb := range pdbs {
		byNamespace[pdb.Namespace] = append(byNamespace[pdb.Namespace], pdb)
	}
	names := sets.New[string]()
	for namespace, pdbs := range byNamespace {
		if len(pdbs) < 2 {
			continue
		}
		pods := &metav1.PartialObjectMetadataList{}
		pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
		if err := g.client.List(ctx, pods, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		names.Insert(overlapping(pdbs, pods.Items)...)
	}
	return sets.List(names), nil
}

// overlapping names each set of PDBs that selects one pod.
func overlapping(pdbs []policyv1.PodDisruptionBudget, pods []metav1.PartialObjectMetadata) []string {
	selectors := make([]labels.Selector, len(pdbs))
	for i := range pdbs {
		selectors[i], _ = metav1.LabelSelectorAsSelector(pdbs[i].Spec.Selector) // An invalid one selects nothing.
	}
	var groups []string
	for p := range pods {
		var names []string
		for i, selector := range selectors {
			if selector != nil && selector.Matches(labels.Set(pods[p].Labels)) {
				names = append(names, pdbs[i].Name)
			}
		}
		if len(names) > 1 {
			groups = append(groups, pods[p].Namespace+"/"+strings.Join(names, "+"))
		}
	}
	return groups
}

func checkPDBs(f *Facts) []Finding {
	var tight, broken, guarded []string
	for i := range f.pdbs.value {
		switch pdb := &f.pdbs.value[i]; {
		case kube.OperatorOf(pdb) != "": // It is zero on purpose, until the operator has made way.
			if isTight(pdb) {
				guarded = append(guarded, nameOf(pdb))
			}
		case cannotBeComputed(pdb):
			broken = append(broken, nameOf(pdb))
		case isTight(pdb):
			tight = append(tight, nameOf(pdb))
		}
	}
	findings := slices.Concat(
		cannotTell(f.pdbs.err, f.overlaps.err),
		warnOf(tight, "add a replica or use maxUnavailable: 1; `nodegate drain NODE --dry-run` shows which pods it can move anyway, and the remedy for the rest",
			"these allow no eviction even with every pod Ready: %s"),
		warnOf(f.overlaps.value, "change their selectors so that only one does", "these select the same pod, which can then never be evicted: %s"),
		warnOf(broken, "give each a whole-number minAvailable, or narrow its selector", "these cannot be computed: %s"),
	)
	if len(guarded) > 0 {
		return orFine(findings, "only operators' budgets allow no eviction (%d checked); `nodegate drain NODE --dry-run` shows whether these block a drain: %s",
			len(f.pdbs.value), firstFew(guarded))
	}
	return orFine(findings, "no PodDisruptionBudget blocks a drain for ever (%d checked)", len(f.pdbs.value))
}

func isTight(pdb *policyv1.PodDisruptionBudget) bool {
	return pdb.Status.ExpectedPods > 0 && pdb.Status.DesiredHealthy >= pdb.Status.ExpectedPods && pdb.Status.DisruptionsAllowed == 0
}

func cannotBeComputed(pdb *policyv1.PodDisruptionBudget) bool {
	condition := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition)
	return condition != nil && condition.Reason == policyv1.SyncFailedReason
}
