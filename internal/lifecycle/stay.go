// Package lifecycle follows each node that anybody has out of service. It sets Kubernetes' conditions
// for maintenance and drains on the Node, and tells the journal who had it, for how long, and what moved.
//
// stay.go decides from plain data, and a [Follower] reads and writes.
package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/nodecondition"
)

// stay is one node's time out of service.
type stay struct {
	// entries are the open ones, one for each holder.
	entries []journal.Entry
	// cordoned is set while the node is. The rest is about that cordon.
	cordoned bool
	// before counts each workload's pods on the node when it was first looked at. It is nil until then.
	before map[string]int
	// staying is the same at the last look.
	staying map[string]int
	// left is how many pods a drain would still move, and leaving is set once any has begun to go.
	left    int
	leaving bool
	// lookedAt is when the pods were last listed, and changedAt when they last differed.
	lookedAt, changedAt time.Time
}

// update brings the entries in line with the claims, and returns those that began or ended.
func (s *stay) update(node string, claims []gates.Claim, now time.Time) (changed []journal.Entry) {
	var open []journal.Entry
	for i := range claims {
		entry := journal.EntryOf(node, &claims[i], now)
		if known := slices.IndexFunc(s.entries, func(e journal.Entry) bool { return e.SameHolder(&entry) }); known >= 0 {
			entry = s.entries[known]
		} else {
			// What left before this holder came is not of its moving.
			changed, s.before = append(changed, entry), s.staying
		}
		open = append(open, entry)
	}
	for _, entry := range s.entries {
		if !slices.ContainsFunc(open, func(e journal.Entry) bool { return e.SameHolder(&entry) }) {
			entry.Until = now
			changed = append(changed, entry)
		}
	}
	s.entries = open
	return changed
}

// isDue slows down while nothing changes, since a node may be cordoned for months.
func (s *stay) isDue(now time.Time) bool {
	return s.cordoned && now.Sub(s.lookedAt) >= min(max(now.Sub(s.changedAt)/10, time.Second/2), time.Minute)
}

// see takes in the node's pods, and returns the entries of which more has moved.
func (s *stay) see(pods []*corev1.Pod, now time.Time) (changed []journal.Entry) {
	staying, left := map[string]int{}, 0
	for _, pod := range pods {
		if !isDrained(pod) {
			continue
		}
		if left++; pod.DeletionTimestamp == nil {
			staying[workloadOf(pod)]++
		}
	}
	if s.before == nil {
		s.before = staying
	}
	if left != s.left || s.changedAt.IsZero() {
		s.changedAt = now
	}
	s.staying, s.left, s.lookedAt = staying, left, now
	var moved []string
	for workload, had := range s.before {
		if staying[workload] < had {
			moved, s.leaving = append(moved, workload), true
		}
	}
	for i := range s.entries {
		entry := &s.entries[i]
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(entry.Moved, moved))))
		if entry.Kind == journal.Taken && len(all) > entry.MovedCount {
			entry.Moved, entry.MovedCount = all, len(all)
			changed = append(changed, *entry)
		}
	}
	return changed
}

// isDrained is true of the pods that a drain moves.
func isDrained(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
	isOurs := pod.Labels[v1alpha1.StepLabel] != ""
	return !isStatic && !isOurs && !kube.PodFinished(pod) && (owner == nil || owner.Kind != "DaemonSet") && pod.Annotations[drain.RuleAnnotation] != "skip"
}

func workloadOf(pod *corev1.Pod) string {
	kind, name := "Pod", pod.Name
	if owner := metav1.GetControllerOf(pod); owner != nil {
		kind, name = kube.WorkloadOf(pod, owner)
	}
	return kind + " " + pod.Namespace + "/" + name
}

var ownConditions = []corev1.NodeConditionType{corev1.NodeMaintenanceInProgress, corev1.NodeDrainInProgress, corev1.NodeDrained}

// conditions are those that the node should have. A node that is only contained is sick, and not in maintenance.
func (s *stay) conditions(node *corev1.Node) []corev1.NodeCondition {
	i := slices.IndexFunc(s.entries, func(e journal.Entry) bool { return e.Kind == journal.Taken })
	if i < 0 {
		return nil
	}
	holder := &s.entries[i]
	message := "taken by " + holder.Who()
	if holder.Reason != "" {
		message += ": " + holder.Reason
	}
	conditions := []corev1.NodeCondition{nodecondition.True(corev1.NodeMaintenanceInProgress, "Taken", message)}
	had := func(kind corev1.NodeConditionType) bool {
		return kube.NodeCondition(node, kind).Status == corev1.ConditionTrue
	}
	draining, drained := nodecondition.True(corev1.NodeDrainInProgress, "PodsLeaving", message), nodecondition.True(corev1.NodeDrained, "NoPodsLeft", message)
	switch isSeen := s.before != nil; {
	case !s.cordoned:
	case isSeen && s.left == 0, !isSeen && had(corev1.NodeDrained):
		conditions = append(conditions, drained)
	case s.leaving || holder.Operation.IsOwnWork() || had(corev1.NodeDrainInProgress):
		conditions = append(conditions, draining)
	}
	return conditions
}
