package drain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/drain/internal/placement"
	"github.com/nodegate/nodegate/internal/kube"
)

// A Deployment whose Ready pods are all leaving keeps one, by a surge, until a replacement is Ready. No PDB
// demands that, so this surge holds up no other pod, and one that does not work ends in the plain eviction.

const (
	// startAllowance is how many surge timeouts a replacement that has a node may take to become Ready.
	startAllowance = 15
	// surelyElsewhere is more Ready pods than the nodes that are out together could hold of one Deployment, as a rule.
	surelyElsewhere = 1000
)

// isKeptServing is true of a pod in such a surge.
func isKeptServing(pod *corev1.Pod) bool { return isSurging(pod) && surgeOf(pod).Optional }

// keepServing looks again at the pods that nothing else holds.
func (d *drainer) keepServing(ctx context.Context, plans []plan, now time.Time) error {
	byDeployment := map[placement.Workload][]*plan{}
	for i, p := range plans {
		if key := workloadKey(p.pod); key.Kind == "Deployment" && p.State == Evicting && isReady(p.pod) {
			byDeployment[key] = append(byDeployment[key], &plans[i])
		}
	}
	return inParallel(ctx, slices.Collect(maps.Values(byDeployment)), func(leaving []*plan) (err error) {
		keeper := leaving[max(slices.IndexFunc(leaving, func(p *plan) bool { return isDetached(p.pod) }), 0)]
		*keeper, err = d.evaluateKeeper(ctx, *keeper, now)
		if kube.IsUnauthorized(err) {
			return nil
		}
		return err
	})
}

// evaluateKeeper leaves the plan as it is if the pod may go.
func (d *drainer) evaluateKeeper(ctx context.Context, p plan, now time.Time) (plan, error) {
	deployment, err := d.surgeable(ctx, p.pod)
	if deployment == nil || deployment.Status.ReadyReplicas > surelyElsewhere {
		return p, err
	}
	pods, err := d.read.podsSelected(ctx, p.Namespace, deployment.Spec.Selector)
	if err != nil {
		return p, err
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !isActive(pod) || workloadKey(pod) != workloadKey(p.pod) })
	servesElsewhere, err := d.read.servesElsewhere(ctx, pods, d.node)
	switch {
	case err != nil:
		return p, err
	case servesElsewhere && isDetached(p.pod):
		return p.is(Evicting, ReasonLastReady, "has a Ready replacement on another node", ""), nil
	case servesElsewhere:
		return p, nil
	case isDetached(p.pod):
		return awaitAnyReplacement(p, pods, d.opts.SurgeTimeout, now), nil
	case failedSurge(p.pod, d.opts.Started).Failed != "":
		return p, nil
	case len(p.pdbs) == 1 && budgetKeepsOne(p.pdbs[0].Status.DesiredHealthy, p.pdbs[0].Status.CurrentHealthy, int(countReady(pods))):
		return p, nil
	}
	// Whoever waits longer than usual expects an autoscaler to add a node.
	if t, err := d.read.tieOf(ctx, p.pod); err != nil || t != (tie{}) && (d.opts.SurgeTimeout <= DefaultSurgeTimeout || pinningRule(p.pod) != "") {
		return p, err
	}
	p.step, p.deployment = stepKeepServing, *metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))
	p.deployment.BlockOwnerDeletion, p.record = nil, surgeRecord{Since: now.UTC(), Optional: true}
	return p.is(Surging, ReasonLastReady, "Deployment "+deployment.Name+" has no Ready pod on another node, so a replacement starts first", ""), nil
}

func awaitAnyReplacement(p plan, pods []*corev1.Pod, timeout time.Duration, now time.Time) plan {
	failure := "no replacement found a node within "
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && pod.Spec.NodeName != p.pod.Spec.NodeName && !isDetached(pod)
	}) {
		timeout, failure = startAllowance*timeout, "no replacement became Ready within "
	}
	deadline := surgeOf(p.pod).Since.Add(timeout)
	if !now.Before(deadline) {
		return p.is(Evicting, ReasonSurgeFailed, failure+timeout.String(), "")
	}
	p.ask, p.reviewAt = false, deadline
	return p.is(Surging, ReasonLastReady, "stays until a replacement is Ready", "")
}

// surgeable returns the pod's Deployment if that may run one more pod, and its owner or the options allow it.
func (d *drainer) surgeable(ctx context.Context, pod *corev1.Pod) (*appsv1.Deployment, error) {
	if d.opts.DisableEviction || pod.Annotations[RuleAnnotation] == ruleEvict || ignoresCordon(pod) {
		return nil, nil //nolint:nilnil // It may not.
	}
	deployment, err := d.read.deployment(ctx, pod.Namespace, workloadKey(pod).Name)
	if deployment == nil {
		return nil, err
	}
	actions := d.opts.OnBlocked
	if annotation := cmp.Or(pod.Annotations[OnBlockedAnnotation], deployment.Annotations[OnBlockedAnnotation]); annotation != "" {
		actions, _ = ParseActions(annotation) // One that cannot be read allows nothing.
	}
	isEnding := deployment.DeletionTimestamp != nil || ptr.Deref(deployment.Spec.Replicas, 1) == 0
	if !slices.Contains(actions, Surge) || isEnding || strategyObstacle(deployment.Spec.Strategy) != "" {
		return nil, nil //nolint:nilnil // It may not.
	}
	claims, err := d.read.claimsOf(ctx, pod)
	if err != nil || tyingVolume(pod, claims) != "" {
		return nil, err
	}
	return deployment, nil
}

func (r *reader) servesElsewhere(ctx context.Context, pods []*corev1.Pod, drained string) (bool, error) {
	for _, pod := range slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !isReady(pod) }) {
		if stays, err := r.staysPut(ctx, pod, drained); stays || err != nil {
			return stays, err
		}
	}
	return false, nil
}

// staysPut is false of a pod on the drained node, or on another that may be drained just now.
func (r *reader) staysPut(ctx context.Context, pod *corev1.Pod, drained string) (bool, error) {
	if name := pod.Spec.NodeName; name == drained || name == "" {
		return name == "", nil
	}
	node, err := named(ctx, r, r.client.CoreV1().Nodes(), "nodes", "", pod.Spec.NodeName)
	return node != nil && !placement.IsLeaving(node), err
}

// startKeeping begins the surge. Whoever may not patch the pod evicts it.
func (d *drainer) startKeeping(ctx context.Context, p *plan) (answer, error) {
	err := d.detach(ctx, *p)
	switch {
	case err == nil:
		return outdated, nil
	case kube.IsUnauthorized(err) || kube.IsDenial(err):
		p.step = stepNone
		*p = p.is(Evicting, ReasonSurgeFailed, "its surge was refused: "+oneLine(err.Error(), 300), "")
		err = d.ask(ctx, p.pod, nil)
	}
	return classify(err), err
}
