package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GateOverride forces gates open or closed for a time.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nodegate
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.spec.state`
// +kubebuilder:printcolumn:name=Gates,type=string,JSONPath=`.spec.gates`
// +kubebuilder:printcolumn:name=Nodes,type=string,JSONPath=`.spec.nodes`
// +kubebuilder:printcolumn:name=From,type=string,JSONPath=`.spec.from`
// +kubebuilder:printcolumn:name=Until,type=string,JSONPath=`.spec.until`
// +kubebuilder:printcolumn:name=Author,type=string,JSONPath=`.spec.author`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.spec.reason`
type GateOverride struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GateOverrideSpec `json:"spec"`
}

// OverrideState is the state that an override forces.
//
// +kubebuilder:validation:Enum=Open;Closed
type OverrideState string

// The states of an override. Closed is a freeze, and wins over Open.
const (
	OverrideOpen   OverrideState = "Open"
	OverrideClosed OverrideState = "Closed"
)

// GateOverrideSpec says which gates are forced, for which nodes, when and why.
//
// +kubebuilder:validation:XValidation:rule="!has(self.from) || self.from < self.until",message="until must be after from"
type GateOverrideSpec struct {
	// State is Open to let maintenance through, or Closed to freeze it. Closed wins.
	State OverrideState `json:"state"`
	// Gates are names from the policy. Absent means every gate.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=set
	Gates []string `json:"gates,omitempty"`
	// Nodes are node names. Absent means every node.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	Nodes []string `json:"nodes,omitempty"`
	// From is when the override begins. Absent means at once.
	From *metav1.Time `json:"from,omitempty"`
	// Until is when the override ends.
	Until metav1.Time `json:"until"`
	// Reason is shown in refusals, Events and notifications.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Reason string `json:"reason"`
	// Author is the user who last changed the spec. Admission sets it; a value given here is replaced.
	Author string `json:"author,omitempty"`
}

// GateOverrideList is a list of GateOverrides.
//
// +kubebuilder:object:root=true
type GateOverrideList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GateOverride `json:"items"`
}
