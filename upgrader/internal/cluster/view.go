// Package cluster is a read-only view of a run beside the cluster's nodes: which nodes
// are in which pool, which are behind, which are missing, and what the gates say of them.
// A [View] makes no request, and gives the same answers for as long as its inputs stand.
package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/runstate"
)

// Objects is what is known of the cluster.
type Objects struct {
	// Nodes are in order of name, and must not be changed.
	Nodes []*corev1.Node
	// Components is nil unless the control plane's pods have been read.
	Components []Component
	// Gates gives what a request about a node, or about the cluster if that is nil, is judged by.
	Gates func(*gates.Node) (*gates.Policy, *gates.Snapshot, error)
	// Requirement answers from memory.
	Requirement func(*v1alpha1.Requirement) gates.Result
	// RequestAhead names the NodeRequest that a run with these active nodes must let go first, or is empty. It may be nil.
	RequestAhead func(active []string) string
	// Namespace and ServiceAccount are who the gates take a run for.
	Namespace, ServiceAccount string
}

// View is a run and those objects.
type View struct {
	Objects
	Run   *v1alpha1.ClusterUpgrade
	Pools []Pool

	scope labels.Selector
	// accounts are the service accounts of the run's hooks and executor.
	accounts func() []string
	// compared spares parsing the same few versions for each of 5,000 nodes.
	compared map[[2]string]bool
}

// NewView does not copy its arguments.
func NewView(run *v1alpha1.ClusterUpgrade, objects Objects) *View {
	return &View{
		Objects: objects, Run: run, Pools: poolsOf(&run.Spec), compared: map[[2]string]bool{},
		scope:    selectorOf(cmp.Or(run.Spec.Nodes, &metav1.LabelSelector{})),
		accounts: sync.OnceValue(func() []string { return serviceAccountsOf(&run.Spec) }),
	}
}

// selectorOf selects nothing if the selector is invalid, which preflight reports.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// Target is the version of the current hop, or "" in a run of reboots.
func (v *View) Target() string {
	if hops := v.Run.Status.Plan.Hops; int(v.Run.Status.Hop) < len(hops) {
		return hops[v.Run.Status.Hop]
	}
	return ""
}

// Covers leaves out a dead node that a person has told the gates to ignore. An upgrade covers the control plane in any case.
func (v *View) Covers(node *corev1.Node) bool {
	return (v.Selects(node) && !runstate.IsDeadAndIgnored(node)) || (gates.IsControlPlane(node) && v.Run.Spec.Version != "")
}

// Selects goes by spec.nodes alone.
func (v *View) Selects(node *corev1.Node) bool { return v.scope.Matches(labels.Set(node.Labels)) }

// Behind reports whether the kubelet or a control-plane component on the node is older than target.
func (v *View) Behind(node *corev1.Node, target string) bool {
	versions := [2]string{node.Status.NodeInfo.KubeletVersion, target}
	if _, known := v.compared[versions]; !known {
		v.compared[versions] = release.Behind(versions[0], target)
	}
	return v.compared[versions] || slices.ContainsFunc(v.Components, func(c Component) bool { return c.Node == node.Name && c.behind(target) })
}

// Unfinished lists the nodes that still need work in this hop, be they active or skipped.
func (v *View) Unfinished() []*corev1.Node {
	return v.Needing(v.Target(), runstate.OnLastHop(v.Run))
}

