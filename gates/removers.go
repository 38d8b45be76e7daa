package gates

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// removerAccounts are parts of the names of service accounts whose machine goes down whatever
// we answer, so that a refusal would only lose its drain. The chart lists them too.
var removerAccounts = []string{"cluster-autoscaler", "karpenter", "termination-handler", "fleetlock"}

// removalTaints are how such tools mark a machine that is about to go.
var removalTaints = []string{
	"ToBeDeletedByClusterAutoscaler",
	"karpenter.sh/disrupted",
	"karpenter.sh/disruption",
	"cloud.google.com/impending-node-termination",
	"aws-node-termination-handler/spot-itn",
	"aws-node-termination-handler/asg-lifecycle-termination",
}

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

// names reports whether a rule was written with this remover in mind.
func (r *Rule) names(remover string) bool {
	return r.Match != nil && slices.ContainsFunc(r.Match.Users, func(glob string) bool { return strings.Contains(glob, remover) })
}

// Cordoned reports whether a node is unschedulable or drain-tainted: by an autoscaler, a
// termination handler, or with one of drainTaints. A node is out of service while it is
// cordoned, is not Ready, or has a [Slot].
func Cordoned(node *corev1.Node, drainTaints []string) bool {
	return node.Spec.Unschedulable || MarkedForRemoval(node) || hasTaint(node, drainTaints)
}

// MarkedForRemoval reports whether an autoscaler or a termination handler has tainted a node that is about to go.
func MarkedForRemoval(node *corev1.Node) bool { return hasTaint(node, removalTaints) }

func hasTaint(node *corev1.Node, keys []string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && slices.Contains(keys, taint.Key)
	})
}
