package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/util/cert"
	clocktesting "k8s.io/utils/clock/testing"
	"pgregory.net/rapid"
)

var (
	testOptions = Options{Namespace: "ops", Name: "gate"}
	secrets     = corev1.SchemeGroupVersion.WithResource("secrets")
	validating  = admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
)

// release is what the chart installs, on a clock that the test moves.
type release struct {
	Gomega
	ctx    context.Context
	client *fake.Clientset
	clock  *clocktesting.FakePassiveClock
}

func newRelease(ctx context.Context, g Gomega) *release {
	mutating := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "gate"},
		Webhooks:   []admissionv1.MutatingWebhook{{Name: "steer"}},
	}
	client := fake.NewSimpleClientset(secretWith(nil), renderedConfiguration(), mutating)
	return &release{g, ctx, client, clocktesting.NewFakePassiveClock(time.Now())}
}

func secretWith(data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "gate-tls"}, Data: data}
}

func renderedConfiguration() *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "gate"},
		Webhooks:   []admissionv1.ValidatingWebhook{{Name: "cordon"}, {Name: "eviction"}},
	}
}

func (r *release) start() *rotator {
	replica := newRotator(r.client, testOptions, &Source{})
	replica.clock = r.clock
	r.Expect(replica.sync(r.ctx)).To(Succeed())
	return replica
}

func (r *release) pass(d time.Duration, replicas ...*rotator) {
	r.clock.SetTime(r.clock.Now().Add(d))
	for _, replica := range replicas {
		r.Expect(replica.sync(r.ctx)).To(Succeed())
	}
}

func (r *release) store(data map[string][]byte) {
	r.Expect(r.client.Tracker().Update(secrets, secretWith(data), "ops")).To(Succeed())
}

func (r *release) caBundles() [][]byte {
	api := r.client.AdmissionregistrationV1()
	v, err := api.ValidatingWebhookConfigurations().Get(r.ctx, "gate", metav1.GetOptions{})
	r.Expect(err).NotTo(HaveOccurred())
	m, err := api.MutatingWebhookConfigurations().Get(r.ctx, "gate", metav1.GetOptions{})
	r.Expect(err).NotTo(HaveOccurred())
	return [][]byte{v.Webhooks[0].ClientConfig.CABundle, v.Webhooks[1].ClientConfig.CABundle, m.Webhooks[0].ClientConfig.CABundle}
}

func (r *release) expectTrusted(replicas ...*rotator) {
	for _, bundle := range r.caBundles() {
		roots, err := cert.NewPoolFromBytes(bundle)
		r.Expect(err).NotTo(HaveOccurred())
		for _, replica := range replicas {
			_, err := served(replica).Leaf.Verify(x509.VerifyOptions{DNSName: "gate.ops.svc", Roots: roots, CurrentTime: r.clock.Now()})
			r.Expect(err).NotTo(HaveOccurred())
		}
	}
}

func served(replica *rotator) *tls.Certificate { return replica.source.serving.Load() }

func TestRenewalPublishesThenServesThenRetires(t *testing.T) {
	r := newRelease(t.Context(), NewWithT(t))
	a, b := r.start(), r.start()
	first := served(a).Leaf
	r.Expect(served(b).Leaf).To(Equal(first))

	r.pass(lifetime-renewBefore-time.Hour, a, b)
	r.Expect(cert.ParseCertsPEM(r.caBundles()[0])).To(HaveLen(1), "renewed too early")

	r.pass(2*time.Hour, a, b)
	r.Expect(cert.ParseCertsPEM(r.caBundles()[0])).To(HaveLen(2))
	r.Expect(served(a).Leaf).To(Equal(first), "served before the API server could know the CA")

	r.pass(settle, a)
	r.Expect(served(a).Leaf).NotTo(Equal(first))
	r.expectTrusted(a, b)

	r.pass(settle, b)
	r.pass(overlap, a, b)
	r.Expect(cert.ParseCertsPEM(r.caBundles()[0])).To(HaveLen(1))
	r.expectTrusted(a, b)
}

