package jobs

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/drain"
)

// Pin puts a pod on a node and keeps it there, cordoned, tainted or rebooting.
func Pin(pod *corev1.PodSpec, node string) {
	pod.NodeName = node
	pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists})
}

// Steer keeps a pod off its target and, where it can, off the other nodes in
// maintenance. In a cluster of one node there is nowhere else, so it is pinned.
func Steer(pod *corev1.PodSpec, target string, inMaintenance []string, nodes []*corev1.Node) error {
	if len(nodes) == 1 && nodes[0].Name == target {
		Pin(pod, target)
		return nil
	}
	inService := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		return node.Name != target && slices.Contains(inMaintenance, node.Name)
	})
	if err := drain.Steer(pod, target, inService); err != nil {
		return fmt.Errorf("steering the pod away from %s: %w", target, err)
	}
	for _, other := range inMaintenance {
		// A pod that is tied to that node waits for it to return.
		_ = drain.Steer(pod, other, nil)
	}
	return nil
}
