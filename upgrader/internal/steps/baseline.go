package steps

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// recordBaseline notes what works on the node now. Only that is expected back,
// so a DaemonSet that was broken before does not stop the run.
func recordBaseline(ctx context.Context, s *scope) error {
	s.record.BootID = s.node.Status.NodeInfo.BootID
	if s.phase().Committed() {
		// The node is taken up again. What this run broke on it is still expected back.
		return nil
	}
	pods, err := podsOn(ctx, s, s.node.Name)
	if err != nil {
		return err
	}
	daemons := daemonsOf(pods, kube.PodReady)
	maps.DeleteFunc(daemons, func(_ string, ready bool) bool { return !ready })
	s.record.DaemonSets = slices.Sorted(maps.Keys(daemons))
	s.record.Resources = extendedResources(s.node)
	s.record.Boot = bootOf(s.node, pods)
	if s.record.Role == v1alpha1.RoleWorker {
		return nil
	}
	_, err = readControlPlane(ctx, s)
	s.record.Components = cluster.ComponentNames(s.view.ComponentsOn(s.node.Name))
	return err
}

// recordBoot is repeated before each Job on the host, since any of them may restart it.
func recordBoot(ctx context.Context, s *scope) error {
	pods, err := podsOn(ctx, s, s.node.Name)
	// After a restart the pods' status may be of either boot, so the record of the earlier one stays.
	if boot := &s.record.Boot; err == nil && (boot.ID == "" || !slices.ContainsFunc(pods, predatesBoot(s.node, *boot))) {
		*boot = bootOf(s.node, pods)
	}
	return err
}

// daemonSetOf gives a pod's DaemonSet as namespace/name, or "".
func daemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" && owner.APIVersion == "apps/v1" {
		return pod.Namespace + "/" + owner.Name
	}
	return ""
}

// daemonsOf tells, for each DaemonSet with one of the pods, whether one of them works.
func daemonsOf(pods []*corev1.Pod, works func(*corev1.Pod) bool) map[string]bool {
	daemons := map[string]bool{}
	for _, pod := range pods {
		if name := daemonSetOf(pod); name != "" {
			daemons[name] = daemons[name] || (pod.DeletionTimestamp == nil && works(pod))
		}
	}
	return daemons
}

func extendedResources(node *corev1.Node) map[string]int64 {
	resources := map[string]int64{}
	for name, amount := range node.Status.Allocatable {
		if strings.Contains(string(name), "/") && amount.Value() > 0 {
			resources[string(name)] = amount.Value()
		}
	}
	return resources
}

// runningContainers names one start of each container. Times would not do: a node's clock can jump at boot.
func runningContainers(pod *corev1.Pod) []string {
	var running []string
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil {
			running = append(running, fmt.Sprintf("%s/%s/%s/%d", pod.UID, c.Name, c.ContainerID, c.RestartCount))
		}
	}
	return running
}

func bootOf(node *corev1.Node, pods []*corev1.Pod) v1alpha1.Boot {
	boot := v1alpha1.Boot{ID: node.Status.NodeInfo.BootID}
	for _, pod := range pods {
		if daemonSetOf(pod) == "" && !cluster.IsControlPlanePod(pod) {
			continue
		}
		for _, container := range runningContainers(pod) {
			boot.Containers = cluster.NameSet(boot.Containers).With(container)
		}
	}
	return boot
}

// predatesBoot tells a pod whose status is of an earlier boot than its node's.
// A kubelet reports the new boot ID first, and its pods go on saying Ready until it gets to them.
func predatesBoot(node *corev1.Node, earlier v1alpha1.Boot) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return node.Status.NodeInfo.BootID != earlier.ID && slices.ContainsFunc(runningContainers(pod), cluster.NameSet(earlier.Containers).Has)
	}
}
