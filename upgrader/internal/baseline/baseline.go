// Package baseline notes what works on a node before its maintenance, and holds it to that afterwards.
// Only what worked is expected back, so a DaemonSet that was broken before stops nothing.
package baseline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// PodsOn lists the pods of a node.
func PodsOn(ctx context.Context, reader client.Reader, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := reader.List(ctx, &list, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", node, err)
	}
	return kube.PointersTo(list.Items), nil
}

// ControlPlane lists the components of the whole control plane.
func ControlPlane(ctx context.Context, reader client.Reader) ([]cluster.Component, error) {
	var list corev1.PodList
	if err := reader.List(ctx, &list, client.InNamespace(metav1.NamespaceSystem), client.MatchingLabels(cluster.ControlPlanePods)); err != nil {
		return nil, fmt.Errorf("listing the control plane's pods: %w", err)
	}
	return cluster.ComponentsOf(kube.PointersTo(list.Items), nil), nil
}

// Of takes the baseline of a node with these pods.
func Of(node *corev1.Node, pods []*corev1.Pod) v1alpha1.Baseline {
	daemons := daemonsOf(pods, kube.PodReady)
	// No pod of a dead node is Ready, so all of them are expected back.
	maps.DeleteFunc(daemons, func(_ string, ready bool) bool { return !ready && kube.NodeReady(node) })
	before := v1alpha1.Baseline{DaemonSets: slices.Sorted(maps.Keys(daemons)), Resources: extendedResources(node), Boot: bootOf(node, pods)}
	if gates.IsControlPlane(node) {
		before.Components = cluster.ComponentNames(cluster.ComponentsOf(pods, nil))
	}
	return before
}

// Faults says how a node, or its replacement, falls short of a baseline. With no target any version will do.
func Faults(ctx context.Context, reader client.Reader, before *v1alpha1.Baseline, node *corev1.Node, pods []*corev1.Pod, target string) ([]string, error) {
	faults := slices.Concat(cluster.NodeFaults(node, target), missingResources(node, before.Resources))
	missing, err := missingDaemons(ctx, reader, before, node, pods)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		faults = append(faults, "no Ready pod of DaemonSet "+words.Sorted(missing))
	}
	if len(before.Components) == 0 && !gates.IsControlPlane(node) {
		return faults, nil
	}
	components := cluster.ComponentsOf(pods, predatesBoot(node, before.Boot))
	faults = append(faults, cluster.ComponentFaults(components, target)...)
	if missing := cluster.MissingComponents(before.Components, components); len(missing) > 0 {
		faults = append(faults, "no pod of "+words.Sorted(missing))
	}
	return faults, nil
}

// LatestBoot replaces a recorded boot with the present one. After a restart the
// pods' status may be of either, so the earlier stays until none is of that.
func LatestBoot(recorded v1alpha1.Boot, node *corev1.Node, pods []*corev1.Pod) v1alpha1.Boot {
	if recorded.ID != "" && slices.ContainsFunc(pods, predatesBoot(node, recorded)) {
		return recorded
	}
	return bootOf(node, pods)
}

// WithMoved adds to a [cluster.NameSet] the namespaces and workloads that a drain of these pods disturbs.
func WithMoved(moved string, pods []*corev1.Pod) string {
	for _, pod := range pods {
		if daemonSetOf(pod) == "" && !cluster.IsControlPlanePod(pod) {
			moved = cluster.NameSet(moved).With(pod.Namespace)
			moved = cluster.NameSet(moved).With(gates.WorkloadOf(pod.Namespace, pod.Name))
		}
	}
	return moved
}

func missingResources(node *corev1.Node, before map[string]int64) []string {
	var faults []string
	now := extendedResources(node)
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if now[name] < before[name] {
			faults = append(faults, fmt.Sprintf("it offers %d of %s, and offered %d before", now[name], name, before[name]))
		}
	}
	return faults
}

// missingDaemons names the DaemonSets of the baseline that should have a Ready pod on the node, and have none.
func missingDaemons(ctx context.Context, reader client.Reader, before *v1alpha1.Baseline, node *corev1.Node, pods []*corev1.Pod) ([]string, error) {
	stale := predatesBoot(node, before.Boot)
	daemons := daemonsOf(pods, func(pod *corev1.Pod) bool { return kube.PodReady(pod) && !stale(pod) })
	var missing []string
	for _, daemon := range before.DaemonSets {
		ready, hasPod := daemons[daemon]
		if ready {
			continue
		}
		namespace, name, _ := strings.Cut(daemon, "/")
		set := &appsv1.DaemonSet{}
		switch err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, set); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, fmt.Errorf("reading DaemonSet %s: %w", daemon, err)
		case kube.DaemonWants(set, node, hasPod):
			missing = append(missing, daemon)
		}
	}
	return missing, nil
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
