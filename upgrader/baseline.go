package upgrader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// recordBaseline notes what works on the node now. Only that is expected back,
// so a DaemonSet that was broken before does not stop the run.
func (t *task) recordBaseline(ctx context.Context) error {
	t.state.BootID = t.node.Status.NodeInfo.BootID
	if t.state.Committed {
		// The node is taken up again. What this run broke on it is still expected back.
		return nil
	}
	pods, err := t.podsOn(ctx, t.node.Name)
	if err != nil {
		return err
	}
	daemons := daemonsOf(pods, isPodReady)
	maps.DeleteFunc(daemons, func(_ string, ready bool) bool { return !ready })
	t.state.DaemonSets = slices.Sorted(maps.Keys(daemons))
	t.state.Resources = extendedResources(t.node)
	t.state.Boot = bootOf(t.node, pods)
	if t.state.Role == v1alpha1.RoleWorker {
		return nil
	}
	err = t.readControlPlane(ctx)
	t.state.Components = componentNames(t.componentsOn(t.node.Name))
	return err
}

// recordBoot is repeated before each Job on the host, since any of them may restart it.
func (t *task) recordBoot(ctx context.Context) error {
	pods, err := t.podsOn(ctx, t.node.Name)
	// After a restart the pods' status may be of either boot, so the record of the earlier one stays.
	if boot := &t.state.Boot; err == nil && (boot.ID == "" || !slices.ContainsFunc(pods, predatesBoot(t.node, *boot))) {
		*boot = bootOf(t.node, pods)
	}
	return err
}

func (p *pass) podsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := p.live.List(ctx, &list, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", node, err)
	}
	return pointersTo(list.Items), nil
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

// containerID names one start of one container. Times would not do: a node's clock can jump at boot.
type containerID string

func runningContainers(pod *corev1.Pod) []containerID {
	var running []containerID
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil {
			running = append(running, containerID(fmt.Sprintf("%s/%s/%s/%d", pod.UID, c.Name, c.ContainerID, c.RestartCount)))
		}
	}
	return running
}

func bootOf(node *corev1.Node, pods []*corev1.Pod) v1alpha1.Boot {
	boot := v1alpha1.Boot{ID: node.Status.NodeInfo.BootID}
	for _, pod := range pods {
		if daemonSetOf(pod) == "" && !isControlPlanePod(pod) {
			continue
		}
		for _, container := range runningContainers(pod) {
			boot.Containers = containerSet(boot.Containers).with(container)
		}
	}
	return boot
}

// predatesBoot tells a pod whose status is of an earlier boot than its node's.
// A kubelet reports the new boot ID first, and its pods go on saying Ready until it gets to them.
func predatesBoot(node *corev1.Node, earlier v1alpha1.Boot) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return node.Status.NodeInfo.BootID != earlier.ID && slices.ContainsFunc(runningContainers(pod), containerSet(earlier.Containers).has)
	}
}
