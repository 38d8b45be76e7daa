// Package certs keeps the webhook's serving certificate fresh. It either issues
// and rotates one in a Secret, or reloads the files that cert-manager mounts.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Options says where the certificate comes from.
type Options struct {
	// Namespace and Name are the Service's. Name is also that of both webhook
	// configurations and, with "-tls" added, of the Secret.
	Namespace, Name string
	// Dir holds tls.crt and tls.key. Empty means self-managed.
	Dir string
}

// Source holds the certificate that this replica serves.
type Source struct {
	serving atomic.Pointer[tls.Certificate]
}

var errNoCertificate = errors.New("no serving certificate yet")

// Setup adds the upkeep of the certificate to mgr. It runs on every replica.
func Setup(mgr manager.Manager, opts Options) (*Source, error) {
	source := &Source{}
	upkeep, err := source.upkeep(mgr, opts)
	if err != nil {
		return nil, err
	}
	if err := metrics.Registry.Register(expiryCollector{source}); err != nil {
		return nil, fmt.Errorf("registering the certificate metric: %w", err)
	}
	return source, mgr.Add(upkeep)
}

func (s *Source) upkeep(mgr manager.Manager, opts Options) (manager.Runnable, error) {
	if opts.Dir != "" {
		return s.watchFiles(opts.Dir)
	}
	client, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making a client for certificates: %w", err)
	}
	return newRotator(client, opts, s), nil
}

// watchFiles serves the pair in dir. The watcher passes on only pairs that
// load, so a half-written or mismatched one leaves the last good pair in place.
func (s *Source) watchFiles(dir string) (*certwatcher.CertWatcher, error) {
	watcher, err := certwatcher.New(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return nil, fmt.Errorf("loading the certificate in %s: %w", dir, err)
	}
	watcher.RegisterCallback(func(cert tls.Certificate) { s.serving.Store(&cert) })
	return watcher, nil
}

// GetCertificate is for the field of that name in [tls.Config].
func (s *Source) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	cert := s.serving.Load()
	if cert == nil {
		return nil, errNoCertificate
	}
	return cert, nil
}

// Ready is a readiness check. It passes while there is an unexpired certificate to serve.
func (s *Source) Ready(*http.Request) error {
	cert := s.serving.Load()
	if cert == nil {
		return errNoCertificate
	}
	if time.Now().After(cert.Leaf.NotAfter) {
		return fmt.Errorf("the serving certificate expired at %s", cert.Leaf.NotAfter.Format(time.RFC3339))
	}
	return nil
}

var expiryDesc = prometheus.NewDesc("nodegate_certificate_expiry_timestamp_seconds",
	"When the certificate that this replica serves expires.", nil, nil)

// expiryCollector reports nothing until there is a certificate: zero would read as expired.
type expiryCollector struct{ source *Source }

func (expiryCollector) Describe(out chan<- *prometheus.Desc) { out <- expiryDesc }

func (c expiryCollector) Collect(out chan<- prometheus.Metric) {
	if cert := c.source.serving.Load(); cert != nil {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(cert.Leaf.NotAfter.Unix()))
	}
}

const (
	lifetime    = 365 * 24 * time.Hour
	renewBefore = lifetime / 3
	// backdate allows for an API server whose clock is behind ours.
	backdate = 24 * time.Hour

	caKey = "ca.crt"
)

// pair is a serving certificate with the CA that signed it.
type pair struct {
	cert tls.Certificate
	ca   *x509.Certificate
}

// issue makes the data of a Secret. Each CA signs once and its key is dropped,
// so nobody who reads the Secret later can mint another certificate.
func issue(opts Options, now time.Time) (map[string][]byte, error) {
	ca, signer, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "nodegate-ca"},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}, nil, nil)
	if err != nil {
		return nil, err
	}
	leaf, key, err := sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: opts.Name},
		NotBefore:   ca.NotBefore,
		NotAfter:    ca.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		// Loopback is for a replica that is reached by URL or through a port-forward.
		DNSNames:    []string{opts.serviceHost(), opts.serviceHost() + ".cluster.local", "localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}, ca, signer)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, fmt.Errorf("encoding a key: %w", err)
	}
	return map[string][]byte{caKey: encode(ca), corev1.TLSCertKey: encode(leaf), corev1.TLSPrivateKeyKey: keyPEM}, nil
}

// sign certifies a new key. With no parent the certificate signs itself.
func sign(template, parent *x509.Certificate, signer *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("generating a key: %w", err)
	}
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, fmt.Errorf("signing a certificate: %w", err)
	}
	signed, err := x509.ParseCertificate(der)
	return signed, key, err
}

// load reads the data of a Secret, and fails unless the API server would accept it at now.
func load(data map[string][]byte, opts Options, now time.Time) (*pair, error) {
	if len(data) == 0 {
		return nil, errors.New("the Secret is empty")
	}
	serving, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	cas, err := cert.ParseCertsPEM(data[caKey])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", caKey, err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(cas[0])
	if _, err := serving.Leaf.Verify(x509.VerifyOptions{DNSName: opts.serviceHost(), Roots: roots, CurrentTime: now}); err != nil {
		return nil, err
	}
	return &pair{cert: serving, ca: cas[0]}, nil
}

func (p *pair) due(now time.Time) bool { return p.cert.Leaf.NotAfter.Sub(now) < renewBefore }

func (p *pair) equal(other *pair) bool {
	return other != nil && p.cert.Leaf.Equal(other.cert.Leaf) && p.ca.Equal(other.ca)
}

func (o Options) serviceHost() string { return o.Name + "." + o.Namespace + ".svc" }
func (o Options) secretName() string  { return o.Name + "-tls" }

func encode(certs ...*x509.Certificate) []byte {
	data, _ := cert.EncodeCertificates(certs...) // It writes to memory, which cannot fail.
	return data
}
