// Package defaults gives workloads the annotations of the policy's defaults.
// Admission adds them; a background pass sends existing workloads through it.
package defaults

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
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
	pass := &backfill{filler: filler, writer: mgr.GetClient(), limiter: flowcontrol.NewTokenBucketRateLimiter(workloadsPerSecond, pageSize)}
	if _, err := namespaces.AddEventHandler(kube.OnChange(pass.observeNamespace)); err != nil {
		return nil, fmt.Errorf("watching namespaces: %w", err)
	}
	return filler, mgr.Add(pass)
}

// Missing returns the annotations to add to a workload.
func (f *Filler) Missing(ctx context.Context, w *metav1.PartialObjectMetadata, podLabels map[string]string) (map[string]string, error) {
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
	if operatorManaged(w, podLabels, pdbs.Items) {
		delete(add, drain.OnBlockedAnnotation)
	} else {
		// An operator's PDB may come later, and only a person's choice may overrule it.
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

// missing returns the annotations that the entries would add. The first entry to name a key wins.
func missing(entries []gates.Defaults, w *metav1.PartialObjectMetadata, namespaceLabels map[string]string) map[string]string {
	add := map[string]string{}
	for _, entry := range slices.Backward(entries) {
		if !covers(&entry, w, namespaceLabels) {
			continue
		}
		for key, value := range entry.Annotations {
			if _, has := w.Annotations[key]; !has {
				add[key] = value
			}
		}
	}
	return add
}

func covers(entry *gates.Defaults, w *metav1.PartialObjectMetadata, namespaceLabels map[string]string) bool {
	return w.DeletionTimestamp == nil &&
		(len(entry.Kinds) == 0 || slices.Contains(entry.Kinds, gates.WorkloadKind(w.Kind))) &&
		entry.NamespaceSelector.Matches(namespaceLabels) &&
		!slices.Contains(entry.ExcludeNamespaces, w.Namespace) &&
		w.Labels[entry.OptOutLabel] != "true"
}

// operatorManaged tells whether an operator owns the workload, or a PDB over its pods.
func operatorManaged(w *metav1.PartialObjectMetadata, podLabels map[string]string, pdbs []policyv1.PodDisruptionBudget) bool {
	return kube.OperatorOf(w) != "" || slices.ContainsFunc(pdbs, func(pdb policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		return kube.OperatorOf(&pdb) != "" && (err != nil || selector.Matches(labels.Set(podLabels)))
	})
}
