package defaults

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
)

type fixedPolicy struct{ policy *gates.Policy }

func (f fixedPolicy) Policy() *gates.Policy { return f.policy }

type workload struct {
	metav1.PartialObjectMetadata
	podLabels map[string]string
}

const testPolicy = `
defaults:
  - annotations: {a: first}
    namespaceSelector: enrolled=true
    excludeNamespaces: [excluded]
    optOutLabel: opt-out
    kinds: [Deployment]
  - annotations: {a: second, b: second}
    namespaceSelector: enrolled=true
  - annotations: {nodegate.dev/on-blocked: delete}
    namespaceSelector: kubernetes.io/metadata.name=stateless
`

func TestWhatIsAdded(t *testing.T) {
	operator := []metav1.OwnerReference{{APIVersion: "ceph.rook.io/v1", Kind: "CephCluster", Name: "ceph"}}
	pdb := func(app string, owners []metav1.OwnerReference) *policyv1.PodDisruptionBudget {
		return &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "stateless", Name: app, OwnerReferences: owners},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
		}
	}
	namespace := func(name, enrolled string) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"enrolled": enrolled, corev1.LabelMetadataName: name}}}
	}
	policy, err := gates.Parse([]byte(testPolicy))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	// The cache is empty, as it is for a namespace that was made a moment ago.
	filler := &Filler{policies: fixedPolicy{policy}, cached: fake.NewClientBuilder().Build(), live: fake.NewClientBuilder().WithObjects(
		namespace("apps", "true"), namespace("excluded", "true"), namespace("other", "false"), namespace("stateless", ""),
		pdb("web", nil), pdb("osd", operator)).Build()}

	type annotations = map[string]string
	both, second := annotations{"a": "first", "b": "second"}, annotations{"a": "second", "b": "second"}
	for name, test := range map[string]struct {
		change func(*workload)
		want   annotations
	}{
		"the first entry wins":      {func(*workload) {}, both},
		"an empty value is a value": {func(w *workload) { w.Annotations = annotations{"a": ""} }, annotations{"b": "second"}},
		"another kind":              {func(w *workload) { w.Kind = "DaemonSet" }, second},
		"an excluded namespace":     {func(w *workload) { w.Namespace = "excluded" }, second},
		"opted out":                 {func(w *workload) { w.Labels = annotations{"opt-out": "true"} }, second},
		"not opted out":             {func(w *workload) { w.Labels = annotations{"opt-out": "false"} }, both},
		"not enrolled":              {func(w *workload) { w.Namespace = "other" }, annotations{}},
		"being deleted":             {func(w *workload) { w.DeletionTimestamp = new(metav1.Now()) }, annotations{}},
		"an operator's, other keys": {func(w *workload) { w.OwnerReferences = operator }, both},
		"on-blocked is marked as a default": {
			func(w *workload) { w.Namespace = "stateless" },
			annotations{drain.OnBlockedAnnotation: "delete", drain.OnBlockedDefaultAnnotation: "delete"},
		},
		"no on-blocked for an operator's workload": {func(w *workload) { w.Namespace, w.OwnerReferences = "stateless", operator }, annotations{}},
		"no on-blocked under an operator's PDB":    {func(w *workload) { w.Namespace, w.podLabels["app"] = "stateless", "osd" }, annotations{}},
	} {
		t.Run(name, func(t *testing.T) {
			w := &workload{PartialObjectMetadata: metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Namespace: "apps"}}}
			w.podLabels = map[string]string{"app": "web"}
			test.change(w)
			NewWithT(t).Expect(filler.Missing(t.Context(), &w.PartialObjectMetadata, w.podLabels)).To(Equal(test.want))
		})
	}
}
