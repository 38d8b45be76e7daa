package drain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/nodegate/nodegate/drain/internal/placement"
	"github.com/nodegate/nodegate/internal/kube"
)

// systemPriority is that of system-cluster-critical, above any user's class.
const systemPriority = 2_000_000_000

// initialPlan evaluates a pod without regard to PDBs. The state is Evicting for a pod that has
// to go and may, if its PDB agrees.
func initialPlan(pod *corev1.Pod, node *corev1.Node, opts Options, late bool, now time.Time) plan {
	p := plan{pod: pod, Verdict: Verdict{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, EmptyDir: hasEmptyDir(pod)}}
	key := workloadKey(pod)
	p.Workload = key.Kind + " " + key.Name
	if reason, message := whyItStays(pod, opts, late); reason != "" {
		return p.is(Skipped, reason, message, "")
	}
	switch rule := pod.Annotations[RuleAnnotation]; {
	case kube.PodFinished(pod):
		p.ask = pod.DeletionTimestamp == nil
		return p.is(Gone, "", "has finished", "")
	case pod.DeletionTimestamp != nil:
		return terminating(p, node, opts, now)
	case rule == ruleWaitCompleted:
		return p.is(Waiting, ReasonRunsToEnd, "is allowed to finish, by its annotation "+RuleAnnotation, "")
	case rule != "" && rule != ruleSkip && rule != ruleEvict:
		return p.is(Blocked, ReasonBadAnnotation, fmt.Sprintf("has the annotation %s: %.40q", RuleAnnotation, rule), "set it to skip, wait-completed or evict")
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
	case pod.Annotations[RuleAnnotation] == ruleSkip:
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
	return kube.ToleratesCordon(&pod.Spec) || kube.LastWrite(pod, "nodeName") != nil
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

func isStatefulSet(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "apps/v1" && owner.Kind == "StatefulSet"
}

// workloadKey names the pod's workload without reading it.
func workloadKey(pod *corev1.Pod) placement.Workload {
	kind, name := "Pod", pod.Name
	if owner := ownerOf(pod); owner != nil {
		kind, name = kube.WorkloadOf(pod, owner)
	}
	return placement.Workload{Namespace: pod.Namespace, Kind: kind, Name: name}
}

func isActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !kube.PodFinished(pod) }

// isReplacedLater is true of a StatefulSet's pod that is shutting down: its replacement is made when it has gone.
func isReplacedLater(pod *corev1.Pod) bool {
	owner := ownerOf(pod)
	return pod.DeletionTimestamp != nil && pod.DeletionTimestamp.After(time.Now()) && owner != nil && isStatefulSet(*owner)
}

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
