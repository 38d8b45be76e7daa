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
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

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
