package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
)

type permission = authorizationv1.ResourceAttributes

// needs lists what each enabled part of the server cannot work without.
func (i install) needs() []permission {
	var all []permission
	need := func(p permission, verbs ...string) {
		for _, verb := range verbs {
			p.Verb = verb
			all = append(all, p)
		}
	}
	ours := v1alpha1.GroupVersion.Group
	need(permission{Resource: "nodes"}, "list", "watch", "patch")
	need(permission{Resource: "nodes", Subresource: "status"}, "patch")
	need(permission{Namespace: i.Namespace, Resource: "configmaps", Name: journal.Name}, "update")
	need(permission{Resource: "pods"}, "get", "list", "watch")
	need(permission{Group: ours, Resource: "gateoverrides"}, "list", "watch")
	need(permission{Namespace: i.Namespace, Resource: "configmaps", Name: admission.PolicyName}, "watch")
	need(permission{Namespace: i.Namespace, Resource: "configmaps", Name: admission.StateName}, "update")
	need(permission{Namespace: i.Namespace, Group: "coordination.k8s.io", Resource: "leases", Name: i.Name}, "update")
	need(permission{Namespace: i.Namespace, Resource: "configmaps", Name: noderecord.Name}, "watch", "update")
	need(permission{Group: "apps", Resource: "daemonsets"}, "get", "watch")
	need(permission{Group: "apps", Resource: "deployments", Subresource: "scale"}, "get")
	need(permission{Group: "batch", Resource: "jobs"}, "watch")
	need(permission{Group: "admissionregistration.k8s.io", Resource: "validatingwebhookconfigurations", Name: i.Name}, "patch")
	need(permission{Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations", Name: i.Name}, "patch")
	if i.selfManaged() {
		need(permission{Namespace: i.Namespace, Resource: "secrets", Name: i.certificateSecret()}, "watch", "update")
	}
	if i.upgrades() {
		need(permission{Group: ours, Resource: "clusterupgrades"}, "list", "watch", "create", "patch")
		need(permission{Group: ours, Resource: "clusterupgrades", Subresource: "status"}, "update")
		need(permission{Group: ours, Resource: "noderequests"}, "list", "watch", "patch")
		need(permission{Group: ours, Resource: "noderequests", Subresource: "status"}, "update")
		need(permission{Resource: "pods", Subresource: "eviction"}, "create")
		need(permission{Resource: "pods"}, "patch", "delete")
		need(permission{Namespace: i.Namespace, Resource: "pods"}, "create")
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
	for _, p := range g.install.needs() {
		allowed, err := g.serverMay(ctx, p)
		if err != nil {
			return nil, err
		}
		if !allowed {
			denied = append(denied, p.Verb+" "+strings.TrimSuffix(p.Resource+"/"+p.Subresource, "/"))
		}
	}
	return slices.Compact(denied), nil
}

func (g gatherer) serverMay(ctx context.Context, p permission) (bool, error) {
	user := kube.AccountUser(g.install.Namespace, g.install.Spec.Template.Spec.ServiceAccountName)
	review, err := g.clientset.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: kube.ImpliedGroups(user), ResourceAttributes: &p},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

func checkPermissions(f *Facts) []Finding {
	account := f.install.Spec.Template.Spec.ServiceAccountName
	findings := missingReads(f)
	if len(f.denied.value) > 0 {
		findings = append(findings, found(Fail, reapply, "service account %s may not %s", account, firstFew(f.denied.value))...)
	}
	return orFine(append(findings, cannotTell(f.denied.err, f.deniedReaders.err)...), "service account %s has all %d rights that were tried", account, len(f.install.needs()))
}

// hostPodRefusal returns why admission would refuse the host executor's pod, if
// it would. A dry run hears from policy engines as well as from Pod Security.
func (g gatherer) hostPodRefusal(ctx context.Context) (string, error) {
	if !g.install.upgrades() {
		return "", nil
	}
	// Asked first, because RBAC's refusal has the same code as admission's.
	review, err := g.clientset.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &permission{Namespace: g.install.Namespace, Verb: "create", Resource: "pods"}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	if !review.Status.Allowed {
		return "", errors.New("you may not create pods in " + g.install.Namespace + ", even as a dry run")
	}
	err = g.clientset.CoreV1().RESTClient().Post().Namespace(g.install.Namespace).Resource("pods").
		Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{}).Body(g.hostPod()).Do(ctx).Error()
	if apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) {
		return err.Error(), nil
	}
	return "", err
}

func (g gatherer) hostPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "nodegate-doctor", Labels: map[string]string{v1alpha1.StepLabel: "probe"}},
		Spec: corev1.PodSpec{
			HostPID: true,
			Containers: []corev1.Container{{
				Name:            "nodegate",
				Image:           g.install.flag("image"),
				Resources:       g.install.Spec.Template.Spec.Containers[0].Resources,
				SecurityContext: &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
			}},
		},
	}
}

// hostUsers names the schedules that will start runs with the host executor.
func (g gatherer) hostUsers(ctx context.Context) ([]string, error) {
	var schedules v1alpha1.UpgradeScheduleList
	if err := g.client.List(ctx, &schedules); err != nil {
		return nil, err
	}
	var names []string
	for i := range schedules.Items {
		spec := &schedules.Items[i].Spec
		if executor := spec.Template.Executor; executor.BuiltIn() && executor.SSH == nil && !spec.Suspend && spec.Mode != v1alpha1.ModeReport {
			names = append(names, schedules.Items[i].Name)
		}
	}
	return names, nil
}

func checkHostExecutor(f *Facts) []Finding {
	remedy := fmt.Sprintf("use another executor, or exempt the namespace; for Pod Security: "+
		"kubectl label namespace %s pod-security.kubernetes.io/enforce=privileged --overwrite", f.install.Namespace)
	switch {
	case !f.install.upgrades():
		return nil
	case f.hostPod.value == "":
		return orFine(cannotTell(f.hostPod.err), "namespace %s admits its privileged pod", f.install.Namespace)
	case len(f.hostUsers.value) > 0:
		return found(Fail, remedy, "schedule %s needs it, but %s", firstFew(f.hostUsers.value), f.hostPod.value)
	}
	return found(Warn, remedy, "it is the default executor, but %s", f.hostPod.value)
}
