// Package defaults gives workloads the annotations of the policy's defaults.
// Admission adds them; a background pass sends existing workloads through it.
package defaults

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
)

// PolicySource gives the live policy, or nil while there is none. The pointer changes when the policy does.
type PolicySource interface {
	Policy() *gates.Policy
}

// Filler tells which annotations a workload lacks.
type Filler struct {
	policies     PolicySource
	cached, live client.Reader
}

// Setup adds the background pass to mgr, and returns the Filler for the webhook.
func Setup(mgr manager.Manager, policies PolicySource) (*Filler, error) {
	filler := &Filler{policies: policies, cached: mgr.GetCache(), live: mgr.GetAPIReader()}
	// Asking before the manager starts makes every replica cache namespaces, not only the leader.
	namespaces, err := mgr.GetCache().GetInformer(context.Background(), namespaceMetadata())
	if err != nil {
		return nil, fmt.Errorf("watching namespaces: %w", err)
	}
	pass := newBackfill(filler, mgr.GetClient())
	if _, err := namespaces.AddEventHandler(pass.namespaceHandler()); err != nil {
		return nil, fmt.Errorf("watching namespaces: %w", err)
	}
	return filler, mgr.Add(pass)
}

// Missing returns the annotations to add to a workload.
func (f *Filler) Missing(ctx context.Context, object *metav1.PartialObjectMetadata, podLabels map[string]string) (map[string]string, error) {
	w := &workload{PartialObjectMetadata: *object, podLabels: podLabels}
	namespace, err := f.namespace(ctx, w.Namespace)
	if err != nil {
		return nil, err
	}
	add := missing(entriesOf(f.policies.Policy()), w, namespace.Labels)
	onBlocked, adds := add[drain.OnBlockedAnnotation]
	if !adds {
		return add, nil
	}
	var pdbs policyv1.PodDisruptionBudgetList
	if err := f.live.List(ctx, &pdbs, client.InNamespace(w.Namespace)); err != nil {
		return nil, fmt.Errorf("listing the budgets of %s: %w", w.Namespace, err)
	}
	if guarded(w, pdbs.Items) {
		delete(add, drain.OnBlockedAnnotation)
	} else {
		// An operator's budget may come later, and only a person's choice may overrule it.
		add[drain.OnBlockedDefaultAnnotation] = onBlocked
	}
	return add, nil
}

// namespace falls back to the API server: a manifest often creates a namespace
// and its workloads faster than the cache follows.
func (f *Filler) namespace(ctx context.Context, name string) (*metav1.PartialObjectMetadata, error) {
	namespace, key := namespaceMetadata(), client.ObjectKey{Name: name}
	if f.cached.Get(ctx, key, namespace) == nil {
		return namespace, nil
	}
	if err := f.live.Get(ctx, key, namespace); err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", name, err)
	}
	return namespace, nil
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return namespace
}

func entriesOf(policy *gates.Policy) []gates.Defaults {
	if policy == nil {
		return nil
	}
	return policy.Defaults
}
