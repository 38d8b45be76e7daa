package gates

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodegate/nodegate/gates/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

// Defaults are annotations to add to the workloads of enrolled namespaces. An
// annotation that a workload already has is never changed.
type Defaults struct {
	// Annotations are the keys and values to add.
	Annotations map[string]string `json:"annotations"`
	// NamespaceSelector enrols namespaces by their labels. When absent, all are enrolled.
	NamespaceSelector Selector `json:"namespaceSelector,omitzero"`
	// ExcludeNamespaces names namespaces to leave alone even if selected.
	ExcludeNamespaces []string `json:"excludeNamespaces,omitempty"`
	// OptOutLabel is a label key. A workload on which it is "true" is left alone.
	OptOutLabel string `json:"optOutLabel,omitempty"`
	// Kinds limits the kinds of workload. When absent, all three are included.
	Kinds []WorkloadKind `json:"kinds,omitempty"`
}

// WorkloadKind is a kind of workload that can be given defaults.
type WorkloadKind string

// The kinds of workload.
const (
	Deployment  WorkloadKind = "Deployment"
	StatefulSet WorkloadKind = "StatefulSet"
	DaemonSet   WorkloadKind = "DaemonSet"
)

func (WorkloadKind) choices() []string { return namesOf(Deployment, StatefulSet, DaemonSet) }

func (d *Defaults) validate(at decode.Field) {
	if len(d.Annotations) == 0 {
		at.Child("annotations").Problem("is required")
	}
	for _, key := range slices.Sorted(maps.Keys(d.Annotations)) {
		validateKey(at.Child("annotations"), key)
	}
	for i, namespace := range d.ExcludeNamespaces {
		validateNamespace(at.Child("excludeNamespaces").Index(i), namespace)
	}
	if d.OptOutLabel != "" {
		validateKey(at.Child("optOutLabel"), d.OptOutLabel)
	}
	refuseEmpty(at.Child("kinds"), d.Kinds, "leave it out for all kinds")
}

func validateKey(at decode.Field, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		at.Problem("%s is not a label or annotation key, such as example.com/name", words.Quote(key))
	}
}

func validateNamespace(at decode.Field, name string) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		at.Problem("%s is not a namespace's name", words.Quote(name))
	}
}
