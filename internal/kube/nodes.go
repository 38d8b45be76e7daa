// Package kube answers the questions about Kubernetes' own objects that several
// packages ask, so that each has one answer.
package kube

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// NodeCondition is the zero value if the node reports none of that kind.
func NodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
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

// NewerVersion compares resource versions of one kind. Anything is newer than none.
func NewerVersion(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0 || version != "" && than == ""
}
