package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/internal/words"
)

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
