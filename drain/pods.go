package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/nodegate/nodegate/internal/kube"
)

// systemPriority is that of system-cluster-critical, above any user's class.
const systemPriority = 2_000_000_000

// initialPlan evaluates a pod without regard to PDBs. The state is Evicting for a pod that has
// to go and may, if its PDB agrees.
func initialPlan(pod *corev1.Pod, node *corev1.Node, opts Options, late bool, now time.Time) plan {
	p := plan{pod: pod, Verdict: Verdict{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, EmptyDir: hasEmptyDir(pod)}}
	if reason, message := whyItStays(pod, opts, late); reason != "" {
		return p.is(Skipped, reason, message, "")
	}
	switch rule := pod.Annotations[RuleAnnotation]; {
	case kube.PodFinished(pod):
		p.ask = pod.DeletionTimestamp == nil
		return p.is(Gone, "", "has finished", "")
	case pod.DeletionTimestamp != nil:
		return terminating(p, node, opts, now)
	case rule == "wait-completed":
		return p.is(Waiting, ReasonRunsToEnd, "is allowed to finish, by its annotation "+RuleAnnotation, "")
	case rule != "" && rule != "skip":
		return p.is(Blocked, ReasonBadAnnotation, fmt.Sprintf("has the annotation %s: %.40q", RuleAnnotation, rule), "set it to skip or wait-completed")
	case ownerOf(pod) == nil && !opts.Force:
		remedy := "use --force to lose it"
		if p.EmptyDir && !opts.DeleteEmptyDirData {
			remedy = "use --force and --delete-emptydir-data to lose it and its emptyDir"
		}
		return p.is(Blocked, ReasonUnmanaged, "has no controller to recreate it", remedy)
	case p.EmptyDir && !opts.DeleteEmptyDirData:
		return p.is(Blocked, ReasonEmptyDir, "keeps data in an emptyDir", "use --delete-emptydir-data to lose the data")
	}
	p.ask = true
	return p.is(Evicting, "", "", "")
}

func whyItStays(pod *corev1.Pod, opts Options, late bool) (Reason, string) {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := ownerOf(pod)
	switch {
	case static:
		return ReasonStatic, "is a static pod"
	case owner != nil && owner.Kind == "DaemonSet":
		return ReasonDaemonSet, "belongs to DaemonSet " + owner.Name
	case isDetached(pod):
		return "", "" // A surge is seen through, whichever drain began it.
	case pod.Annotations[RuleAnnotation] == "skip":
		return ReasonExcluded, "is skipped by its annotation " + RuleAnnotation
	case opts.Leave != nil && opts.Leave(pod):
		return ReasonExcluded, "is not selected"
	case late && owner != nil && pod.DeletionTimestamp == nil && ignoresCordon(pod):
		return ReasonComesBack, "was put here in spite of the cordon, and would keep coming back"
	}
	return "", ""
}

func terminating(p plan, node *corev1.Node, opts Options, now time.Time) plan {
	const skip = "--skip-wait-for-delete-timeout stops waiting for it"
	graceEnd := p.pod.DeletionTimestamp.Time
	if opts.SkipTerminatingAfter > 0 {
		p.reviewAt = graceEnd.Add(opts.SkipTerminatingAfter)
		if !now.Before(p.reviewAt) {
			return p.is(Skipped, ReasonOverdue, "is still terminating long after its grace period", "")
		}
	}
	switch {
	case isDown(node):
		return p.is(Terminating, ReasonUnreachable, "is terminating on a node that is not Ready", skip)
	case len(p.pod.Finalizers) > 0:
		return p.is(Terminating, ReasonFinalizer, "is terminating, held by finalizer "+strings.Join(p.pod.Finalizers, ", "),
			"check the controller that owns the finalizer; "+skip)
	}
	return p.is(Terminating, "", "is terminating", "")
}

// ignoresCordon is also true of a pod that was created with its node's name.
// The scheduler's binding, unlike that, leaves no entry in the managed fields.
func ignoresCordon(pod *corev1.Pod) bool {
	return toleratesCordon(&pod.Spec) || kube.LastWrite(pod, "nodeName") != nil
}

// ownerOf is the pod's controller, or the ReplicaSet that a surge took it from.
func ownerOf(pod *corev1.Pod) *metav1.OwnerReference {
	if i := slices.IndexFunc(pod.OwnerReferences, isReplicaSet); i >= 0 && isDetached(pod) {
		return &pod.OwnerReferences[i]
	}
	return metav1.GetControllerOfNoCopy(pod)
}

func ownedBy(pod *corev1.Pod, uid types.UID) bool {
	owner := ownerOf(pod)
	return owner != nil && owner.UID == uid
}

// isReplica reports whether the pod is one of a number that its controller keeps up.
func isReplica(pod *corev1.Pod) bool {
	owner := ownerOf(pod)
	return owner != nil && (isReplicaSet(*owner) || owner.Kind == "StatefulSet")
}

func isDeployment(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "apps/v1" && owner.Kind == "Deployment"
}

func isReplicaSet(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "apps/v1" && owner.Kind == "ReplicaSet"
}

func isActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !kube.PodFinished(pod) }

func isSurging(pod *corev1.Pod) bool { return isActive(pod) && isDetached(pod) }

func isReady(pod *corev1.Pod) bool { return isActive(pod) && kube.PodReady(pod) }

