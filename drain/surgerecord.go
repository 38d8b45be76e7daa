package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/kube"
)

// surgeRecord is kept on the pod, in the same write as what it records.
type surgeRecord struct {
	Since time.Time `json:"since,omitzero"` // when the surge began, or failed
	// Siblings are the workload's pods that were on the node before the surge.
	Siblings     []string  `json:"siblings,omitempty"`
	Renewed      time.Time `json:"renewed,omitzero"`
	LeaseSeconds int       `json:"leaseSeconds,omitempty"`
	// Optional is set if no PDB demands the surge; see keepServing.
	Optional bool `json:"optional,omitempty"`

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

// isDefeatedBy reports whether a pod of that name, of the same workload and on the same node, means that the surge has failed.
func (r surgeRecord) isDefeatedBy(pod string) bool {
	return !r.Optional && !slices.Contains(r.Siblings, pod)
}

// isFurtherInSurge compares two readings of one pod.
func isFurtherInSurge(pod, other *corev1.Pod) bool {
	return isDetached(pod) && !isDetached(other) || surgeOf(pod).Failed != "" && surgeOf(pod).Since.After(surgeOf(other).Since)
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
		if kube.IsUnauthorized(err) {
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
