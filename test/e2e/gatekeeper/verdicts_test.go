package gatekeeper_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/test/cluster"
)

const (
	oneAtATime = `gates: [{name: one-at-a-time, budget: {maxUnavailable: 1}}]`
	shut       = `gates: [{name: shut, budget: {maxUnavailable: 0}}]`
	noGates    = `gates: []`
)

func writePolicy(ctx context.Context, policy string) error {
	configMap := must(c.Clientset.CoreV1().ConfigMaps(home).Get(ctx, admission.PolicyName, metav1.GetOptions{}))
	configMap.Data[gates.PolicyKey] = policy
	return c.Client.Update(ctx, configMap)
}

func usePolicy(ctx context.Context, policy string) {
	GinkgoHelper()
	Expect(writePolicy(ctx, policy)).To(Succeed())
	Eventually(configMapData(ctx, admission.StateName)).Should(HaveKeyWithValue(gates.PolicyKey, policy))
}

func configMapData(ctx context.Context, name string) func() (map[string]string, error) {
	return func() (map[string]string, error) {
		configMap, err := c.Clientset.CoreV1().ConfigMaps(home).Get(ctx, name, metav1.GetOptions{})
		return configMap.Data, err
	}
}

// awaitGates waits until the gates are in a state for a user's cordon of a node,
// with a message that holds the fragments. Every spec comes through here, and so
// shows that `nodegate check` and each replica's webhook agree to the letter.
func (a actor) awaitGates(ctx context.Context, node string, state gates.State, fragments ...string) gates.Verdict {
	GinkgoHelper()
	var verdict gates.Verdict
	direct := newDirectLine(ctx)
	defer direct.CloseIdleConnections()
	Eventually(func(g Gomega) {
		var said []*admissionv1.AdmissionResponse
		for _, replica := range release.Replicas {
			response, err := direct.reviewCordon(ctx, replica, a.name, getNode(ctx, node), true)
			g.Expect(err).NotTo(HaveOccurred())
			_, held := response.AuditAnnotations["verdict"]
			g.Expect(held).To(Equal(state != gates.Open), "the webhook says %v", response)
			said = append(said, response)
		}
		result := c.Nodegate(ctx, "check", node, "--for-user", a.name, "--output", "json")
		verdict = gates.Verdict{}
		g.Expect(json.Unmarshal([]byte(result.Stdout), &verdict)).To(Succeed(), result.Stderr)
		g.Expect(verdict.State).To(Equal(state), verdict.Message)
		g.Expect(verdict.Message).To(say(fragments...))
		g.Expect(result.ExitCode).To(Equal(map[gates.State]int{gates.Open: 0, gates.Closed: 2, gates.Unknown: 3}[state]))
		g.Expect(said).To(HaveEach(HaveField("Allowed", verdict.Allowed)))
		if state != gates.Open {
			g.Expect(said).To(HaveEach(HaveField("AuditAnnotations", HaveKeyWithValue("verdict", verdict.Message))))
		}
	}).Should(Succeed())
	return verdict
}

// directLine reaches one replica's webhook without the API server in between, at the API server's secret path.
type directLine struct {
	*http.Client

	path string
}

func newDirectLine(ctx context.Context) directLine {
	configuration := must(c.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, release.Name, metav1.GetOptions{}))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(configuration.Webhooks[0].ClientConfig.CABundle)
	return directLine{&http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}}, *configuration.Webhooks[0].ClientConfig.Service.Path}
}

func (d directLine) reviewCordon(ctx context.Context, replica *cluster.Replica, user string, node *corev1.Node, dryRun bool) (*admissionv1.AdmissionResponse, error) {
	review := admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "direct", Operation: admissionv1.Update, DryRun: &dryRun, OldObject: runtime.RawExtension{Object: node},
			UserInfo: authenticationv1.UserInfo{Username: user, Groups: kube.ImpliedGroups(user)},
		},
	}
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, "https://"+replica.WebhookAddress+d.path, bytes.NewReader(must(json.Marshal(review)))))
	request.Header.Set("Content-Type", "application/json")
	response, err := d.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the webhook answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&review)
	return review.Response, err
}

// metric polls the sum of a replica's series whose labels hold all the fragments.
func metric(ctx context.Context, replica *cluster.Replica, name string, fragments ...string) func() float64 {
	return func() float64 { return cluster.SumSeries(must(replica.Metrics(ctx)), name, fragments...) }
}
