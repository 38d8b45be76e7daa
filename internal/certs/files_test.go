package certs

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
)

func mount(g Gomega, dir string, issuedAt time.Time, files ...string) map[string][]byte {
	data, err := issue(testOptions, issuedAt)
	g.Expect(err).NotTo(HaveOccurred())
	for _, file := range files {
		g.Expect(os.WriteFile(filepath.Join(dir, file), data[file], 0o600)).To(Succeed())
	}
	return data
}

func TestMountedFilesAreReloadedButNeverAMismatchedPair(t *testing.T) {
	g, dir, source := NewWithT(t), t.TempDir(), &Source{}
	serving := func() []byte { return encode(source.serving.Load().Leaf) }
	first := mount(g, dir, time.Now(), corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	watcher, err := source.watchFiles(dir)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(serving()).To(Equal(first[corev1.TLSCertKey]))

	second := mount(g, dir, time.Now(), corev1.TLSCertKey)
	g.Expect(watcher.ReadCertificate()).To(MatchError(ContainSubstring("does not match")))
	g.Expect(serving()).To(Equal(first[corev1.TLSCertKey]))

	go func() { _ = watcher.Start(t.Context()) }()
	g.Expect(os.WriteFile(filepath.Join(dir, corev1.TLSPrivateKeyKey), second[corev1.TLSPrivateKeyKey], 0o600)).To(Succeed())
	g.Eventually(serving, time.Minute).Should(Equal(second[corev1.TLSCertKey]))
}

func TestMissingFilesAreNamed(t *testing.T) {
	_, err := (&Source{}).watchFiles(t.TempDir())
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("tls.crt")))
}

func TestReadinessAndTheMetricFollowTheServedCertificate(t *testing.T) {
	g, dir, source := NewWithT(t), t.TempDir(), &Source{}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(expiryCollector{source})
	g.Expect(source.Ready(nil)).To(MatchError(errNoCertificate))
	g.Expect(registry.Gather()).To(BeEmpty())

	issuedAt := time.Now().Add(-2 * lifetime)
	mount(g, dir, issuedAt, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	g.Expect(source.watchFiles(dir)).Error().NotTo(HaveOccurred())
	g.Expect(source.Ready(nil)).To(MatchError(ContainSubstring("expired at")))
	families, err := registry.Gather()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(families[0].GetMetric()[0].GetGauge().GetValue()).To(BeEquivalentTo(issuedAt.Add(lifetime).Unix()))
}
