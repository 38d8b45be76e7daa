package doctor

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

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
