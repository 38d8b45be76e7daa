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
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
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

// surgeRecord is kept on the pod, in the same write as what it records.
type surgeRecord struct {
	Since time.Time `json:"since,omitzero"` // when the surge began, or failed
	// Siblings are the workload's pods that were on the node before the surge.
	Siblings     []string  `json:"siblings,omitempty"`
	Renewed      time.Time `json:"renewed,omitzero"`
	LeaseSeconds int       `json:"leaseSeconds,omitempty"`

	Failed surgeFailure `json:"failed,omitempty"`
	Detail string       `json:"detail,omitempty"`

	Hash string `json:"hash,omitempty"` // see isUnlabelled
}

type surgeFailure string

const (
	surgeUnschedulable surgeFailure = "Unschedulable"
	surgeUseless       surgeFailure = "BudgetStillZero"
	surgeCameBack      surgeFailure = "CameBack"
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
	controller := metav1.GetControllerOfNoCopy(pod)
	return controller != nil && isDeployment(*controller) && pod.Labels[SurgeLabel] != "" || isUnlabelled(pod)
}

// isUnlabelled recognises a pod that version 0.1.0 detached, by taking hashLabel off it.
func isUnlabelled(pod *corev1.Pod) bool {
	return pod.Labels[hashLabel] == "" && surgeOf(pod).Hash != "" &&
		metav1.GetControllerOfNoCopy(pod) == nil && slices.ContainsFunc(pod.OwnerReferences, isReplicaSet)
}

// SurgeLease is a drain's hold on a pod that it surges. The drain has died if
// Renewed stays the same for longer than Duration.
type SurgeLease struct {
	// Renewed is by the drain's clock.
	Renewed  time.Time
	Duration time.Duration
}

// SurgeLeaseOf returns false if the pod is not in the middle of a surge.
func SurgeLeaseOf(pod *corev1.Pod) (SurgeLease, bool) {
	record := surgeOf(pod)
	switch {
	case !isActive(pod) || !isDetached(pod):
		return SurgeLease{}, false
	case isUnlabelled(pod):
		return SurgeLease{Renewed: record.Since, Duration: unlabelledLease}, true
	}
	return SurgeLease{Renewed: record.Renewed, Duration: time.Duration(record.LeaseSeconds) * time.Second}, true
}

func (d *drainer) renewed(record surgeRecord) surgeRecord {
	record.Renewed, record.LeaseSeconds = time.Now().UTC(), int(d.lease.Seconds())
	return record
}

// renewSurges fails only for want of permission: the next pass tries again.
func (d *drainer) renewSurges(ctx context.Context, plans []plan) error {
	for i, p := range plans {
		lease, surging := SurgeLeaseOf(p.pod)
		if !surging || isUnlabelled(p.pod) || time.Since(lease.Renewed).Abs() < renewInterval {
			continue
		}
		pod, err := patchPod(ctx, d.client, p.pod, recordPatch(p.pod, d.renewed(surgeOf(p.pod))))
		if isUnauthorized(err) {
			return fmt.Errorf("renewing the surge of pod %s/%s: %w", p.Namespace, p.Name, err)
		} else if err == nil {
			plans[i].pod = pod
		}
	}
	return nil
}

// recordPatch removes the annotation if the record is empty.
func recordPatch(pod *corev1.Pod, record surgeRecord) *patch {
	if record.Since.IsZero() {
		return annotate(pod, surgeAnnotation, nil)
	}
	text, _ := json.Marshal(record) // Its fields all have a JSON form.
	return annotate(pod, surgeAnnotation, new(string(text)))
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
	if err = cmp.Or(err, unmarkNode(ctx, client, node, awaitedAnnotation)); err != nil {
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