func TestWhateverAReplicaServesIsTrusted(t *testing.T) {
	NewWithT(t).Expect(flag.Set("rapid.seed", "1")).To(Succeed())
	rapid.Check(t, func(t *rapid.T) {
		r := newRelease(t.Context(), NewGomega(func(message string, _ ...int) { t.Fatal(message) }))
		replicas := []*rotator{r.start(), r.start()}
		for _, event := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 6).Draw(t, "events") {
			i := rapid.IntRange(0, 1).Draw(t, "replica")
			switch event {
			case 0:
				r.store(nil)
				r.pass(settle, replicas[i])
			case 1:
				replicas[i] = r.start()
			case 2:
				r.pass(settle, replicas[i])
			case 3, 4:
				// Both replicas keep up with the Secret while much time passes.
				r.pass(settle, replicas...)
				r.pass(settle, replicas...)
				r.pass([]time.Duration{overlap, renewBefore - time.Hour}[event-3], replicas[i])
			}
			r.expectTrusted(replicas...)
		}
	})
}

func TestTheLoserOfARaceServesTheWinnersPair(t *testing.T) {
	r := newRelease(t.Context(), NewWithT(t))
	winner, err := issue(testOptions, r.clock.Now())
	r.Expect(err).NotTo(HaveOccurred())
	r.client.PrependReactor("update", "secrets", func(k8stesting.Action) (bool, runtime.Object, error) {
		r.store(winner)
		return true, nil, apierrors.NewConflict(secrets.GroupResource(), "gate-tls", errors.New("modified"))
	})
	r.Expect(encode(served(r.start()).Leaf)).To(Equal(winner[corev1.TLSCertKey]))
}

func TestAnUnfitSecretIsReplaced(t *testing.T) {
	issued := func(opts Options, age time.Duration) map[string][]byte {
		data, err := issue(opts, time.Now().Add(-age))
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return data
	}
	with := func(key string, value []byte) map[string][]byte {
		data := issued(testOptions, 0)
		data[key] = value
		return data
	}
	for name, data := range map[string]map[string][]byte{
		"not PEM":         with(corev1.TLSCertKey, []byte("placeholder")),
		"another key":     with(corev1.TLSPrivateKeyKey, issued(testOptions, 0)[corev1.TLSPrivateKeyKey]),
		"another CA":      with(caKey, issued(testOptions, 0)[caKey]),
		"no CA":           with(caKey, nil),
		"another Service": issued(Options{Namespace: "restored-from", Name: "gate"}, 0),
		"expired":         issued(testOptions, 2*lifetime),
		"from the future": issued(testOptions, -lifetime),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelease(t.Context(), NewWithT(t))
			r.store(data)
			r.expectTrusted(r.start())
		})
	}
}

func TestReplicasAtRestWriteNothing(t *testing.T) {
	r := newRelease(t.Context(), NewWithT(t))
	a, b := r.start(), r.start()
	r.client.ClearActions()
	r.pass(2*overlap, a, b)
	r.Expect(r.client.Actions()).To(HaveEach(HaveField("GetVerb()", "get")))
}

func TestADeletedConfigurationStaysDeleted(t *testing.T) {
	r := newRelease(t.Context(), NewWithT(t))
	r.Expect(r.client.Tracker().Delete(validating, "", "gate")).To(Succeed())
	replica := r.start()
	r.Expect(replica.source.Ready(nil)).To(Succeed())
	_, err := r.client.Tracker().Get(validating, "", "gate")
	r.Expect(err).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

func TestCABundleIsRestoredEvenWithoutTheSecret(t *testing.T) {
	r := newRelease(t.Context(), NewWithT(t))
	replica := r.start()
	r.Expect(r.client.Tracker().Delete(secrets, "ops", "gate-tls")).To(Succeed())
	r.Expect(r.client.Tracker().Update(validating, renderedConfiguration(), "")).To(Succeed())
	r.Expect(replica.sync(r.ctx)).To(MatchError(ContainSubstring("missing Secret gate-tls")))
	r.expectTrusted(replica)
}

func TestAPairThatCannotBePublishedIsNotServed(t *testing.T) {
	r := newRelease(t.Context(), NewWithT(t))
	replica := r.start()
	r.client.PrependReactor("patch", "mutatingwebhookconfigurations", func(k8stesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("denied")
	})
	r.store(nil)
	for range 3 {
		r.pass(overlap)
		r.Expect(replica.sync(r.ctx)).To(MatchError("setting caBundle: denied"))
		r.expectTrusted(replica)
	}
}
