package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
)

// Component is one of kubeadm's static pods, as the API server shows it.
type Component struct {
	Name, Node string
	// Version is empty for etcd, whose releases are its own.
	Version string
	Ready   bool
}

// behind lets an image's tag lack the build that the kubelet names.
func (c Component) behind(target string) bool {
	order, known := release.Compare(c.Version, target)
	if !known {
		return c.Name != "etcd" && release.Behind(c.Version, release.WithoutBuild(target))
	}
	return order < 0
}

// IsControlPlanePod is true of kubeadm's static pods.
func IsControlPlanePod(pod *corev1.Pod) bool {
	return pod.Namespace == metav1.NamespaceSystem && ControlPlanePods.AsSelector().Matches(labels.Set(pod.Labels))
}

// ComponentsOf is never nil. Stale, if given, tells the pods whose status cannot be believed.
func ComponentsOf(pods []*corev1.Pod, stale func(*corev1.Pod) bool) []Component {
	components := []Component{}
	for _, pod := range pods {
		if !IsControlPlanePod(pod) {
			continue
		}
		c := Component{Name: pod.Labels["component"], Node: pod.Spec.NodeName, Ready: kube.PodReady(pod) && (stale == nil || !stale(pod))}
		switch c.Name {
		case "kube-apiserver", "kube-controller-manager", "kube-scheduler":
			c.Version = imageTag(pod.Spec.Containers[0].Image)
			components = append(components, c)
		case "etcd":
			components = append(components, c)
		}
	}
	return components
}

// ComponentsOn picks those of one node.
func (v *View) ComponentsOn(node string) []Component {
	return slices.DeleteFunc(slices.Clone(v.Components), func(c Component) bool { return c.Node != node })
}

// ComponentNames lists them in order.
func ComponentNames(components []Component) []string {
	var names []string
	for _, c := range components {
		names = append(names, c.Name)
	}
	return names
}

// MissingComponents picks the wanted names that are not present.
func MissingComponents(wanted []string, present []Component) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(ComponentNames(present), name) })
}

// ComponentFaults names those that are not Ready at the target, which may be empty.
func ComponentFaults(components []Component, target string) []string {
	var faults []string
	for _, c := range components {
		switch {
		case c.behind(target):
			faults = append(faults, fmt.Sprintf("%s on %s is at %s, not %s", c.Name, c.Node, c.Version, target))
		case !c.Ready:
			faults = append(faults, fmt.Sprintf("%s on %s is not Ready", c.Name, c.Node))
		}
	}
	return faults
}

func imageTag(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	// A tag cannot hold the plus sign of a build suffix.
	return strings.ReplaceAll(tag, "_", "+")
}

// Unwell names the control-plane nodes and components that are not Ready, but for one node's.
// An etcd pod is Ready only while its member is part of a quorum.
func (o *Objects) Unwell(except string) []string {
	var unwell []string
	for _, node := range o.Nodes {
		if gates.IsControlPlane(node) && node.Name != except && !kube.NodeReady(node) {
			unwell = append(unwell, node.Name)
		}
	}
	for _, c := range o.Components {
		if !c.Ready && c.Node != except {
			unwell = append(unwell, c.Name+" on "+c.Node)
		}
	}
	return unwell
}

// ControlPlanePods selects kubeadm's static pods in kube-system.
var ControlPlanePods = labels.Set{"tier": "control-plane"}

// NeedsSnapshot reports whether etcd is to be saved before work on the node.
func (v *View) NeedsSnapshot(node *v1alpha1.ActiveNode) bool {
	return node.Role != v1alpha1.RoleWorker && node.Upgrade && !v.Run.Spec.Snapshot.Skip
}

// snapshotLife bounds the changes to the cluster that a restore would lose, as far as a run can.
const snapshotLife = time.Hour

// SnapshotIsStale is also true if there is no snapshot for this hop.
func (v *View) SnapshotIsStale(now time.Time) bool {
	saved := v.Run.Status.Snapshot
	return saved == nil || saved.Before != v.Target() || now.Sub(saved.Time.Time) > snapshotLife
}
