package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/gates"
)

// versionedComponents are the static pods whose image tag is the Kubernetes version. etcd's is not.
var versionedComponents = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// Cluster sums up the versions that a cluster runs.
type Cluster struct {
	// Oldest and Newest are over every component.
	Oldest, Newest Version
	// ControlPlane is the newest version in the control plane, or Newest if that is hidden.
	ControlPlane Version
	// Architectures are those of the nodes, by Go's names.
	Architectures []string
}

// Survey reads the versions of the kubelets and of the control plane's pods. Workers
// outside scope are left out, since no run of the schedule would ever bring them level.
func Survey(nodes []corev1.Node, pods []corev1.Pod, scope *metav1.LabelSelector) (Cluster, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(scope, &metav1.LabelSelector{}))
	if err != nil {
		return Cluster{}, fmt.Errorf("reading template.nodes: %w", err)
	}
	var c Cluster
	for i := range nodes {
		if err := c.addNode(&nodes[i], selector); err != nil {
			return Cluster{}, err
		}
	}
	if c.Newest == (Version{}) {
		return Cluster{}, errors.New("no node reports a version")
	}
	for i := range pods {
		c.addPod(&pods[i])
	}
	c.ControlPlane = cmp.Or(c.ControlPlane, c.Newest)
	return c, nil
}

func (c *Cluster) addNode(node *corev1.Node, scope labels.Selector) error {
	info := node.Status.NodeInfo
	controlPlane := gates.IsControlPlane(node)
	// A node has no version until its kubelet has first reported.
	if info.KubeletVersion == "" || !controlPlane && !scope.Matches(labels.Set(node.Labels)) {
		return nil
	}
	v, err := parseVersion(info.KubeletVersion)
	if err != nil {
		return fmt.Errorf("node %s: %w", node.Name, err)
	}
	c.add(v, controlPlane)
	if info.Architecture != "" && !slices.Contains(c.Architectures, info.Architecture) {
		c.Architectures = append(c.Architectures, info.Architecture)
		slices.Sort(c.Architectures)
	}
	return nil
}

// addPod passes over an image that is named by its digest alone.
func (c *Cluster) addPod(pod *corev1.Pod) {
	for _, container := range pod.Spec.Containers {
		name, _, _ := strings.Cut(container.Image, "@")
		v, err := parseVersion(name[strings.LastIndex(name, ":")+1:])
		if err == nil && slices.Contains(versionedComponents, container.Name) {
			c.add(v, true)
		}
	}
}

func (c *Cluster) add(v Version, controlPlane bool) {
	if c.Oldest == (Version{}) || v.compare(c.Oldest) < 0 {
		c.Oldest = v
	}
	if v.compare(c.Newest) > 0 {
		c.Newest = v
	}
	if controlPlane && v.compare(c.ControlPlane) > 0 {
		c.ControlPlane = v
	}
}
