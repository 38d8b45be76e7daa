package recovery

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/nodegate/nodegate/internal/kube"
)

// whyUnready is the reason that a pod gives. Why its sandbox or a volume is not set up, the kubelet tells only in Events.
func (t *Tracker) whyUnready(ctx context.Context, s *scene, pod *corev1.Pod) string {
	// A pod's status is stale while its kubelet is silent.
	if node := kube.NodeNamed(s.cluster, pod.Spec.NodeName); node != nil && !kube.NodeReady(node) {
		return "its node " + node.Name + " is not Ready"
	}
	if !isBeingSetUp(pod) {
		return statedReason(pod)
	}
	selector := fields.Set{"involvedObject.uid": string(pod.UID), "type": corev1.EventTypeWarning, "source": "kubelet"}
	events, err := t.client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(events.Items) == 0 {
		return statedReason(pod)
	}
	latest := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	// Each attempt has another ID, which would make the same fault read as a new one.
	return because(latest.Reason, sandboxID.ReplaceAllString(latest.Message, ""))
}

var sandboxID = regexp.MustCompile(`rpc error: code = \w+ desc = | "[0-9a-f]{64}"`)

func isBeingSetUp(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending && waitingReason(pod) == ""
}

// statedReason is the one in the pod's status.
func statedReason(pod *corev1.Pod) string {
	if scheduled := kube.PodCondition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return because(scheduled.Reason, scheduled.Message)
	}
	if isBeingSetUp(pod) {
		return "it has not started on " + pod.Spec.NodeName
	}
	ready := kube.PodCondition(pod, corev1.PodReady)
	return cmp.Or(waitingReason(pod), because(pod.Status.Reason, pod.Status.Message), because(ready.Reason, ready.Message), "it is not Ready")
}

func waitingReason(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			return because(waiting.Reason, waiting.Message)
		}
	}
	return ""
}

func because(reason, message string) string {
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}
