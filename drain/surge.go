package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// A surge takes hashLabel off a pod. Its ReplicaSet no longer counts it and
// starts another, while its Service and its budget still do. When the
// replacement is Ready the budget has a pod to spare, and an ordinary eviction
// ends the surge. Putting the label back undoes it.
const (
	hashLabel       = appsv1.DefaultDeploymentUniqueLabelKey
	surgeAnnotation = "nodegate.dev/surge"
)

// surgeRecord is kept on the pod, in the same write as what it records.
type surgeRecord struct {
	Hash   string       `json:"hash,omitempty"`
	Since  time.Time    `json:"since,omitzero"` // when the surge began, or failed
	Failed surgeFailure `json:"failed,omitempty"`
	Detail string       `json:"detail,omitempty"`
}

type surgeFailure string

const (
	surgeUnschedulable surgeFailure = "Unschedulable"
	surgeUseless       surgeFailure = "BudgetStillZero"
)

func surgeOf(pod *corev1.Pod) (record surgeRecord) {
	if text := pod.Annotations[surgeAnnotation]; text == "" || json.Unmarshal([]byte(text), &record) != nil {
		return surgeRecord{}
	}
	return record
}

// failedSurge is the record of a surge that failed in the drain that began then.
// One that a killed drain left behind says nothing about the cluster as it is
// now, and must not send the pod straight on to be deleted.
func failedSurge(pod *corev1.Pod, began time.Time) surgeRecord {
	if record := surgeOf(pod); record.Failed != "" && !record.Since.Before(began) {
		return record
	}
	return surgeRecord{}
}

// isDetached reports whether the pod is in the middle of a surge.
func isDetached(pod *corev1.Pod) bool {
	return pod.Labels[hashLabel] == "" && surgeOf(pod).Hash != "" &&
		metav1.GetControllerOfNoCopy(pod) == nil && slices.ContainsFunc(pod.OwnerReferences, isReplicaSet)
}

// surgeObstacle says why a surge cannot work, if that is known.
func (s standoff) surgeObstacle(failed surgeRecord) string {
	unlabelled := s.pod.DeepCopy()
	delete(unlabelled.Labels, hashLabel)
	budget := s.budgets[0]
	switch {
	case failed.Failed != "":
		return failed.Detail
	case s.own.kind != "Deployment" || s.pod.Labels[hashLabel] == "":
		return "only a Deployment's pods can surge"
	case s.own.strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate"
	case !surges(s.own.strategy.RollingUpdate):
		return "its maxSurge is 0"
	case !s.computable():
		return "one more pod would not help"
	case !matches(budget.Spec.Selector, unlabelled):
		return "the budget selects on " + hashLabel
	case budget.Status.DesiredHealthy > budget.Status.CurrentHealthy:
		return fmt.Sprintf("the budget wants %d pods and there are %d", budget.Status.DesiredHealthy, budget.Status.CurrentHealthy)
	}
	if volume := tyingVolume(s.pod, s.claims); volume != "" {
		return "volume " + volume + " cannot be shared with a pod on another node"
	}
	return ""
}

func surges(update *appsv1.RollingUpdateDeployment) bool {
	if update == nil || update.MaxSurge == nil {
		return true
	}
	extra, err := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, 1, true)
	return err == nil && extra > 0
}

// followSurge judges a detached pod whose budget is still zero. A replacement
// that fails to start is waited for to the end: giving up on it would lead on
// to deleting the last pod that works.
func (s standoff) followSurge(p plan, opts Options, now time.Time) plan {
	// One pod that has a node and does not start outweighs any that lack a node.
	pods := slices.Clone(s.own.pods)
	sortFirst(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	cause, replacement := s.passingCause(), firstUnready(pods)
	if cause == "" {
		return undoing(p, now, surgeUseless, "the budget stayed at zero with one more pod")
	}
	if cause == catchingUp {
		return p.is(Surging, ReasonBudgetTooTight, "has a Ready replacement, which its budget has yet to count", "")
	}
	if replacement == nil {
		return p.is(Surging, ReasonBudgetTooTight, s.refusal()+" until a replacement is Ready: "+cause, "")
	}
	message := s.refusal() + " until replacement " + replacement.Name + " is Ready"
	if scheduled := condition(replacement, corev1.PodScheduled); scheduled.Reason == corev1.PodReasonUnschedulable {
		p.reviewAt = surgeOf(s.pod).Since.Add(opts.SurgeTimeout)
		if !now.Before(p.reviewAt) {
			return undoing(p, now, surgeUnschedulable, "no node could take the replacement: "+oneLine(scheduled.Message, 200))
		}
		return p.is(Surging, ReasonBudgetTooTight, message+", but no node can take it: "+oneLine(scheduled.Message, 200), "make room on another node")
	}
	for _, container := range slices.Concat(replacement.Status.InitContainerStatuses, replacement.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "" {
			return p.is(Surging, ReasonBudgetTooTight, message+": "+waiting.Reason, "")
		}
	}
	return p.is(Surging, ReasonBudgetTooTight, message, "")
}

func undoing(p plan, now time.Time, failure surgeFailure, detail string) plan {
	p.step, p.failure = stepUndoSurge, surgeRecord{Since: now.UTC(), Failed: failure, Detail: detail}
	return p.is(Surging, ReasonBudgetTooTight, "its surge is undone, as "+detail, "")
}

func detach(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, now time.Time) error {
	return reparent(ctx, client, pod, nil, surgeRecord{Hash: pod.Labels[hashLabel], Since: now.UTC()})
}

// reattach leaves record behind, so that a failed surge is not tried again.
func reattach(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, record surgeRecord) error {
	return reparent(ctx, client, pod, new(surgeOf(pod).Hash), record)
}

// reparent keeps the ReplicaSet as an owner even while it is not the
// controller, so that deleting the Deployment still collects the pod.
func reparent(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, hash *string, record surgeRecord) error {
	change := annotate(pod, surgeAnnotation, nil)
	if record != (surgeRecord{}) {
		text, err := json.Marshal(record)
		if err != nil {
			return err
		}
		change = annotate(pod, surgeAnnotation, new(string(text)))
	}
	change.Metadata.Labels = map[string]*string{hashLabel: hash}
	owners := slices.Clone(pod.OwnerReferences)
	owners[slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == ownerOf(pod).UID })].Controller = new(hash != nil)
	change.Metadata.OwnerReferences = owners
	_, err := patchPod(ctx, client, pod, change)
	return err
}

// UndoSurges hands every surged pod on the node back to its ReplicaSet, which
// then removes the spare replica. It also clears the drain's notes from pods.
func UndoSurges(ctx context.Context, client kubernetes.Interface, node string) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		pods, err := liveReader(client).podsOn(ctx, node)
		for _, pod := range pods {
			if failure := restore(ctx, client, pod); !apierrors.IsNotFound(failure) {
				err = cmp.Or(err, failure)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("undoing surges on %s: %w", node, err)
	}
	return nil
}

func restore(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return nil
	case isDetached(pod):
		return reattach(ctx, client, pod, surgeRecord{})
	case isMarked(pod) || pod.Annotations[surgeAnnotation] != "":
		change := annotate(pod, surgeAnnotation, nil)
		change.Metadata.Annotations[deleteMark] = nil
		_, err := patchPod(ctx, client, pod, change)
		return err
	}
	return nil
}
