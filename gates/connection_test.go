package gates

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

const (
	noAlerts = `{"status": "success", "data": {"resultType": "vector", "result": []}}`
	token    = "s3cr3t-t0ken"
)

// askServer polls an alerts gate once. URL in its settings stands for the
// handler's address, and so does HOST in the evidence that it returns.
func askServer(t *testing.T, settings string, handler http.HandlerFunc) Result {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ng", Name: "auth"}, Data: map[string][]byte{"token": []byte(token + "\n")}}
	policy := oneGate(t, "alerts: {"+strings.ReplaceAll(settings, "URL", server.URL)+"}")
	snapshot, err := Collect(t.Context(), fake.NewClientset(secret), policy, Options{Namespace: "ng"})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	published, err := json.Marshal(snapshot)
	NewWithT(t).Expect(string(published), err).NotTo(ContainSubstring(token))
	result := Survey(policy, snapshot, nil, snapshot.TakenAt)[0]
	result.Evidence = strings.ReplaceAll(result.Evidence, server.Listener.Addr().String(), "HOST")
	return result
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/login")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestOnlyACompleteSuccessOfPrometheusCounts(t *testing.T) {
	const notSuccess, noResult = "the answer is not a success of the Prometheus API", "the answer has no result"
	with := func(field string) string { return "{" + field + "," + noAlerts[1:] }
	cases := map[string]struct {
		handler  http.HandlerFunc
		evidence string
	}{
		"an error":          {answering(422, `{"status": "error", "error": "too many samples"}`), "HTTP 422 Unprocessable Entity: too many samples"},
		"unavailable":       {answering(503, "Service Unavailable"), "HTTP 503 Service Unavailable"},
		"a redirect":        {answering(302, noAlerts), "HTTP 302 Found"},
		"no content":        {answering(204, ""), "HTTP 204 No Content"},
		"a login page":      {answering(200, "<html>Sign in</html>"), notSuccess},
		"an empty body":     {answering(200, ""), notSuccess},
		"cut short":         {answering(200, noAlerts[:40]), notSuccess},
		"no status":         {answering(200, `{"data": {"resultType": "vector", "result": []}}`), notSuccess},
		"no data":           {answering(200, `{"status": "success"}`), noResult},
		"a null result":     {answering(200, strings.Replace(noAlerts, "[]", "null", 1)), noResult},
		"a null sample":     {answering(200, strings.Replace(noAlerts, "[]", "[null]", 1)), "the result is neither an instant vector nor a scalar"},
		"a range":           {answering(200, strings.Replace(noAlerts, "vector", "matrix", 1)), "the result is neither an instant vector nor a scalar"},
		"a Thanos warning":  {answering(200, with(`"warnings": ["a store is down"]`)), "the answer may be incomplete: a store is down"},
		"VictoriaMetrics' ": {answering(200, with(`"isPartial": true`)), "the answer may be incomplete"},
		"too large":         {answering(200, noAlerts+strings.Repeat(" ", maxAnswer)), "the answer is larger than the limit of 32 MiB"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			expectResult(t, askServer(t, `prometheus: {url: "URL"}, timeout: 1m`, c.handler), Unknown, "Prometheus at HOST: "+c.evidence)
		})
	}
	t.Run("advice is no warning", func(t *testing.T) {
		expectResult(t, askServer(t, `prometheus: {url: "URL"}`, answering(200, with(`"infos": ["a hint"]`))), Open, "no blocking alert")
	})
	t.Run("silence", func(t *testing.T) {
		hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		expectResult(t, askServer(t, `prometheus: {url: "URL"}, timeout: 100ms`, hang), Unknown, "Prometheus at HOST: no answer in time")
	})
}