func isCritical(pod *corev1.Pod) bool { return schedulinghelpers.PodPriority(pod) >= systemPriority }

func hasEmptyDir(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.EmptyDir != nil })
}

// matches follows the eviction API: an empty selector matches every pod, and a
// missing or invalid one matches none.
func matches(selector *metav1.LabelSelector, podLabels labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(podLabels)
}

// workload is the top of a pod's chain of built-in controllers.
type workload struct {
	kind, name string
	uid        types.UID
	controller types.UID // the first link of the chain
	onBlocked  string    // its OnBlockedAnnotation
	inBulk     bool      // that annotation is only a default
	operator   string    // the custom resource that owns any link of the chain
	// replicas is nil, and pods is empty, unless it is a kind that has replicas.
	replicas *int32
	pods     []*corev1.Pod
	detached []*corev1.Pod     // by a surge, and so not among pods
	labels   map[string]string // of the controller's template
	strategy appsv1.DeploymentStrategy
}

func (w workload) String() string { return w.kind + " " + w.name }

func (w workload) asController() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: w.kind, Name: w.name, UID: w.uid, Controller: new(true)}
}

// podsOn names the workload's active pods on a node.
func (w workload) podsOn(node string) (names []string) {
	for _, pod := range w.pods {
		if pod.Spec.NodeName == node && isActive(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// shortfall says how the workload falls short of full health, if it does. It
// counts pods, because a workload's status lags and a PDB's can mislead: one
// with a whole-number minAvailable expects only the pods that exist.
func (w workload) shortfall() string {
	if ready := countReady(w.pods); w.replicas != nil && ready < *w.replicas {
		return fmt.Sprintf("%s has %d of %d replicas Ready", w, ready, *w.replicas)
	}
	if pod := firstUnready(w.pods); pod != nil {
		return "pod " + pod.Name + " is not Ready"
	}
	return ""
}

func (r *reader) workloadOf(ctx context.Context, pod *corev1.Pod) (workload, error) {
	w := workload{kind: "Pod", name: pod.Name, operator: kube.OperatorOf(pod)}
	owner := ownerOf(pod)
	if owner == nil {
		return w, nil
	}
	w.kind, w.name, w.controller = owner.Kind, owner.Name, owner.UID
	switch {
	case isReplicaSet(*owner):
		return r.replicaSetWorkload(ctx, w, pod.Namespace)
	case owner.APIVersion == "apps/v1" && owner.Kind == "StatefulSet":
		set, err := named(ctx, r, r.client.AppsV1().StatefulSets(pod.Namespace), "statefulsets", pod.Namespace, owner.Name)
		if set == nil {
			return w, err
		}
		w.labels = set.Spec.Template.Labels
		return r.fill(ctx, w, set, set.Spec.Replicas, set.Spec.Selector, controlledBy(set))
	}
	return w, nil
}

func (r *reader) replicaSetWorkload(ctx context.Context, w workload, namespace string) (workload, error) {
	set, err := named(ctx, r, r.client.AppsV1().ReplicaSets(namespace), "replicasets", namespace, w.name)
	if set == nil {
		return w, err
	}
	w.labels = set.Spec.Template.Labels
	owner := metav1.GetControllerOfNoCopy(set)
	if owner == nil || !isDeployment(*owner) {
		return r.fill(ctx, w, set, set.Spec.Replicas, set.Spec.Selector, controlledBy(set))
	}
	w.operator = cmp.Or(w.operator, kube.OperatorOf(set))
	deployment, err := named(ctx, r, r.client.AppsV1().Deployments(namespace), "deployments", namespace, owner.Name)
	if deployment == nil {
		return w, err
	}
	w.kind, w.name, w.strategy = owner.Kind, owner.Name, deployment.Spec.Strategy
	return r.fill(ctx, w, deployment, deployment.Spec.Replicas, deployment.Spec.Selector, func(pod *corev1.Pod) bool {
		// In a rollout there are other ReplicaSets, each named for its hash.
		controller := metav1.GetControllerOfNoCopy(pod)
		return controller != nil && (controller.UID == set.UID || controller.Name == deployment.Name+"-"+pod.Labels[hashLabel])
	})
}

func (r *reader) fill(ctx context.Context, w workload, top metav1.Object, replicas *int32,
	selector *metav1.LabelSelector, owns func(*corev1.Pod) bool,
) (workload, error) {
	pods, err := r.podsSelected(ctx, top.GetNamespace(), selector)
	for _, pod := range pods {
		if isDetached(pod) {
			w.detached = append(w.detached, pod)
		} else if owns(pod) {
			w.pods = append(w.pods, pod)
		}
	}
	w.uid = top.GetUID()
	w.replicas = cmp.Or(replicas, new(int32(1)))
	w.onBlocked = top.GetAnnotations()[OnBlockedAnnotation]
	w.inBulk = w.onBlocked == top.GetAnnotations()[OnBlockedDefaultAnnotation]
	w.operator = cmp.Or(w.operator, kube.OperatorOf(top))
	return w, err
}

func countReady(pods []*corev1.Pod) int32 { return countFunc(pods, isReady) }

func countFunc[T any](items []T, counts func(T) bool) (n int32) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

func firstUnready(pods []*corev1.Pod) *corev1.Pod {
	for _, pod := range pods {
		if isActive(pod) && !isReady(pod) {
			return pod
		}
	}
	return nil
}

func controlledBy(owner metav1.Object) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, owner) }
}
