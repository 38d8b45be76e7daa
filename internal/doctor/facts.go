package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/kured"
)

const nameLabel = "app.kubernetes.io/name"

// read is a fact, or the reason that it is not known. One denied read then
// costs the checks that need it and no others.
type read[T any] struct {
	value T
	err   error
}

// Facts is all that the checks know.
type Facts struct {
	now     time.Time
	install install

	pods          read[[]corev1.Pod]
	nodes         read[[]corev1.Node]
	validating    read[*admissionv1.ValidatingWebhookConfiguration]
	mutating      read[*admissionv1.MutatingWebhookConfiguration]
	probe         probe
	certificate   read[[]byte]
	policy        read[*corev1.ConfigMap]
	published     read[*admission.Published]
	prometheus    read[[]corev1.Pod]
	denied        read[[]string]
	deniedReaders read[[]objectReader]
	hostPod       read[string]
	hostUsers     read[[]string]
	pdbs          read[[]policyv1.PodDisruptionBudget]
	overlaps      read[[]string]
	kureds        read[[]kured.Installation]
	machines      read[[]string]
	slotless      read[[]string]
	fleetlocks    read[[]string]
}

// install is nodegate's Deployment, whose name the release's other objects share.
type install struct{ *appsv1.Deployment }

// flag reads one of serve's flags, as the chart writes them.
func (i install) flag(name string) string {
	for _, container := range i.Spec.Template.Spec.Containers {
		for _, arg := range container.Args {
			if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
				return value
			}
		}
	}
	return ""
}

func (i install) upgrades() bool     { return i.flag("upgrader") != "false" }
func (i install) addsDefaults() bool { return i.flag("defaults") == "true" }
func (i install) selfManaged() bool  { return i.flag("cert-dir") == "" }

// gatherer reads the facts of one install.
type gatherer struct {
	clientset kubernetes.Interface
	client    client.Reader
	install   install
}

// Gather reads the facts about the install in a namespace. Its only writes are
// dry runs and access reviews. The client must know nodegate's kinds.
func Gather(ctx context.Context, clientset kubernetes.Interface, reader client.Reader, namespace string) (*Facts, error) {
	found, err := findInstall(ctx, clientset, namespace)
	if err != nil {
		return nil, err
	}
	g, f := gatherer{clientset, reader, found}, &Facts{install: found}
	registration, get := clientset.AdmissionregistrationV1(), metav1.GetOptions{}
	f.nodes.set(g.nodes(ctx))
	var reads sync.WaitGroup
	reads.Go(func() { f.pods.set(g.pods(ctx, namespace, metav1.FormatLabelSelector(found.Spec.Selector))) })
	reads.Go(func() { f.probe = g.probe(ctx, f.nodes.value) })
	reads.Go(func() { f.machines.set(g.machinesWithDrainTimeout(ctx, f.nodes.value)) })
	reads.Go(func() { f.validating.set(registration.ValidatingWebhookConfigurations().Get(ctx, found.Name, get)) })
	reads.Go(func() { f.mutating.set(registration.MutatingWebhookConfigurations().Get(ctx, found.Name, get)) })
	reads.Go(func() { f.certificate.set(g.certificate(ctx)) })
	reads.Go(func() {
		f.policy.set(clientset.CoreV1().ConfigMaps(namespace).Get(ctx, admission.PolicyName, get))
		f.deniedReaders.set(g.deniedReaders(ctx, f.policy))
	})
	reads.Go(func() { f.published.set(admission.ReadPublished(ctx, clientset, namespace)) })
	reads.Go(func() { f.prometheus.set(g.pods(ctx, metav1.NamespaceAll, nameLabel+"=prometheus")) })
	reads.Go(func() { f.denied.set(g.deniedPermissions(ctx)) })
	reads.Go(func() { f.hostPod.set(g.hostPodRefusal(ctx)); f.hostUsers.set(g.hostUsers(ctx)) })
	reads.Go(func() { f.pdbs.set(g.pdbs(ctx)); f.overlaps.set(g.overlaps(ctx, f.pdbs.value)) })
	reads.Go(func() { f.kureds.set(g.kureds(ctx)) })
	reads.Go(func() { f.slotless.set(g.slotlessNamespaces(ctx)) })
	reads.Go(func() { f.fleetlocks.set(g.fleetlocks(ctx)) })
	reads.Wait()
	f.now = time.Now()
	// An interrupt is not a finding about the cluster; a deadline is.
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return nil, err
	}
	return f, nil
}

func (r *read[T]) set(value T, err error) { r.value, r.err = value, err }

func findInstall(ctx context.Context, clientset kubernetes.Interface, namespace string) (install, error) {
	ours := metav1.ListOptions{LabelSelector: nameLabel + "=nodegate"}
	here, err := clientset.AppsV1().Deployments(namespace).List(ctx, ours)
	switch {
	case err != nil:
		return install{}, fmt.Errorf("looking for nodegate: %w", err)
	case len(here.Items) == 1:
		return install{&here.Items[0]}, nil
	case len(here.Items) > 1:
		return install{}, fmt.Errorf("namespace %s has %d nodegate Deployments; a cluster needs one", namespace, len(here.Items))
	}
	hint := "install the chart, or pass --namespace"
	if all, err := clientset.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, ours); err == nil && len(all.Items) > 0 {
		hint = "try --namespace " + all.Items[0].Namespace
	}
	return install{}, fmt.Errorf("nodegate is not installed in namespace %s: %s", namespace, hint)
}

func (g gatherer) pods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := g.clientset.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (g gatherer) nodes(ctx context.Context) ([]corev1.Node, error) {
	list, err := g.clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func nameOf(object metav1.Object) string {
	return strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}
