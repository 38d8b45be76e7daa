package upgrader

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/release"
)

// component is one of kubeadm's static pods, as its mirror shows it.
type component struct {
	name, node string
	// version is empty for etcd, whose releases are its own.
	version string
	ready   bool
}

// behind lets an image's tag lack the build that the kubelet names.
func (c component) behind(target string) bool {
	order, known := release.Compare(c.version, target)
	if !known {
		return c.name != "etcd" && release.Behind(c.version, release.WithoutBuild(target))
	}
	return order < 0
}

func isControlPlanePod(pod *corev1.Pod) bool {
	return pod.Namespace == metav1.NamespaceSystem && pod.Labels["tier"] == "control-plane"
}

// readControlPlane is left to the steps that need it, since it lists kube-system.
func (p *pass) readControlPlane(ctx context.Context) error {
	if p.components != nil {
		return nil
	}
	var pods corev1.PodList
	if err := p.live.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem), client.MatchingLabels{"tier": "control-plane"}); err != nil {
		return fmt.Errorf("listing the control plane's pods: %w", err)
	}
	// The mirrors of a deleted Node linger for a minute.
	present := slices.DeleteFunc(pointersTo(pods.Items), func(pod *corev1.Pod) bool { return p.nodeNamed(pod.Spec.NodeName) == nil })
	p.components = componentsOf(present, func(*corev1.Pod) bool { return false })
	return nil
}

func componentsOf(pods []*corev1.Pod, stale func(*corev1.Pod) bool) []component {
	components := []component{}
	for _, pod := range pods {
		if !isControlPlanePod(pod) {
			continue
		}
		c := component{name: pod.Labels["component"], node: pod.Spec.NodeName, ready: isPodReady(pod) && !stale(pod)}
		switch c.name {
		case "kube-apiserver", "kube-controller-manager", "kube-scheduler":
			c.version = imageTag(pod.Spec.Containers[0].Image)
			components = append(components, c)
		case "etcd":
			components = append(components, c)
		}
	}
	return components
}

func (f *fleet) componentsOn(node string) []component {
	return slices.DeleteFunc(slices.Clone(f.components), func(c component) bool { return c.node != node })
}

func componentNames(components []component) []string {
	var names []string
	for _, c := range components {
		names = append(names, c.name)
	}
	return names
}

func missingComponents(wanted []string, present []component) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(componentNames(present), name) })
}

func componentFaults(components []component, target string) []string {
	var faults []string
	for _, c := range components {
		switch {
		case c.behind(target):
			faults = append(faults, fmt.Sprintf("%s on %s is at %s, not %s", c.name, c.node, c.version, target))
		case !c.ready:
			faults = append(faults, fmt.Sprintf("%s on %s is not Ready", c.name, c.node))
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

// unwell names the control-plane nodes and components that are not Ready, but for one node's.
// An etcd pod is Ready only while its member is part of a quorum.
func (f *fleet) unwell(except string) []string {
	var unwell []string
	for _, node := range f.nodes {
		if gates.IsControlPlane(node) && node.Name != except && !isReady(node) {
			unwell = append(unwell, node.Name)
		}
	}
	for _, c := range f.components {
		if !c.ready && c.node != except {
			unwell = append(unwell, c.name+" on "+c.node)
		}
	}
	return unwell
}

// workOnControlPlane takes one node at a time, and none while any part of the control plane is unwell.
func (t *task) workOnControlPlane(ctx context.Context) (outcome, error) {
	if len(t.run.Status.Active) > 0 {
		return busy("working on the control plane"), nil
	}
	if err := t.readControlPlane(ctx); err != nil {
		return outcome{}, err
	}
	candidates := t.members(controlPlanePool, defaultOrder(&t.run.Spec), t.waiting())
	if unwell := t.unwell(""); len(candidates) > 0 && len(unwell) > 0 {
		return waitForControlPlane(unwell), nil
	}
	if out := t.startNext(controlPlanePool, candidates, 1); out.result != resultDone {
		return out, nil
	}
	return t.keepWorkersBehind()
}

const hostedAndBehind = "the API server is at %s and runs on no node of the cluster; upgrade it first"

// keepWorkersBehind stops at a control plane that is still old: one whose node was skipped, or that runs on no node.
func (t *task) keepWorkersBehind() (outcome, error) {
	behind := slices.DeleteFunc(t.unfinished(), func(node *corev1.Node) bool {
		return !gates.IsControlPlane(node) || !t.behind(node, t.target())
	})
	if len(behind) > 0 {
		return t.failSkipped(nodeNames(behind), "no worker may be newer than the control plane"), nil
	}
	if t.target() == "" || slices.ContainsFunc(t.nodes, gates.IsControlPlane) {
		return done, nil
	}
	server, err := t.apiServerVersion()
	if err == nil && release.Behind(server, release.WithoutBuild(t.target())) {
		return held(v1alpha1.ReasonNodeUnhealthy, hostedAndBehind, server), nil
	}
	return done, err
}

func (p *pass) apiServerVersion() (string, error) {
	server, err := p.clientset.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("reading the API server's version: %w", err)
	}
	return server.GitVersion, nil
}

// spareable looks at the rest of the control plane again just before this node
// goes down. Its drain, or the wait for a retry, may have taken hours.
func (t *task) spareable(ctx context.Context) (outcome, error) {
	if t.state.Role == v1alpha1.RoleWorker {
		return done, nil
	}
	t.components = nil
	if err := t.readControlPlane(ctx); err != nil {
		return outcome{}, err
	}
	unwell := t.unwell(t.node.Name)
	if len(unwell) == 0 {
		return done, nil
	}
	// The wait must not use up the step's deadline.
	if t.left(time.Minute) <= 0 {
		t.at.Since = stamp()
	}
	return waitForControlPlane(unwell), nil
}

func waitForControlPlane(unwell []string) outcome {
	return held(v1alpha1.ReasonNodeUnhealthy, "the control plane is unwell; not Ready: %s", some(unwell)).within(2 * quickPoll)
}

func isPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
