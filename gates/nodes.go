package gates

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IgnoreLabel makes [NodesReady], [PodsReady], [Soak] and [Budget] leave out a
// Node on which it is "true". It is meant for one that will be dead or cordoned for long.
const IgnoreLabel = "nodegate.dev/ignore"

// ReplacesAnnotation on a new node holds the UID of the node whose place it is
// taking, until that one has gone. Its coming and its going each start a [Soak].
const ReplacesAnnotation = "nodegate.dev/replaces"

// quorumRoles are the labels of the nodes that guard quorum.
var quorumRoles = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd"}

// IsControlPlane reports whether a node has the role control-plane, master or
// etcd. A [Budget] never lets two such nodes be out at once.
func IsControlPlane(node *corev1.Node) bool { return hasControlPlaneRole(node.Labels) }

func hasControlPlaneRole(labels map[string]string) bool {
	return slices.ContainsFunc(quorumRoles, func(role string) bool {
		_, has := labels[role]
		return has
	})
}

func isIgnored(node *corev1.Node) bool { return node != nil && node.Labels[IgnoreLabel] == "true" }

func isReplacing(node *corev1.Node) bool { return node.Annotations[ReplacesAnnotation] != "" }

func isReady(node *corev1.Node) bool {
	return conditionOf(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// notReadySince is zero for a node that is Ready.
func notReadySince(node *corev1.Node) time.Time {
	if isReady(node) {
		return time.Time{}
	}
	return conditionOf(node, corev1.NodeReady).LastTransitionTime.Time
}

func conditionOf(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// trimNode keeps only what gates read, so that a heartbeat changes nothing.
func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, Labels: node.Labels, CreationTimestamp: node.CreationTimestamp},
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
	}
	if isReplacing(node) {
		trimmed.Annotations = map[string]string{ReplacesAnnotation: node.Annotations[ReplacesAnnotation]}
	}
	trimmed.Status.NodeInfo.BootID = node.Status.NodeInfo.BootID
	trimmed.Status.NodeInfo.KubeletVersion = node.Status.NodeInfo.KubeletVersion
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady || c.Status == corev1.ConditionTrue {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions,
				corev1.NodeCondition{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime})
		}
	}
	return trimmed
}

// counts tells whether a gate with this selector looks at a node with these labels.
func (s Selector) counts(labels map[string]string) bool {
	return s.Matches(labels) && labels[IgnoreLabel] != "true"
}

// selectNodes returns the nodes that a gate counts, or why there are none.
func (v *view) selectNodes(selector Selector) (nodes []*corev1.Node, none *reading) {
	for _, node := range v.nodes {
		if selector.counts(node.Labels) {
			nodes = append(nodes, node)
		}
	}
	switch {
	case len(nodes) > 0:
		return nodes, nil
	case selector.IsZero():
		return nil, new(unreadable("there are no nodes"))
	}
	return nil, new(unreadable("no node matches %s", selector))
}

func findNode(sorted []*corev1.Node, name string) *corev1.Node {
	i, ok := slices.BinarySearchFunc(sorted, name, func(n *corev1.Node, name string) int { return strings.Compare(n.Name, name) })
	if !ok {
		return nil
	}
	return sorted[i]
}