func TestOnlyAListOfSilencesCounts(t *testing.T) {
	for _, body := range []string{"", "null", "{}", `[{"status": {"state": "active"}}]`} {
		result := askServer(t, `prometheus: {url: "URL"}, alertmanager: {url: "URL/am"}`, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, map[string]string{"/api/v1/query": noAlerts, "/am/api/v2/silences": body}[r.URL.Path])
		})
		expectResult(t, result, Unknown, "Alertmanager at HOST: the answer is not a list of silences")
	}
}

func TestARequestCarriesItsPrefixHeadersAndToken(t *testing.T) {
	requests := make(chan string, 10)
	const secret = "{secret: auth, key: token}"
	result := askServer(t, `prometheus: {url: "URL/prometheus/", headers: {X-Scope-OrgID: 007}, bearerToken: `+secret+`, secretHeaders: {X-Key: `+secret+`}}`,
		func(w http.ResponseWriter, r *http.Request) {
			requests <- fmt.Sprintln(r.Method, r.URL, r.Header.Get("X-Scope-OrgID"), r.Header.Get("Authorization"), r.Header.Get("X-Key"))
			_, _ = io.WriteString(w, noAlerts)
		})
	expectResult(t, result, Open, "no blocking alert")
	NewWithT(t).Expect(<-requests).To(Equal(
		"GET /prometheus/api/v1/query?query=ALERTS&partial_response=false&deny_partial_response=1 007 Bearer " + token + " " + token + "\n"))
}

func TestCredentialsThatAServerEchoesAreNotRepeated(t *testing.T) {
	const settings = `prometheus: {url: "URL", bearerToken: {secret: auth, key: token}}`
	rawEcho := func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, token+"\r\n\r\n")
			_ = conn.Close()
		}
	}
	for evidence, handler := range map[string]http.HandlerFunc{
		"HTTP 401 Unauthorized":                       answering(401, `{"status": "error", "error": "bad token `+token+`"}`),
		"the answer may be incomplete":                answering(200, `{"warnings": ["`+token+`"],`+noAlerts[1:]),
		"the answer is not a query result":            answering(200, strings.Replace(noAlerts, "vector", token, 1)),
		"the request or its answer is not valid HTTP": rawEcho,
	} {
		expectResult(t, askServer(t, settings, handler), Unknown, "Prometheus at HOST: "+evidence)
	}
}

func TestCredentialsThatCannotBeUsedAreNamed(t *testing.T) {
	for endpoint, evidence := range map[string]string{
		`url: "https://127.0.0.1:1", bearerToken: {secret: nope, key: token}`:                 `reading a Secret in ng: secrets "nope" not found`,
		`url: "https://127.0.0.1:1", bearerToken: {secret: auth, key: nope}`:                  "the Secret ng/auth has nothing under the key nope",
		`url: "https://127.0.0.1:1", tls: {ca: {secret: auth, key: token}}`:                   "the key token of the Secret auth holds no PEM certificate",
		`url: "https://127.0.0.1:1", tls: {cert: &s {secret: auth, key: token}, key: *s}`:     "the client certificate and key are not a PEM pair",
		`service: {namespace: m, name: p, port: 80}, bearerToken: {secret: auth, key: token}`: "the API server's proxy cannot pass credentials on; from outside the cluster, give a url",
	} {
		result := askServer(t, "prometheus: {"+endpoint+"}", nil)
		NewWithT(t).Expect([]any{result.State, result.Evidence}).To(ConsistOf(Unknown, HaveSuffix(evidence)))
	}
}

func TestAServiceIsReachedByItsNameFromInsideTheCluster(t *testing.T) {
	policy := oneGate(t, "alerts: {prometheus: {service: {namespace: monitoring, name: mimir, port: 8443, https: true, path: prometheus}}}")
	c, err := (&environment{Options: Options{InCluster: true}}).connect(t.Context(), "Prometheus", &policy.Gates[0].Alerts.Prometheus)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(c.url("/api/v1/query").String()).To(Equal("https://mimir.monitoring.svc:8443/prometheus/api/v1/query"))
}
