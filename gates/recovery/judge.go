package recovery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
)

// ownerOf names the workload of a pod that is meant to go on running. Static pods belong to their node, and have none.
func ownerOf(pod *corev1.Pod) (owner noderecord.Owner, counts bool) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || controller.Kind == "Node" || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways || pod.DeletionTimestamp != nil || kube.PodFinished(pod) {
		return owner, false
	}
	owner = noderecord.Owner{APIVersion: controller.APIVersion, Namespace: pod.Namespace}
	owner.Kind, owner.Name = kube.WorkloadOf(pod, controller)
	return owner, true
}

func isBuiltIn(owner noderecord.Owner) bool {
	return owner.APIVersion == appsv1.SchemeGroupVersion.String()
}

func isDaemonSet(owner noderecord.Owner) bool { return isBuiltIn(owner) && owner.Kind == "DaemonSet" }

func revisionOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], pod.Labels[appsv1.ControllerRevisionHashLabelKey])
}

func addPod(workload *noderecord.Workload, pod *corev1.Pod) {
	if !kube.PodReady(pod) {
		return
	}
	workload.Had++
	if revision := revisionOf(pod); !slices.Contains(workload.Revisions, revision) {
		workload.Revisions = append(workload.Revisions, revision)
	}
}

// summaryOf keeps what shortfall reads, so that a workload of thousands of pods fits in memory.
func summaryOf(pod *corev1.Pod) *corev1.Pod {
	summary := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels}, Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName}}
	summary.Status = pod.Status
	if kube.PodReady(pod) {
		summary.Status = corev1.PodStatus{Conditions: pod.Status.Conditions}
	}
	return summary
}

// shortfall is empty if a workload of the node is whole. Otherwise the witness, if there is one, is the pod that can best say why not.
func shortfall(workload *noderecord.Workload, node string, wants int, pods []*corev1.Pod) (lack string, witness *corev1.Pod) {
	var ready, excused int
	var unready []*corev1.Pod
	for _, pod := range pods {
		switch elsewhere := pod.Spec.NodeName != "" && pod.Spec.NodeName != node; {
		case kube.PodReady(pod):
			ready++
		case elsewhere && !slices.Contains(workload.Revisions, revisionOf(pod)):
			excused++
		default:
			unready = append(unready, pod)
		}
	}
	// A new template that fails on another node is the rollout's fault. It excuses only the pods that it has taken the place of.
	needed := min(workload.Had, wants, max(wants-excused, len(pods)-excused))
	if ready >= needed {
		return "", nil
	}
	lack = fmt.Sprintf("%s has %d of %d pods Ready", workload, ready, needed)
	if len(unready) == 0 {
		return lack + ", and no pod has been made for the rest", nil
	}
	// The one on the node says most, and then one that has found no node.
	return lack, slices.MaxFunc(unready, func(a, b *corev1.Pod) int { return cmp.Compare(relevance(a, node), relevance(b, node)) })
}

const maxFault = 400

func relevance(pod *corev1.Pod, node string) int {
	return slices.Index([]string{"", node}, pod.Spec.NodeName)
}

// lostLabels are those that a node had when it was taken, and lacks after a restart: a driver that failed to
// load, say, or a Node that registered afresh. A label with a new value, or on the same boot, is somebody's wish.
func lostLabels(taken *noderecord.Taken, node *corev1.Node) map[string]string {
	if taken.Boot == noderecord.BootOf(node) {
		return nil
	}
	lost := maps.Clone(taken.Labels)
	maps.DeleteFunc(lost, func(key, _ string) bool { return metav1.HasLabel(node.ObjectMeta, key) })
	return lost
}

// neededLabels names the lost labels with which a DaemonSet would want the node again. It is empty if they would not do.
func neededLabels(set *appsv1.DaemonSet, node *corev1.Node, lost map[string]string) []string {
	wantsWith := func(regained map[string]string) bool {
		relabelled := *node
		relabelled.Labels = labels.Merge(node.Labels, regained)
		return kube.DaemonWants(set, &relabelled, false)
	}
	if !wantsWith(lost) {
		return nil
	}
	needed := maps.Clone(lost)
	for _, key := range slices.Sorted(maps.Keys(lost)) {
		delete(needed, key)
		if !wantsWith(needed) {
			needed[key] = lost[key]
		}
	}
	return slices.Sorted(maps.Keys(needed))
}