// Needing lists the nodes that are behind a version or, if reboots is set, may need a reboot.
func (v *View) Needing(target string, reboots bool) []*corev1.Node {
	status, spec := &v.Run.Status, &v.Run.Spec
	reboots = reboots && (runstate.RebootsAlways(spec) || runstate.ReadsSentinel(spec))
	var nodes []*corev1.Node
	for _, node := range v.Nodes {
		if v.Unverified(node.Name) != nil || (v.Behind(node, target) || reboots && v.mayNeedReboot(node)) && v.Covers(node) && !NodeSet(status.Done).Has(node.UID) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (v *View) mayNeedReboot(node *corev1.Node) bool {
	status := &v.Run.Status
	// A node that joined during the run has just booted. Without this an autoscaled cluster would never be done.
	predates := status.StartTime == nil || !node.CreationTimestamp.After(status.StartTime.Time) || NameSet(status.RebootDue).Has(node.Name)
	return predates && !NodeSet(status.Unneeded).Has(node.UID)
}

// Waiting lists the unfinished nodes that are neither active nor skipped.
func (v *View) Waiting() []*corev1.Node {
	return slices.DeleteFunc(v.Unfinished(), func(node *corev1.Node) bool {
		return v.IsActive(node.Name) || runstate.Skipped(v.Run, node.Name)
	})
}

// IsUndrained is true of a node that is left for later, because its drain did not finish.
func (v *View) IsUndrained(node *corev1.Node) bool {
	status := &v.Run.Status
	return NameSet(status.Undrained).Has(node.Name) || status.Backoff != nil && status.Backoff.Node == node.Name
}

// Due lists the waiting nodes that are not left for later.
func (v *View) Due() []*corev1.Node { return slices.DeleteFunc(v.Waiting(), v.IsUndrained) }

// IsActive reports whether the node is being worked on.
func (v *View) IsActive(node string) bool {
	return slices.ContainsFunc(v.Run.Status.Active, func(active v1alpha1.ActiveNode) bool { return active.Name == node })
}

// RoleOf gives the first role to each control-plane node until one is finished.
// Applying twice is safe, while "kubeadm upgrade node" too early succeeds without upgrading.
func (v *View) RoleOf(node *corev1.Node) v1alpha1.Role {
	if !gates.IsControlPlane(node) {
		return v1alpha1.RoleWorker
	}
	if slices.ContainsFunc(v.Nodes, func(other *corev1.Node) bool {
		return other.Name != node.Name && gates.IsControlPlane(other) && !v.Behind(other, v.Target())
	}) {
		return v1alpha1.RoleControlPlane
	}
	return v1alpha1.RoleFirstControlPlane
}

// NodeNames lists them in order.
func NodeNames(nodes []*corev1.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// NodeNamed is nil if there is none.
func (o *Objects) NodeNamed(name string) *corev1.Node {
	return kube.NodeNamed(o.Nodes, name)
}

// Among is the view as if there were only the named nodes.
func (v *View) Among(names []string) *View {
	few := *v
	few.Nodes = kube.NodesNamed(v.Nodes, names)
	return &few
}

// FinalTarget is the version of the last hop, or "" in a run of reboots.
func (v *View) FinalTarget() string {
	if hops := v.Run.Status.Plan.Hops; len(hops) > 0 {
		return hops[len(hops)-1]
	}
	return ""
}

// HopStart is the version that the current hop leaves.
func (v *View) HopStart() string {
	if status := &v.Run.Status; status.Hop > 0 {
		return status.Plan.Hops[status.Hop-1]
	}
	return v.Run.Status.Plan.From
}

// Planned lists the nodes that need work in any hop, in order of name.
func (v *View) Planned() []*corev1.Node {
	return slices.DeleteFunc(v.Needing(v.FinalTarget(), true), func(node *corev1.Node) bool { return runstate.Skipped(v.Run, node.Name) })
}

// MinorOf is that of the kubelet.
func MinorOf(node *corev1.Node) int { return release.Minor(node.Status.NodeInfo.KubeletVersion) }

// SkippingAMinor picks the nodes for which the current hop is too far: they joined after the hop before it.
func (v *View) SkippingAMinor(nodes []*corev1.Node) []*corev1.Node {
	previous := release.Minor(v.Target()) - 1
	minors := map[string]int{}
	return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		version := node.Status.NodeInfo.KubeletVersion
		if _, known := minors[version]; !known {
			minors[version] = MinorOf(node)
		}
		return minors[version] == 0 || minors[version] >= previous
	})
}

// OldestLate is the waiting node that is furthest behind, if the current hop is too far for any.
func (v *View) OldestLate() *corev1.Node {
	late := v.SkippingAMinor(v.Waiting())
	if len(late) == 0 {
		return nil
	}
	return slices.MinFunc(late, func(a, b *corev1.Node) int { return cmp.Compare(MinorOf(a), MinorOf(b)) })
}

// BeingRemoved is true of a node that is being deleted, or that an autoscaler has marked.
func BeingRemoved(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || gates.MarkedForRemoval(node)
}

// IsSame tells an active node from a namesake. Node may be nil.
func IsSame(node *corev1.Node, active *v1alpha1.ActiveNode) bool {
	return node != nil && node.UID == active.UID
}

// AccountedFor names the nodes whose Nodes must exist, and that are neither active nor skipped.
func (v *View) AccountedFor() []string {
	return slices.DeleteFunc(runstate.AnsweredFor(&v.Run.Status), func(name string) bool { return v.IsActive(name) || runstate.Skipped(v.Run, name) })
}

// Absent picks the names that have no Node.
func (v *View) Absent(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return v.NodeNamed(name) != nil })
}

// GoneMembers names the control-plane nodes that are missing and skipped. The skip may be older than the
// deletion, and the member may still count towards etcd's quorum, so the run touches no further host.
func (v *View) GoneMembers() []string {
	return slices.DeleteFunc(v.Absent(slices.Clone(v.Run.Status.ControlPlane)), func(name string) bool { return !runstate.Skipped(v.Run, name) })
}

// Unverified is what the run knows of a node that it left so, or nil.
func (v *View) Unverified(name string) *v1alpha1.ActiveNode {
	if i := slices.Index(runstate.Names(v.Run.Status.Unverified), name); i >= 0 {
		return &v.Run.Status.Unverified[i]
	}
	return nil
}

// NodeFaults says how a Node falls short of being Ready at the target, which may be empty.
func NodeFaults(node *corev1.Node, target string) []string {
	var faults []string
	if !kube.NodeReady(node) {
		faults = append(faults, "the node is not Ready")
	}
	if have := node.Status.NodeInfo.KubeletVersion; release.Behind(have, target) {
		faults = append(faults, fmt.Sprintf("the kubelet is at %s, not %s", have, target))
	}
	return faults
}
