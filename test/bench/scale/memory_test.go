package scale_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const decisions = 100_000

// BenchmarkMemory reports the most that a process has had resident, from its start to its 5,000th decision.
func BenchmarkMemory(b *testing.B) {
	warmUp := func(b *testing.B, workers int) rig {
		r := newRig(b, workers)
		r.setAlert(true)
		r.decide(5000)
		b.ReportMetric(r.memory(peak), "MiB")
		b.ReportMetric(r.memory(executable), "executable-MiB")
		b.ReportMetric(0, "ns/op")
		return r
	}
	b.Run("nodes=100", func(b *testing.B) { warmUp(b, 100) })
	b.Run("nodes=5000", func(b *testing.B) {
		r := warmUp(b, largeCluster)
		baseline := r.memory(peak)
		r.addPods(largeCluster)
		b.ReportMetric(r.memory(peak)/baseline, "x-after-5000-pods")
		r.decide(decisions)
		b.ReportMetric(r.memory(peak)/baseline, "x-after-100000-decisions")
	})
}

// Fields of /proc/PID/status.
const (
	peak       = "VmHWM"
	executable = "RssFile"
)

// memory is in MiB.
func (r rig) memory(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.replica.PID()))
	r.check(err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)[1]), 64)
	r.check(err)
	return kibibytes / 1024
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

	// The path holds a secret that only the API server is given.
	configuration, err := r.cluster.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(r.Context(), r.release.Name, metav1.GetOptions{})
	r.check(err)
	address := "https://" + r.replica.WebhookAddress + *configuration.Webhooks[0].ClientConfig.Service.Path

	refused := func() float64 { return r.metric("nodegate_decisions_total", `result="refused"`) }
	before := refused()
	r.inParallel(count, func(ctx context.Context, i int) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(bodies[i%len(bodies)]))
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
