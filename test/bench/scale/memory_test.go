package scale_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const decisions = 100_000

// BenchmarkMemory reports the highest resident memory of one process, started
// at 100 nodes and again at 5,000. The later figures are ratios to that.
func BenchmarkMemory(b *testing.B) {
	r := newRig(b, 100)
	r.setAlert(true)
	// A process that has judged nothing has not reached its size.
	r.decide(5000)
	b.ReportMetric(r.resident(), "MiB-at-100-nodes")

	r.replica.Stop()
	r.addWorkers(100, largeCluster)
	r.check(r.replica.Start(b.Context()))
	r.decide(5000)
	large := r.resident()
	b.ReportMetric(large, "MiB-at-5000-nodes")

	r.addPods(largeCluster)
	b.ReportMetric(r.resident()/large, "x-after-5000-pods")
	r.decide(decisions)
	b.ReportMetric(r.resident()/large, "x-after-100000-decisions")
	b.ReportMetric(0, "ns/op")
}

// decide has cordons of 100 nodes refused, by calling the webhook as the API server does.
func (r rig) decide(count int) {
	bodies := make([][]byte, 100)
	for i := range bodies {
		bodies[i] = r.cordonReview(worker(i))
	}
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(r.certificate()["ca.crt"])
	transport := &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: authority, ServerName: r.release.Name + "." + r.release.Namespace + ".svc"},
		MaxIdleConnsPerHost: 8,
	}
	defer transport.CloseIdleConnections()

	refused := func() float64 { return r.metric("nodegate_decisions_total", `result="refused"`) }
	before := refused()
	r.inParallel(count, func(ctx context.Context, i int) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+r.replica.WebhookAddress+"/cordon", bytes.NewReader(bodies[i%len(bodies)]))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return err
	})
	if got := refused() - before; got != float64(count) {
		r.Fatalf("%.0f of %d cordons were refused", got, count)
	}
}

func (r rig) cordonReview(name string) []byte {
	node, err := r.cluster.Clientset.CoreV1().Nodes().Get(r.Context(), name, metav1.GetOptions{})
	r.check(err)
	cordoned := node.DeepCopy()
	cordoned.Spec.Unschedulable = true
	asked := review()
	asked.Request = &admissionv1.AdmissionRequest{UID: node.UID, Operation: admissionv1.Update, Name: name}
	asked.Request.UserInfo.Username, asked.Request.OldObject.Object, asked.Request.Object.Object = "kured", node, cordoned
	body, err := json.Marshal(asked)
	r.check(err)
	return body
}
