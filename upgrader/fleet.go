package upgrader

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/release"
)

// fleet is a run beside the cluster's nodes. Its methods only decide.
type fleet struct {
	run *v1alpha1.ClusterUpgrade
	// nodes are in order of name, and belong to the cache.
	nodes []*corev1.Node
	// components is nil until a step has read the control plane.
	components []component
	pools      []pool
	scope      labels.Selector
	// accounts are the service accounts of the run's hooks and executor.
	accounts []string
	// compared spares parsing the same few versions for each of 5,000 nodes.
	compared map[[2]string]bool
}

func newFleet(run *v1alpha1.ClusterUpgrade, nodes []corev1.Node) fleet {
	f := fleet{run: run, nodes: pointersTo(nodes), pools: poolsOf(&run.Spec), scope: labels.Everything(), accounts: serviceAccountsOf(&run.Spec), compared: map[[2]string]bool{}}
	slices.SortFunc(f.nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	if run.Spec.Nodes != nil {
		f.scope = selectorOf(run.Spec.Nodes)
	}
	return f
}

func pointersTo[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

// selectorOf selects nothing if the selector is invalid, which preflight reports.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// target is the version of the current hop, or "" in a run of reboots.
func (f *fleet) target() string {
	if hops := f.run.Status.Plan.Hops; int(f.run.Status.Hop) < len(hops) {
		return hops[f.run.Status.Hop]
	}
	return ""
}

func onLastHop(run *v1alpha1.ClusterUpgrade) bool {
	return int(run.Status.Hop) >= len(run.Status.Plan.Hops)-1
}

// covers leaves out a dead node that a person has told the gates to ignore. An upgrade covers the control plane in any case.
func (f *fleet) covers(node *corev1.Node) bool {
	return (f.selects(node) && !isDeadAndIgnored(node)) || (gates.IsControlPlane(node) && f.run.Spec.Version != "")
}

func (f *fleet) selects(node *corev1.Node) bool { return f.scope.Matches(labels.Set(node.Labels)) }

func isDeadAndIgnored(node *corev1.Node) bool {
	return node.Labels[gates.IgnoreLabel] == "true" && !isReady(node)
}

// behind reports whether the kubelet or a control-plane component on the node is older than target.
func (f *fleet) behind(node *corev1.Node, target string) bool {
	versions := [2]string{node.Status.NodeInfo.KubeletVersion, target}
	if _, known := f.compared[versions]; !known {
		f.compared[versions] = release.Behind(versions[0], target)
	}
	return f.compared[versions] || slices.ContainsFunc(f.components, func(c component) bool { return c.node == node.Name && c.behind(target) })
}

// unfinished lists the nodes that still need work in this hop, be they active or skipped.
func (f *fleet) unfinished() []*corev1.Node {
	return f.needing(f.target(), onLastHop(f.run))
}

func (f *fleet) needing(target string, reboots bool) []*corev1.Node {
	status, spec := &f.run.Status, &f.run.Spec
	var nodes []*corev1.Node
	for _, node := range f.nodes {
		unverified := f.unverified(node.Name) != nil
		if !unverified && (nodeSet(status.Done).has(node.UID) || !f.covers(node)) {
			continue
		}
		// A node that joined during the run has just booted. Without this an autoscaled cluster would never be done.
		predates := status.StartTime == nil || !node.CreationTimestamp.After(status.StartTime.Time) || nameSet(status.RebootDue).has(node.Name)
		mayReboot := (rebootsAlways(spec) || readsSentinel(spec)) && !nodeSet(status.Unneeded).has(node.UID)
		if unverified || f.behind(node, target) || (reboots && mayReboot && predates) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// waiting lists the unfinished nodes that are neither active nor skipped.
func (f *fleet) waiting() []*corev1.Node {
	return slices.DeleteFunc(f.unfinished(), func(node *corev1.Node) bool {
		return f.isActive(node.Name) || skipped(f.run, node.Name)
	})
}

func (f *fleet) isActive(node string) bool {
	return slices.ContainsFunc(f.run.Status.Active, func(active v1alpha1.ActiveNode) bool { return active.Name == node })
}

// roleOf gives the first role to each control-plane node until one is finished.
// Applying twice is safe, while "kubeadm upgrade node" too early succeeds without upgrading.
func (f *fleet) roleOf(node *corev1.Node) v1alpha1.Role {
	if !gates.IsControlPlane(node) {
		return v1alpha1.RoleWorker
	}
	if slices.ContainsFunc(f.nodes, func(other *corev1.Node) bool {
		return other.Name != node.Name && gates.IsControlPlane(other) && !f.behind(other, f.target())
	}) {
		return v1alpha1.RoleControlPlane
	}
	return v1alpha1.RoleFirstControlPlane
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func nodeNames(nodes []*corev1.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

func activeNames(nodes []v1alpha1.ActiveNode) []string {
	names := make([]string, len(nodes))
	for i := range nodes {
		names[i] = nodes[i].Name
	}
	return names
}

func (f *fleet) nodeNamed(name string) *corev1.Node {
	i, found := slices.BinarySearchFunc(f.nodes, name, func(node *corev1.Node, name string) int { return cmp.Compare(node.Name, name) })
	if !found {
		return nil
	}
	return f.nodes[i]
}

// finalTarget is the version of the last hop, or "" in a run of reboots.
func (f *fleet) finalTarget() string {
	if hops := f.run.Status.Plan.Hops; len(hops) > 0 {
		return hops[len(hops)-1]
	}
	return ""
}

func (f *fleet) markUnneeded(node *corev1.Node) {
	f.run.Status.Unneeded = nodeSet(f.run.Status.Unneeded).with(node.UID)
	f.run.Status.RebootDue = nameSet(f.run.Status.RebootDue).without(node.Name)
}
