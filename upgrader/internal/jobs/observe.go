package jobs

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/kube"
)

// State is how far a Job has come.
type State string

// The states of a Job.
const (
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
)

// Observation is what a Job and its pods show.
type Observation struct {
	State State
	// Detail says why the Job is pending, or why it failed.
	Detail string
	// ExitCode is that of the container that made the Job fail, if one did.
	ExitCode int32
	// PendingSince is set while no pod of the Job has started yet.
	PendingSince time.Time
	// Message is the termination message: a report, a node's name, or the end of a failed container's log.
	Message string
	// MessageLost means that the pod which succeeded has been deleted.
	MessageLost bool
}

// Observe reads a Job's state from the Job and its pods.
func Observe(job *batchv1.Job, pods []corev1.Pod) Observation {
	var newest corev1.Pod
	if len(pods) > 0 {
		newest = slices.MaxFunc(pods, func(a, b corev1.Pod) int {
			return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
		})
	}
	ending := terminationState(&newest)
	switch end := endCondition(job); {
	case end != nil && end.Type == batchv1.JobComplete:
		if i := slices.IndexFunc(pods, hasSucceeded); i >= 0 {
			return Observation{State: Succeeded, Message: terminationState(&pods[i]).Message}
		}
		return Observation{State: Succeeded, MessageLost: true}
	case end != nil && ending.ExitCode != 0 && end.Reason != batchv1.JobReasonDeadlineExceeded:
		return Observation{State: Failed, Message: ending.Message, ExitCode: ending.ExitCode, Detail: fmt.Sprintf("exit code %d", ending.ExitCode)}
	case end != nil:
		return Observation{State: Failed, Message: ending.Message, Detail: end.Message}
	case job.Status.Failed > 0 || job.Status.Succeeded > 0 || slices.ContainsFunc(pods, hasStarted):
		return Observation{State: Running}
	}
	return Observation{State: Pending, PendingSince: job.CreationTimestamp.Time, Detail: whyPending(&newest)}
}

func endCondition(job *batchv1.Job) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func hasSucceeded(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }

// hasStarted looks at containers too: a pod is Pending while its init containers work.
func hasStarted(pod corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodPending && pod.Status.Phase != "" {
		return true
	}
	return slices.ContainsFunc(containerStatuses(&pod), func(status corev1.ContainerStatus) bool {
		return status.State.Running != nil
	})
}

// terminationState is the first container that failed, or else the last that left a message.
func terminationState(pod *corev1.Pod) corev1.ContainerStateTerminated {
	var last corev1.ContainerStateTerminated
	for _, status := range containerStatuses(pod) {
		switch end := status.State.Terminated; {
		case end == nil:
		case end.ExitCode != 0:
			return *end
		case end.Message != "":
			last = *end
		}
	}
	return last
}

func whyPending(pod *corev1.Pod) string {
	if pod.Name == "" {
		return "it has no pod"
	}
	if scheduled := kube.PodCondition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return "its pod cannot be scheduled: " + scheduled.Message
	}
	for _, status := range containerStatuses(pod) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Message != "" {
			return fmt.Sprintf("its container is waiting: %s: %s", waiting.Reason, waiting.Message)
		}
	}
	return "its pod has not started"
}

// EndTime is when a finished Job ended.
func EndTime(job *batchv1.Job) time.Time { return endCondition(job).LastTransitionTime.Time }
