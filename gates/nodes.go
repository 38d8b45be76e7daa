package gates

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates/internal/history"
	"github.com/nodegate/nodegate/internal/kube"
)

// IgnoreLabel makes [NodesReady], [PodsReady], [Soak] and [Budget] leave out a
// Node on which it is "true". It is meant for one that will be dead or cordoned for long.
const IgnoreLabel = "nodegate.dev/ignore"

// ReplacesAnnotation on a new node holds the UID of the node whose place it is
// taking, until that one has gone. Its coming and its going each start a [Soak].
const ReplacesAnnotation = history.ReplacesAnnotation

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

// notReadySince is zero for a node that is Ready.
func notReadySince(node *corev1.Node) time.Time {
	if kube.NodeReady(node) {
		return time.Time{}
	}
	return kube.NodeCondition(node, corev1.NodeReady).LastTransitionTime.Time
}

// trimNode drops what makes up most of a Node, and what a heartbeat changes. The
// rest serves a whole program, so that it need not hold the Nodes a second time.
func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: node.ObjectMeta, Spec: node.Spec,
		Status: corev1.NodeStatus{Addresses: node.Status.Addresses, NodeInfo: node.Status.NodeInfo},
	}
	trimmed.Annotations, trimmed.ManagedFields = nil, nil
	for key, value := range node.Annotations {
		// Only the managed fields tell that an owner is left over from an earlier cordon.
		if strings.HasPrefix(key, "nodegate.dev/") && (key != kube.CordonOwnerAnnotation || kube.CordonOwner(node) != "") {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, key, value)
		}
	}
	for _, c := range node.Status.Conditions {
		if kube.IsOwnCondition(&c) {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, c)
		} else if c.Type == corev1.NodeReady || c.Status == corev1.ConditionTrue {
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

// removerAccounts are parts of the names of service accounts whose machine goes down whatever
// we answer, so that a refusal would only lose its drain. The chart lists them too.
var removerAccounts = []string{"cluster-autoscaler", "karpenter", "termination-handler", "fleetlock"}

const kubeletPrefix = "system:node:"

// removerName is the part of the user's name that marks a remover, or "". Talos cordons as its kubelet.
func (r *Request) removerName() string {
	if r.Operation != OperationCordon || r.Node == nil {
		return ""
	}
	if r.User == kubeletPrefix+r.Node.Name {
		return kubeletPrefix
	}
	if strings.HasPrefix(r.User, "system:serviceaccount:") {
		account := r.User[strings.LastIndex(r.User, ":"):]
		if i := slices.IndexFunc(removerAccounts, func(name string) bool { return strings.Contains(account, name) }); i >= 0 {
			return removerAccounts[i]
		}
	}
	return ""
}

// IsByRemover is true of the claim on that node of an autoscaler or the like, whose machine goes down whatever we answer.
func (c *Claim) IsByRemover(node string) bool {
	return (&Request{Operation: c.Operation, User: c.User, Node: &Node{Name: node}}).removerName() != ""
}

// names reports whether a rule was written with this remover in mind.
func (r *Rule) names(remover string) bool {
	return r.Match != nil && slices.ContainsFunc(r.Match.Users, func(glob string) bool { return strings.Contains(glob, remover) })
}

// Cordoned reports whether a node is unschedulable or drain-tainted: by an autoscaler, a
// termination handler, or with one of drainTaints. A node is out of service while it is
// cordoned, is not Ready, or has a [Slot].
func Cordoned(node *corev1.Node, drainTaints []string) bool {
	return node.Spec.Unschedulable || MarkedForRemoval(node) || kube.HasTaint(node, drainTaints)
}

// MarkedForRemoval reports whether an autoscaler or a termination handler has tainted a node that is about to go.
func MarkedForRemoval(node *corev1.Node) bool { return kube.MarkedForRemoval(node) }
