package runstate

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// DeadAndIgnored tells people of a node for which [IsDeadAndIgnored] is true.
const DeadAndIgnored = "left out, being not Ready and labelled " + gates.IgnoreLabel

// IsDeadAndIgnored is true of a node that is not Ready, and that the gates leave out. So do runs.
func IsDeadAndIgnored(node *corev1.Node) bool {
	return node.Labels[gates.IgnoreLabel] == "true" && !kube.NodeReady(node)
}
