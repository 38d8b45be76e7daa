package doctor

import (
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/kube"
)

type permission = authorizationv1.ResourceAttributes

// needs lists what each enabled part of the server cannot work without.
func (i install) needs() []permission {
	var all []permission
	need := func(p permission, verbs ...string) {
		for _, p.Verb = range verbs {
			all = append(all, p)
		}
	}
	ours := v1alpha1.GroupVersion.Group
	need(permission{Resource: "nodes"}, "list", "watch", "patch")
	need(permission{Resource: "pods"}, "get", "list", "watch")
	need(permission{Group: ours, Resource: "gateoverrides"}, "list", "watch")
	need(permission{Namespace: i.Namespace, Resource: "configmaps", Name: admission.PolicyName}, "watch")
	need(permission{Namespace: i.Namespace, Resource: "configmaps", Name: admission.StateName}, "update")
	need(permission{Namespace: i.Namespace, Group: "coordination.k8s.io", Resource: "leases", Name: i.Name}, "update")
	need(permission{Group: "apps", Resource: "daemonsets"}, "watch")
	need(permission{Group: "batch", Resource: "jobs"}, "watch")
	need(permission{Group: "admissionregistration.k8s.io", Resource: "validatingwebhookconfigurations", Name: i.Name}, "patch")
	need(permission{Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations", Name: i.Name}, "patch")
	if i.selfManaged() {
		need(permission{Namespace: i.Namespace, Resource: "secrets", Name: i.certificateSecret()}, "watch", "update")
	}
	if i.upgrades() {
		need(permission{Group: ours, Resource: "clusterupgrades"}, "list", "watch", "create", "patch")
		need(permission{Group: ours, Resource: "clusterupgrades", Subresource: "status"}, "update")
		need(permission{Resource: "pods", Subresource: "eviction"}, "create")
		need(permission{Resource: "pods"}, "patch", "delete")
		need(permission{Group: "policy", Resource: "poddisruptionbudgets"}, "list")
		need(permission{Group: "apps", Resource: "deployments"}, "get")
		need(permission{Group: "apps", Resource: "replicasets"}, "get")
		need(permission{Namespace: i.Namespace, Group: "batch", Resource: "jobs"}, "watch", "create", "delete")
	}
	if i.addsDefaults() {
		need(permission{Resource: "namespaces"}, "watch")
		for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
			need(permission{Group: "apps", Resource: resource}, "list", "patch")
		}
	}
	return all
}

func (g gatherer) deniedPermissions(ctx context.Context) ([]string, error) {
	var denied []string
	user := kube.AccountUser(g.install.Namespace, g.install.Spec.Template.Spec.ServiceAccountName)
	for _, p := range g.install.needs() {
		review, err := g.clientset.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: kube.ImpliedGroups(user), ResourceAttributes: &p},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			denied = append(denied, p.Verb+" "+strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/"))
		}
	}
	return slices.Compact(denied), nil
}

func checkPermissions(f *Facts) []Finding {
	account := f.install.Spec.Template.Spec.ServiceAccountName
	if len(f.denied.value) > 0 {
		return found(Fail, reapply, "service account %s may not %s", account, firstFew(f.denied.value))
	}
	return orFine(cannotTell(f.denied.err), "service account %s has all %d rights that were tried", account, len(f.install.needs()))
}
