package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/nodegate/nodegate/internal/kube"
)

// A surge detaches a pod by making its Deployment its controller. The ReplicaSet
// no longer counts it and starts another, while its Service and its PDB still
// do. The disruption controller sizes a PDB by the scale of each pod's
// controller, and finds the same Deployment either way, so the PDB demands as
// many pods as before. A pod with no controller would drop out of that sum. See
// getExpectedScale in https://github.com/kubernetes/kubernetes/blob/v1.34.3/pkg/controller/disruption/disruption.go.

// SurgeLabel is on each pod that is in the middle of a surge.
const SurgeLabel = "nodegate.dev/surging"

const (
	hashLabel       = appsv1.DefaultDeploymentUniqueLabelKey
	surgeAnnotation = "nodegate.dev/surge"

	// A drain shows that it lives by rewriting its surges' records. Pass has
	// longer than Run, because its caller decides when it runs.
	renewInterval = 10 * time.Second
	runLease      = time.Minute
	passLease     = 3 * time.Minute
	// unlabelledLease is the default timeout of the drains that renewed nothing.
	unlabelledLease = 30 * time.Minute
)

// isDetached reports whether the pod is in the middle of a surge.
func isDetached(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return controller != nil && isDeployment(*controller) && pod.Labels[SurgeLabel] != "" || isUnlabelled(pod)
}

// isUnlabelled recognises a pod that version 0.1.0 detached, by taking hashLabel off it.
func isUnlabelled(pod *corev1.Pod) bool {
	return pod.Labels[hashLabel] == "" && surgeOf(pod).Hash != "" &&
		metav1.GetControllerOfNoCopy(pod) == nil && slices.ContainsFunc(pod.OwnerReferences, isReplicaSet)
}

func (d *drainer) detach(ctx context.Context, p plan) error {
	change := recordPatch(p.pod, d.renewed(p.record))
	change.Metadata.Labels = map[string]*string{SurgeLabel: new("true")}
	owners := slices.Clone(p.pod.OwnerReferences)
	for i := range owners {
		owners[i].Controller = new(false)
	}
	change.Metadata.OwnerReferences = slices.Concat(owners, []metav1.OwnerReference{p.deployment})
	_, err := patchPod(ctx, d.client, p.pod, change)
	return err
}

// reattach leaves record behind, so that a failed surge is not tried again.
func reattach(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, record surgeRecord) error {
	owners := slices.DeleteFunc(slices.Clone(pod.OwnerReferences), isDeployment)
	set := slices.IndexFunc(owners, isReplicaSet)
	if set < 0 { // But for the surge, the pod would have been collected with its ReplicaSet.
		ctx, cancel := forWrite(ctx)
		defer cancel()
		return client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewRVDeletionPrecondition(pod.ResourceVersion))
	}
	owners[set].Controller = new(true)
	change := recordPatch(pod, record)
	change.Metadata.OwnerReferences = owners
	change.Metadata.Labels = map[string]*string{SurgeLabel: nil}
	if isUnlabelled(pod) {
		change.Metadata.Labels[hashLabel] = new(surgeOf(pod).Hash)
	}
	_, err := patchPod(ctx, client, pod, change)
	return err
}

// UndoSurges hands every surged pod on the node back to its ReplicaSet, which
// then removes the spare replica. It also clears the drain's notes from the
// pods and the node.
func UndoSurges(ctx context.Context, client kubernetes.Interface, node string) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		pods, err := liveReader(client).podsOn(ctx, node)
		for _, pod := range pods {
			if failure := UndoSurge(ctx, client, pod); !apierrors.IsNotFound(failure) {
				err = cmp.Or(err, failure)
			}
		}
		return err
	})
	if err = cmp.Or(err, unmarkNode(ctx, client, node, awaitedAnnotation, lineAnnotation)); err != nil {
		return fmt.Errorf("undoing surges on %s: %w", node, err)
	}
	return nil
}

// UndoSurge is [UndoSurges] for one pod. It fails with a conflict if the pod has
// changed since it was read, as it does when its drain renews the lease.
func UndoSurge(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return nil
	case isDetached(pod):
		return reattach(ctx, client, pod, surgeRecord{})
	case isMarked(pod) || pod.Annotations[surgeAnnotation] != "":
		change := annotate(pod, surgeAnnotation, nil)
		change.Metadata.Annotations[deleteMark] = nil
		change.Metadata.Labels = map[string]*string{SurgeLabel: nil}
		_, err := patchPod(ctx, client, pod, change)
		return err
	}
	return nil
}

