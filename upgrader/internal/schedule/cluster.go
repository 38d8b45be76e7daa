package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// Version is a release of Kubernetes 1. The zero value means none.
type Version struct{ Minor, Patch uint }

// parseVersion reads a version as components report it, and drops any suffix.
func parseVersion(text string) (Version, error) {
	parsed, err := version.ParseGeneric(text)
	if err != nil || parsed.Major() != 1 || parsed.Minor() == 0 {
		return Version{}, fmt.Errorf("%q is not a Kubernetes version", text)
	}
	return Version{Minor: parsed.Minor(), Patch: parsed.Patch()}, nil
}

// String gives a version such as v1.34.3, or nothing for the zero value.
func (v Version) String() string {
	if v == (Version{}) {
		return ""
	}
	return fmt.Sprintf("v1.%d.%d", v.Minor, v.Patch)
}

func (v Version) compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Minor, other.Minor), cmp.Compare(v.Patch, other.Patch))
}

// Cluster sums up the versions that a cluster runs.
type Cluster struct {
	// Oldest and Newest are over every component.
	Oldest, Newest Version
	// ControlPlane is the newest version in the control plane, or Newest if that is hidden.
	ControlPlane Version
	// Architectures are those of the nodes, by Go's names.
	Architectures []string
}

// Survey reads the versions of the kubelets and of the control plane's pods. Workers that are outside
// scope, or dead and ignored, are left out, since no run of the schedule would ever bring them level.
func Survey(nodes []*corev1.Node, components []cluster.Component, scope *metav1.LabelSelector) (Cluster, error) {
	selector, err := parseScope(scope)
	if err != nil {
		return Cluster{}, err
	}
	var c Cluster
	for _, node := range nodes {
		if err := c.addNode(node, selector); err != nil {
			return Cluster{}, err
		}
	}
	if c.Newest == (Version{}) {
		return Cluster{}, errors.New("no node reports a version")
	}
	for _, component := range components {
		// etcd has no version of ours, and an image may be named by its digest alone.
		if v, err := parseVersion(component.Version); err == nil {
			c.add(v, true)
		}
	}
	c.ControlPlane = cmp.Or(c.ControlPlane, c.Newest)
	return c, nil
}

// CheckScope refuses a template.nodes that selects no node: its runs would find no reboot pending, night after night.
func CheckScope(nodes []*corev1.Node, scope *metav1.LabelSelector) error {
	if scope == nil {
		return nil
	}
	selector, err := parseScope(scope)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return selector.Matches(labels.Set(node.Labels)) }) {
		return errors.New("template.nodes selects no node")
	}
	return nil
}

// parseScope selects every node if there is no scope.
func parseScope(scope *metav1.LabelSelector) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(scope, &metav1.LabelSelector{}))
	if err != nil {
		return nil, fmt.Errorf("reading template.nodes: %w", err)
	}
	return selector, nil
}

func (c *Cluster) addNode(node *corev1.Node, scope labels.Selector) error {
	info := node.Status.NodeInfo
	controlPlane := gates.IsControlPlane(node)
	// A node has no version until its kubelet has first reported.
	if info.KubeletVersion == "" || !controlPlane && (!scope.Matches(labels.Set(node.Labels)) || runstate.IsDeadAndIgnored(node)) {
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
