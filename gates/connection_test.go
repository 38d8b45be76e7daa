package gates

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

const (
	noAlerts = `{"status": "success", "data": {"resultType": "vector", "result": []}}`
	token    = "s3cr3t-t0ken"
)

// askServer polls a gate once, which is open if its query returns nothing. URL in its settings stands for the
// handler's address, and so does HOST in the evidence that it returns.
func askServer(t *testing.T, settings string, handler http.HandlerFunc) Result {
	t.Helper()
	return askGate(t, "promql: {query: ALERTS, closedWhen: present, "+settings+"}", handler)
}

func askGate(t *testing.T, gate string, handler http.HandlerFunc) Result {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ng", Name: "auth"}, Data: map[string][]byte{"token": []byte(token + "\n")}}
	policy := oneGate(t, strings.ReplaceAll(gate, "URL", server.URL))
	snapshot, err := Collect(t.Context(), fake.NewClientset(secret), policy, Options{Namespace: "ng"})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	published, err := json.Marshal(snapshot)
	NewWithT(t).Expect(string(published), err).NotTo(ContainSubstring(token))
	result := Survey(policy, snapshot, nil, time.Now())[0]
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
	const notSuccess = "the answer is not a success of the Prometheus API"
	with := func(field string) string { return "{" + field + "," + noAlerts[1:] }
	const maxAnswer, maxEntry = 32 << 20, 2 << 20
	padding := func(size int) string { return `"padding": "` + strings.Repeat("x", size) + `"` }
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
		"no data":           {answering(200, `{"status": "success"}`), notSuccess},
		"a null result":     {answering(200, strings.Replace(noAlerts, "[]", "null", 1)), notSuccess},
		"a null sample":     {answering(200, strings.Replace(noAlerts, "[]", "[null]", 1)), "the result is neither an instant vector nor a scalar"},
		"a range":           {answering(200, strings.Replace(noAlerts, "vector", "matrix", 1)), "the result is neither an instant vector nor a scalar"},
		"a Thanos warning":  {answering(200, with(`"warnings": ["a store is down"]`)), "the answer may be incomplete: a store is down"},
		"VictoriaMetrics' ": {answering(200, with(`"isPartial": true`)), "the answer may be incomplete"},
		"too large":         {answering(200, with(strings.Repeat(padding(maxEntry/2)+",", 2*maxAnswer/maxEntry)+padding(1))), "the answer is larger than the limit of 32 MiB"},
		"one large entry":   {answering(200, with(padding(3*maxEntry))), "one entry of the answer is larger than the limit of 2 MiB"},
		"two answers":       {answering(200, noAlerts+noAlerts), notSuccess},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			expectResult(t, askServer(t, `prometheus: {url: "URL"}, timeout: 1m`, c.handler), Unknown, "Prometheus at HOST: "+c.evidence)
		})
	}
	t.Run("advice is no warning", func(t *testing.T) {
		expectResult(t, askServer(t, `prometheus: {url: "URL"}`, answering(200, with(`"infos": ["a hint"]`))), Open, "the query returns nothing")
	})
	t.Run("silence", func(t *testing.T) {
		hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		expectResult(t, askServer(t, `prometheus: {url: "URL"}, timeout: 100ms`, hang), Unknown, "Prometheus at HOST: no answer in time")
	})
}

func TestOnlyAListOfSilencesCounts(t *testing.T) {
	for _, body := range []string{"", "null", "{}", `[{"status": {"state": "active"}}]`} {
		result := askGate(t, `alerts: {prometheus: {url: "URL"}, alertmanager: {url: "URL/am"}}`, func(w http.ResponseWriter, r *http.Request) {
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
	expectResult(t, result, Open, "the query returns nothing")
	NewWithT(t).Expect(<-requests).To(Equal(
		"GET /prometheus/api/v1/query?deny_partial_response=1&partial_response=false&query=ALERTS 007 Bearer " + token + " " + token + "\n"))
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
		"HTTP 401 Unauthorized":                                answering(401, `{"status": "error", "error": "bad token `+token+`"}`),
		"the answer may be incomplete":                         answering(200, `{"warnings": ["`+token+`"],`+noAlerts[1:]),
		"the result is neither an instant vector nor a scalar": answering(200, strings.Replace(noAlerts, "vector", token, 1)),
		"the request or its answer is not valid HTTP":          rawEcho,
	} {
		expectResult(t, askServer(t, settings, handler), Unknown, "Prometheus at HOST: "+evidence)
	}
}

func TestARulesErrorIsNotRepeatedFromAServerThatGetsCredentials(t *testing.T) {
	echoing := disk.failing()
	echoing.LastError = token
	result := askGate(t, `alerts: {prometheus: {url: "URL", bearerToken: {secret: auth, key: token}}}`, serving(echoing).ServeHTTP)
	expectResult(t, result, Unknown, "the rule Disk fails; mend it, or add its alert to ignore: see the evaluator's log")
}

func TestAServerThatListsNoRulesCannotOpenTheGate(t *testing.T) {
	result := askGate(t, `alerts: {prometheus: {url: "URL"}}`, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/rules" {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, noAlerts)
	})
	expectResult(t, result, Unknown, "/api/v1/rules must show that the rules are evaluated: Prometheus at HOST: HTTP 502 Bad Gateway")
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
	c, _, err := (&environment{Options: Options{InCluster: true}}).connect(t.Context(), "Prometheus", &conditionOf[*Alerts](policy).Prometheus)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(c.Base.String()).To(Equal("https://mimir.monitoring.svc:8443/prometheus"))
}