// surgingPod is the PDB conflict of a pod that a surge has detached.
type surgingPod struct{ pdbConflict }

// followSurge evaluates a detached pod. Room in its PDB is never enough for it
// to go, since that room may have come from any pod under the PDB.
func (s surgingPod) followSurge(p plan, opts Options, now time.Time) plan {
	p.ask = false
	switch {
	case isUnlabelled(s.pod):
		return undoing(p, surgeRecord{}, "an earlier version of nodegate began it")
	case s.own.replicas == nil:
		return undoing(p, surgeRecord{}, "its ReplicaSet is gone")
	case !slices.ContainsFunc(s.own.detached, func(pod *corev1.Pod) bool { return pod.UID == s.pod.UID }):
		p.mayBlock = true // One of two watches lags.
		return p.is(Surging, ReasonBudgetTooTight, "stays until a replacement is Ready", "")
	}
	if slices.ContainsFunc(s.own.podsOn(s.pod.Spec.NodeName), surgeOf(s.pod).isDefeatedBy) {
		return cameBack(p, now)
	}
	if replaced := countReady(s.own.pods) >= *s.own.replicas; !replaced {
		return s.awaitReplacement(p, opts, now)
	}
	if evictable(s.pod, s.pdbs) {
		p.ask, p.step = true, stepFinishSurge
		return p.is(Surging, ReasonBudgetTooTight, "has a Ready replacement on another node", "")
	}
	if cause := s.temporaryCause(); cause != "" {
		return p.is(Surging, ReasonBudgetTooTight, "has a Ready replacement, but "+s.refusal()+" for now: "+cause, "")
	}
	return failing(p, now, surgeUseless, "the budget stayed at zero with one more pod")
}

// awaitReplacement waits to the end for a replacement that fails to start:
// giving up on it would lead on to deleting the last pod that works.
func (s surgingPod) awaitReplacement(p plan, opts Options, now time.Time) plan {
	deadline := surgeOf(s.pod).Since.Add(opts.SurgeTimeout)
	placed := func(pod *corev1.Pod) bool { return isActive(pod) && pod.Spec.NodeName != "" }
	// No other pod goes before the scheduler has spoken, however slow it is. A replacement that is never created holds them only so long.
	p.mayBlock = slices.ContainsFunc(s.own.pods, func(pod *corev1.Pod) bool { return isActive(pod) && !isJudged(pod) })
	if now.Before(deadline) && countFunc(s.own.pods, placed) < *s.own.replicas {
		p.mayBlock, p.reviewAt = true, deadline
	}
	// One pod that has a node and does not start outweighs any that lack a node.
	pods := slices.Clone(s.own.pods)
	sortFirst(pods, placed)
	replacement := firstUnready(pods)
	if replacement == nil {
		return p.is(Surging, ReasonBudgetTooTight, "stays until a replacement is Ready: "+s.own.shortfall(), "")
	}
	message := "stays until replacement " + replacement.Name + " is Ready"
	if scheduled := kube.PodCondition(replacement, corev1.PodScheduled); scheduled.Reason == corev1.PodReasonUnschedulable {
		if !now.Before(deadline) {
			return failing(p, now, surgeUnschedulable, "no node could take the replacement: "+oneLine(scheduled.Message, 200))
		}
		p.reviewAt = deadline
		return p.is(Surging, ReasonBudgetTooTight, message+", but no node can take it: "+oneLine(scheduled.Message, 200), "make room on another node")
	}
	for _, container := range slices.Concat(replacement.Status.InitContainerStatuses, replacement.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "" {
			return p.is(Surging, ReasonBudgetTooTight, message+": "+waiting.Reason, "")
		}
	}
	return p.is(Surging, ReasonBudgetTooTight, message, "")
}

func cameBack(p plan, now time.Time) plan {
	return failing(p, now, surgeCameBack, "its replacement was put on this node in spite of the cordon")
}

func failing(p plan, now time.Time, failure surgeFailure, detail string) plan {
	return undoing(p, surgeRecord{Since: now.UTC(), Failed: failure, Detail: detail}, detail)
}

func undoing(p plan, leave surgeRecord, why string) plan {
	p.ask, p.step, p.record, p.mayBlock = true, stepUndoSurge, leave, true
	return p.is(Surging, ReasonBudgetTooTight, "its surge is undone, as "+why, "")
}
