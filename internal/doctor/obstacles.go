package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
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

// forgottenAfter matches the alert NodegateNodeCordonedTooLong.
const forgottenAfter = 4 * time.Hour

func checkCordons(f *Facts) []Finding {
	var forgotten []string
	for _, node := range kube.PointersTo(f.nodes.value) {
		if !node.Spec.Unschedulable {
			continue
		}
		if _, since := cordonOf(node); since.IsZero() || f.now.Sub(since) > forgottenAfter {
			forgotten = append(forgotten, DescribeCordon(node, f.now))
		}
	}
	if len(forgotten) > 0 {
		return warnOf(forgotten, "uncordon each that is back in order; leave the others out of the budget's selector", "long cordons use up the budget: %s")
	}
	return orFine(cannotTell(f.nodes.err), "no node has been cordoned for over %.0f hours", forgottenAfter.Hours())
}

// DescribeCordon names a cordoned node, who cordoned it and how long ago. The node must still have its managed fields.
func DescribeCordon(node *corev1.Node, now time.Time) string {
	who, since := cordonOf(node)
	if since.IsZero() {
		return fmt.Sprintf("%s (by %s, time not recorded)", node.Name, who)
	}
	return fmt.Sprintf("%s (by %s, %s ago)", node.Name, who, duration.HumanDuration(now.Sub(since)))
}

// cordonOf goes by the API server's records. A field manager's time moves with
// its later writes, so the taint's is preferred.
func cordonOf(node *corev1.Node) (who string, since time.Time) {
	if entry := kube.LastWrite(node, "unschedulable"); entry != nil && entry.Time != nil {
		who, since = entry.Manager, entry.Time.Time
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			since = taint.TimeAdded.Time
		}
	}
	return cmp.Or(node.Annotations[kube.ContainedByAnnotation], kube.CordonOwner(node), who, "someone"), since
}

func checkOutOfService(f *Facts) []Finding {
	if f.nodes.err != nil {
		return cannotTell(f.nodes.err)
	}
	const remedy = "return nodes to service; label one that will be out for long " + gates.IgnoreLabel + "=true"
	published := f.published.value
	snapshot := &gates.Snapshot{}
	if f.published.err == nil && published.Snapshot != nil {
		snapshot = published.Snapshot
	}
	out := outOfService(f.nodes.value, snapshot)
	if names := controlPlanes(out); len(names) > 1 {
		return found(Fail, "return all but one to service: etcd may have no member to spare",
			"%d control-plane nodes are out of service: %s", len(names), firstFew(names))
	}
	if f.published.err != nil {
		return cannotTell(f.published.err)
	}
	if budget, node := exceededBudget(published, out); node != "" {
		return found(Fail, remedy, "budget %s has no room for %s, which is out of service: %s", budget.Name, node, budget.Evidence)
	}
	return fine("%s out of service; no budget is exceeded", words.Count(len(out), "node"))
}

// outOfService lists the nodes that are cordoned, not Ready, or hold a slot. A slot counts even when its Node is gone.
func outOfService(nodes []corev1.Node, snapshot *gates.Snapshot) (out []*corev1.Node) {
	gone := maps.Clone(snapshot.Slots)
	for i := range nodes {
		node := &nodes[i]
		if _, held := snapshot.Slots[node.Name]; held || gates.Cordoned(node, snapshot.DrainTaints) || !kube.NodeReady(node) {
			out = append(out, node)
		}
		delete(gone, node.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		node := &corev1.Node{}
		node.Name, node.Labels = name, gone[name].Labels
		out = append(out, node)
	}
	return out
}

func controlPlanes(nodes []*corev1.Node) (names []string) {
	for _, node := range nodes {
		if gates.IsControlPlane(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

// exceededBudget finds a budget that would refuse a node which is out already.
// An override lets a node past a budget, but does not make the budget larger.
func exceededBudget(published *admission.Published, out []*corev1.Node) (budget gates.Result, node string) {
	if published.Policy == nil || published.Snapshot == nil {
		return gates.Result{}, "" // checkGates fails on that.
	}
	policy, snapshot := *published.Policy, *published.Snapshot
	policy.Gates = slices.DeleteFunc(slices.Clone(policy.Gates), func(gate gates.Gate) bool {
		_, isBudget := gate.Condition.(*gates.Budget)
		return !isBudget
	})
	snapshot.Overrides = nil
	for _, node := range out {
		for _, result := range gates.Survey(&policy, &snapshot, gates.NodeOf(node), published.At) {
			if result.State == gates.Closed {
				return result, node.Name
			}
		}
	}
	return gates.Result{}, ""
}
