package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// probe is the outcome of a dry-run cordon. Success alone proves nothing, since
// a webhook may fail open, so the handler answers a marked one with a warning.
type probe struct {
	node     string
	answered bool
	err      error
}

func (g gatherer) probe(ctx context.Context, nodes []corev1.Node) probe {
	drainTaints := strings.Split(g.install.flag("drain-taints"), ",")
	// The API server would not ask about the cordon of a node that is out of service.
	i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return !gates.Cordoned(&node, drainTaints) && kube.NodeReady(&node) })
	if i < 0 {
		return probe{}
	}
	result := g.clientset.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(nodes[i].Name).
		Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{}).
		Body(fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}},"spec":{"unschedulable":true}}`, v1alpha1.ProbeAnnotation)).Do(ctx)
	answered := slices.ContainsFunc(result.Warnings(), func(w net.WarningHeader) bool { return w.Text == v1alpha1.ProbeWarning })
	return probe{node: nodes[i].Name, answered: answered, err: result.Error()}
}

func checkWebhook(f *Facts) []Finding {
	const unreachable = "check the pods, the certificate, and the path from the API server to port 9443"
	p := f.probe
	switch {
	case apierrors.IsNotFound(f.validating.err):
		return found(Fail, reapply, "ValidatingWebhookConfiguration %s is missing, so nothing is gated", f.install.Name)
	case apierrors.IsNotFound(f.mutating.err):
		return found(Fail, reapply, "MutatingWebhookConfiguration %s is missing, so overrides can name any author and Jobs are not steered", f.install.Name)
	case p.answered:
		return fine("a dry-run cordon of %s reached nodegate through the API server", p.node)
	case f.nodes.err != nil:
		return cannotTell(f.nodes.err)
	case p.node == "":
		return found(Unknown, "", "no node is Ready and schedulable, so there is none to try a cordon on")
	case p.err == nil:
		return found(Fail, unreachable+"; if you are in webhook.exemptUsers, run this as someone else",
			"a dry-run cordon of %s passed without reaching nodegate", p.node)
	// The API server has no other way of saying which webhook it could not call.
	case apierrors.IsInternalError(p.err) && strings.Contains(p.err.Error(), ".nodegate.dev"):
		return found(Fail, unreachable, "every cordon is being refused: %v", p.err)
	}
	return cannotTell(p.err)
}

func checkReplicas(f *Facts) []Finding {
	if f.pods.err != nil {
		return cannotTell(f.pods.err)
	}
	ready, nodes := readyPods(f.pods.value)
	inspect := fmt.Sprintf("kubectl -n %s describe pods -l %s=nodegate", f.install.Namespace, nameLabel)
	switch wanted := int(*f.install.Spec.Replicas); {
	case wanted == 0:
		return found(Fail, "set replicas=2", "the Deployment is scaled to zero")
	case ready == 0:
		return found(Fail, inspect, "no replica is Ready")
	case ready < wanted:
		return found(Warn, inspect, "%d of %d replicas are Ready", ready, wanted)
	case ready == 1:
		return found(Warn, "set replicas=2", "there is one replica, so the webhook is down whenever %s is", nodes[0])
	case len(nodes) == 1 && len(f.nodes.value) > 1:
		return found(Warn, "delete one pod, so that it is scheduled again", "all replicas are on %s", nodes[0])
	}
	return fine("%d Ready on %s", ready, words.Count(len(nodes), "node"))
}

func readyPods(pods []corev1.Pod) (ready int, nodes []string) {
	names := sets.New[string]()
	for i := range pods {
		pod := &pods[i]
		if pod.DeletionTimestamp == nil && kube.PodReady(pod) {
			ready++
			names.Insert(pod.Spec.NodeName)
		}
	}
	return ready, sets.List(names)
}

const expiresSoon = 7 * 24 * time.Hour

func (i install) certificateSecret() string {
	for _, volume := range i.Spec.Template.Spec.Volumes {
		if volume.Name == "tls" && volume.Secret != nil {
			return volume.Secret.SecretName
		}
	}
	return i.Name + "-tls"
}

func (g gatherer) certificate(ctx context.Context) ([]byte, error) {
	secret, err := g.clientset.CoreV1().Secrets(g.install.Namespace).Get(ctx, g.install.certificateSecret(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return secret.Data[corev1.TLSCertKey], nil
}

func checkCertificate(f *Facts) []Finding {
	secret, remedy := f.install.certificateSecret(), "see the server's log, and "+reapply
	if !f.install.selfManaged() {
		remedy = fmt.Sprintf("kubectl -n %s describe certificate %s, and check that cert-manager's cainjector runs", f.install.Namespace, f.install.Name)
	}
	if apierrors.IsNotFound(f.certificate.err) {
		return found(Fail, remedy, "Secret %s is missing, so no new replica can start", secret)
	}
	if unknown := cannotTell(f.certificate.err, client.IgnoreNotFound(f.validating.err), client.IgnoreNotFound(f.mutating.err)); unknown != nil {
		return unknown
	}
	chain, err := cert.ParseCertsPEM(f.certificate.value)
	if err != nil {
		return found(Fail, remedy, "Secret %s holds no certificate", secret)
	}
	bundles := f.caBundles()
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		if err := f.verify(chain, bundles[name]); err != nil {
			return found(Fail, remedy, "webhook %s does not accept the certificate: %v", name, err)
		}
	}
	left := chain[0].NotAfter.Sub(f.now)
	if left < expiresSoon {
		return found(Warn, remedy, "it expires at %s and has not been renewed", chain[0].NotAfter.Format(time.RFC3339))
	}
	return fine("trusted by %s, good for %s", words.Count(len(bundles), "webhook"), words.Count(int(left/(24*time.Hour)), "day"))
}

func (f *Facts) caBundles() map[string][]byte {
	bundles := map[string][]byte{}
	if f.validating.err == nil {
		for _, hook := range f.validating.value.Webhooks {
			bundles[hook.Name] = hook.ClientConfig.CABundle
		}
	}
	if f.mutating.err == nil {
		for _, hook := range f.mutating.value.Webhooks {
			bundles[hook.Name] = hook.ClientConfig.CABundle
		}
	}
	return bundles
}

// verify does what the API server does.
func (f *Facts) verify(chain []*x509.Certificate, caBundle []byte) error {
	options := x509.VerifyOptions{
		DNSName: f.install.Name + "." + f.install.Namespace + ".svc", CurrentTime: f.now,
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
	}
	options.Roots.AppendCertsFromPEM(caBundle)
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}
