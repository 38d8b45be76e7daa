package upgrader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/release"
)

// verify is confirm, and then a moment's doubt: a new kubelet starts the static
// pods afresh, and their mirrors go on saying Ready for a while.
func (t *task) verify(ctx context.Context) (outcome, error) {
	out, err := t.confirm(ctx)
	if left := t.left(min(30*time.Second, verifyTimeout(&t.run.Spec)/10)); out.result == resultDone && left > 0 && len(t.state.Components) > 0 {
		return busy("letting the control plane settle").within(left), err
	}
	return out, err
}

// confirm is done while the node is at the version, and has all that it had before.
func (t *task) confirm(ctx context.Context) (outcome, error) {
	faults, err := t.faultsOf(ctx, t.node, t.target())
	return awaitNone(faults), err
}

// confirmAfterHooks finishes a healthy node even under an abort: putting it back would repeat its clean-up hooks.
func (t *task) confirmAfterHooks(ctx context.Context) (outcome, error) {
	out, err := t.confirm(ctx)
	if (err != nil || out.result != resultDone) && mustLeave(t.run, t.state) {
		return leave, nil
	}
	return out, err
}

func awaitNone(faults []string) outcome {
	if len(faults) > 0 {
		return busy("%s", strings.Join(faults, "; ")).within(quickPoll)
	}
	return done
}

// faultsOf holds a node, or its replacement, to the active node's baseline. With no target any version will do.
func (t *task) faultsOf(ctx context.Context, node *corev1.Node, target string) ([]string, error) {
	pods, err := t.podsOn(ctx, node.Name)
	if err != nil {
		return nil, err
	}
	faults := slices.Concat(nodeFaults(node, target), missingResources(node, t.state.Resources))
	missing, err := t.missingDaemons(ctx, node, pods)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		faults = append(faults, "no Ready pod of DaemonSet "+some(missing))
	}
	if t.state.Role == v1alpha1.RoleWorker {
		return faults, nil
	}
	components := componentsOf(pods, predatesBoot(node, t.state.Boot))
	faults = append(faults, componentFaults(components, target)...)
	if missing := missingComponents(t.state.Components, components); len(missing) > 0 {
		faults = append(faults, "no pod of "+some(missing))
	}
	return faults, nil
}

func nodeFaults(node *corev1.Node, target string) []string {
	var faults []string
	if !isReady(node) {
		faults = append(faults, "the node is not Ready")
	}
	if have := node.Status.NodeInfo.KubeletVersion; release.Behind(have, target) {
		faults = append(faults, fmt.Sprintf("the kubelet is at %s, not %s", have, target))
	}
	return faults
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
func (t *task) missingDaemons(ctx context.Context, node *corev1.Node, pods []*corev1.Pod) ([]string, error) {
	stale := predatesBoot(node, t.state.Boot)
	daemons := daemonsOf(pods, func(pod *corev1.Pod) bool { return isPodReady(pod) && !stale(pod) })
	var missing []string
	for _, daemon := range t.state.DaemonSets {
		ready, hasPod := daemons[daemon]
		if ready {
			continue
		}
		namespace, name, _ := strings.Cut(daemon, "/")
		set := &appsv1.DaemonSet{}
		switch err := t.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, set); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, fmt.Errorf("reading DaemonSet %s: %w", daemon, err)
		case runsOn(set, node, hasPod):
			missing = append(missing, daemon)
		}
	}
	return missing, nil
}

// runsOn reports whether a DaemonSet still wants a pod on the node. A taint keeps
// only a new pod off, and Kubernetes' own taints tell of a node that is not well yet.
func runsOn(set *appsv1.DaemonSet, node *corev1.Node, hasPod bool) bool {
	pod := &corev1.Pod{Spec: set.Spec.Template.Spec}
	selected, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	_, keptOff := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}, true)
	return set.DeletionTimestamp == nil && (selected || err != nil) && (hasPod || !keptOff)
}
