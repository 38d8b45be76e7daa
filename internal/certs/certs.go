// Package certs keeps the webhook's serving certificate fresh. It either issues
// and rotates one in a Secret, or reloads the files that cert-manager mounts.
package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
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
