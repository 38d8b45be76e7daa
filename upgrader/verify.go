package upgrader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// mostRemembered bounds each list of a node's baseline in the status.
const mostRemembered = 24

// recordBaseline notes what works on the node now. Only that is expected back,
// so a DaemonSet that was broken before does not stop the run.
func (t *task) recordBaseline(ctx context.Context) error {
	daemons, err := t.daemonPods(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(daemons, func(_ string, ready bool) bool { return !ready })
	names := slices.Sorted(maps.Keys(daemons))
	t.state.DaemonSets = names[:min(len(names), mostRemembered)]
	t.state.Resources = extendedResources(t.node)
	t.state.BootID = t.node.Status.NodeInfo.BootID
	if t.state.Role == v1alpha1.RoleWorker {
		return nil
	}
	err = t.readControlPlane(ctx)
	t.state.Components = t.componentsOn(t.node.Name)
	return err
}

// daemonPods tells, for each DaemonSet with a pod on the node, whether one is Ready.
func (t *task) daemonPods(ctx context.Context) (map[string]bool, error) {
	var pods corev1.PodList
	if err := t.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": t.node.Name}); err != nil {
		return nil, fmt.Errorf("listing the node's pods: %w", err)
	}
	daemons := map[string]bool{}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" && owner.APIVersion == "apps/v1" {
			name := pod.Namespace + "/" + owner.Name
			daemons[name] = daemons[name] || (isPodReady(pod) && pod.DeletionTimestamp == nil)
		}
	}
	return daemons, nil
}

func extendedResources(node *corev1.Node) map[string]int64 {
	resources := map[string]int64{}
	for _, name := range slices.Sorted(maps.Keys(node.Status.Allocatable)) {
		if amount := node.Status.Allocatable[name]; strings.Contains(string(name), "/") && amount.Value() > 0 && len(resources) < mostRemembered {
			resources[string(name)] = amount.Value()
		}
	}
	return resources
}

func (t *task) verify(ctx context.Context) (outcome, error) {
	faults := nodeFaults(t.node, t.state, t.target())
	missing, err := t.missingDaemons(ctx)
	if err != nil {
		return outcome{}, err
	}
	if len(missing) > 0 {
		faults = append(faults, "no Ready pod of DaemonSet "+some(missing))
	}
	if t.state.Role != v1alpha1.RoleWorker {
		if err := t.readControlPlane(ctx); err != nil {
			return outcome{}, err
		}
		faults = append(faults, t.componentFaults(t.node.Name)...)
		if missing := t.missingComponents(t.node.Name); len(missing) > 0 {
			faults = append(faults, "no pod of "+some(missing))
		}
	}
	if len(faults) > 0 {
		return busy("%s", strings.Join(faults, "; ")).within(quickPoll), nil
	}
	// A new kubelet starts the static pods afresh, and their mirrors go on saying Ready for a moment.
	if left := t.left(min(30*time.Second, verifyTimeout(&t.run.Spec)/10)); left > 0 && len(t.state.Components) > 0 {
		return busy("letting the control plane settle").within(left), nil
	}
	return done, nil
}

// missingComponents names the static pods that the active node had, and that node lacks.
func (t *task) missingComponents(node string) []string {
	present := t.componentsOn(node)
	return slices.DeleteFunc(slices.Clone(t.state.Components), func(name string) bool { return slices.Contains(present, name) })
}

func nodeFaults(node *corev1.Node, before *v1alpha1.ActiveNode, target string) []string {
	var faults []string
	if !isReady(node) {
		faults = append(faults, "the node is not Ready")
	}
	if have := node.Status.NodeInfo.KubeletVersion; older(have, target) {
		faults = append(faults, fmt.Sprintf("the kubelet is at %s, not %s", have, target))
	}
	now := extendedResources(node)
	for _, name := range slices.Sorted(maps.Keys(before.Resources)) {
		if now[name] < before.Resources[name] {
			faults = append(faults, fmt.Sprintf("it offers %d of %s, and offered %d before", now[name], name, before.Resources[name]))
		}
	}
	return faults
}

// componentFaults judges one control-plane node's static pods, or with "" all of them.
func (f *fleet) componentFaults(node string) []string {
	var faults []string
	for _, c := range f.components {
		switch {
		case (node != "" && c.node != node) || f.nodeNamed(c.node) == nil:
		case older(c.version, f.target()):
			faults = append(faults, fmt.Sprintf("%s on %s is at %s, not %s", c.name, c.node, c.version, f.target()))
		case !c.ready:
			faults = append(faults, fmt.Sprintf("%s on %s is not Ready", c.name, c.node))
		}
	}
	return faults
}

func (t *task) missingDaemons(ctx context.Context) ([]string, error) {
	daemons, err := t.daemonPods(ctx)
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, daemon := range t.state.DaemonSets {
		if daemons[daemon] {
			continue
		}
		namespace, name, _ := strings.Cut(daemon, "/")
		switch err := t.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &appsv1.DaemonSet{}); {
		case err == nil:
			missing = append(missing, daemon)
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("reading DaemonSet %s: %w", daemon, err)
		}
	}
	return missing, nil
}
