// Package v1alpha1 holds the cluster-scoped kinds of the nodegate.dev API group.
//
// +kubebuilder:object:generate=true
// +groupName=nodegate.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "nodegate.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ClusterUpgrade{}, &ClusterUpgradeList{},
		&UpgradeSchedule{}, &UpgradeScheduleList{},
		&GateOverride{}, &GateOverrideList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
