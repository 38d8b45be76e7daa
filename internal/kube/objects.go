// Package kube answers the questions about Kubernetes' own objects that several
// packages ask, so that each has one answer.
package kube

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// NodeCondition is the zero value if the node reports none of that kind.
func NodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return node.Status.Conditions[i]
		}
	}
	return corev1.NodeCondition{}
}

// NodeReady is false of a node that has yet to report.
func NodeReady(node *corev1.Node) bool {
	return NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

const (
	// CordonOwnerAnnotation names who cordoned a Node, if [CordonManager] did.
	CordonOwnerAnnotation = "nodegate.dev/cordoned-by"
	// BreakGlassAnnotation keeps a cordon from the webhook, if a user who may create overrides gives it a new value in the same write.
	BreakGlassAnnotation = "nodegate.dev/break-glass"
	// CordonManager is the field manager of our cordons.
	CordonManager = "nodegate-drain"
)

// CordonOwner is empty unless the node's present cordon is one of ours. kubectl leaves the
// annotation behind when it uncordons, so a later cordon is told apart by the managed fields.
func CordonOwner(node *corev1.Node) string {
	owner := node.Annotations[CordonOwnerAnnotation]
	if owner == "" || !node.Spec.Unschedulable {
		return ""
	}
	if entry := LastWrite(node, "unschedulable"); entry != nil && entry.Manager != CordonManager {
		return ""
	}
	return owner
}

// LastWrite finds the API server's record of who set a field of the spec.
func LastWrite(object metav1.Object, field string) *metav1.ManagedFieldsEntry {
	for _, entry := range object.GetManagedFields() {
		var fields struct {
			Spec map[string]json.RawMessage `json:"f:spec"`
		}
		data, err := json.Marshal(entry.FieldsV1)
		if err == nil && json.Unmarshal(data, &fields) == nil && fields.Spec["f:"+field] != nil {
			return &entry
		}
	}
	return nil
}

// NodeAddress is where other nodes reach this one. Node names often do not resolve.
func NodeAddress(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if address.Type == kind {
				return address.Address
			}
		}
	}
	return ""
}

// OwnReasonPrefix begins the reason of each Node condition that we set. Other programs may set the same types.
const OwnReasonPrefix = "Nodegate"

// IsOwnCondition tells whether we have set it.
func IsOwnCondition(condition *corev1.NodeCondition) bool {
	return strings.HasPrefix(condition.Reason, OwnReasonPrefix)
}

// NewerVersion compares resource versions of one kind. Anything is newer than none.
func NewerVersion(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0 || version != "" && than == ""
}

// PodCondition is the zero value if the pod has none of that kind.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// PodReady goes by the condition alone, which a pod keeps for a while once it is being deleted.
func PodReady(pod *corev1.Pod) bool {
	return PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// PodFinished reports whether a pod has succeeded or failed.
func PodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// WorkloadOf is the pod's owner, or the Deployment behind it. That names each ReplicaSet after itself and the template's hash.
func WorkloadOf(pod *corev1.Pod, owner *metav1.OwnerReference) (kind, name string) {
	name, cut := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if cut && owner.APIVersion == "apps/v1" && owner.Kind == "ReplicaSet" {
		return "Deployment", name
	}
	return owner.Kind, owner.Name
}

// JobFinished reports whether a Job has completed or failed.
func JobFinished(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

// JobPaused reports whether a Job starts no pod as it is.
func JobPaused(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.Suspend, false) || ptr.Deref(job.Spec.Parallelism, 1) == 0
}

// OperatorOf names the custom resource that owns an object, or is empty. Only their groups have dots.
func OperatorOf(object metav1.Object) string {
	for _, owner := range object.GetOwnerReferences() {
		if strings.Contains(owner.APIVersion, ".") {
			return owner.Kind + " " + owner.Name
		}
	}
	return ""
}

// DaemonSelects reports whether a DaemonSet's template selects the node.
func DaemonSelects(spec *corev1.PodSpec, node *corev1.Node) (bool, error) {
	return nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity).Match(node)
}

// DaemonTolerates reports whether the node's taints let in a new pod of a DaemonSet.
// Its controller adds tolerations for those of the node's lifecycle.
func DaemonTolerates(spec *corev1.PodSpec, node *corev1.Node) bool {
	_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}, true)
	return !repelled
}

// DaemonWants reports whether a DaemonSet still wants a pod on the node. A taint keeps
// only a new pod off, and Kubernetes' own taints tell of a node that is not well yet.
func DaemonWants(set *appsv1.DaemonSet, node *corev1.Node, hasPod bool) bool {
	selected, err := DaemonSelects(&set.Spec.Template.Spec, node)
	return set.DeletionTimestamp == nil && (selected || err != nil) && (hasPod || DaemonTolerates(&set.Spec.Template.Spec, node))
}
