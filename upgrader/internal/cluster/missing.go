package cluster

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/runstate"
)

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
