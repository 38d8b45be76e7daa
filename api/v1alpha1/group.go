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
		&NodeRequest{}, &NodeRequestList{},
		&GateOverride{}, &GateOverrideList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Labels and annotations on the Jobs of a run, and on their pods.
const (
	// RunLabel holds the name of the ClusterUpgrade.
	RunLabel = "nodegate.dev/run"
	// StepLabel says what the Job does: probe, prepare, snapshot, upgrade, reboot, create, remove or hook.
	StepLabel = "nodegate.dev/step"
	// TargetNodeAnnotation names the node that the Job works on. A node's name may be too long for a label.
	TargetNodeAnnotation = "nodegate.dev/target-node"
)

// UndoFinalizer turns the deletion of an unended run into an abort.
const UndoFinalizer = "nodegate.dev/undo"

// ScheduleLabel holds, on a ClusterUpgrade, the name of the UpgradeSchedule that started it.
const ScheduleLabel = "nodegate.dev/schedule"

// AuthorAnnotation names, on a ClusterUpgrade, the user who created it. The webhook writes it.
const AuthorAnnotation = "nodegate.dev/author"

// A dry-run cordon that adds ProbeAnnotation is answered with ProbeWarning. That
// tells a cordon which we allowed from one that failed open.
const (
	ProbeAnnotation = "nodegate.dev/doctor"
	ProbeWarning    = "nodegate answered"
)
