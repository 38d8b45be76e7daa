package alerts

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/gates/internal/prometheus"
)

func FuzzMatchers(f *testing.F) {
	for _, text := range []string{"KubeNodeNotReady", `Down{job!="a\"b"}`, `severity=~"warning|critical", "a b"=c`, "{}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Matchers
		// YAML refuses a policy that is not UTF-8.
		if !utf8.ValidString(text) || first.UnmarshalText([]byte(text)) != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(first.IsZero()).To(BeFalse())
		written, err := first.MarshalText()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(second.UnmarshalText(written)).To(Succeed())
		g.Expect(second.MarshalText()).To(Equal(written))
	})
}

// answers is a server's, by path.
type answers map[string]string

func (a answers) RoundTrip(request *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(a[request.URL.Path]))}, nil
}

func FuzzAnswers(f *testing.F) {
	const rules = `{"status":"success","data":{"groups":[{"interval":30,"rules":[` +
		`{"name":"Down","type":"alerting","health":"ok","lastEvaluation":"2027-01-12T00:00:00Z","alerts":null}]}]}}`
	f.Add(rules, `{"status":"success","data":{"resultType":"vector","result":[]}}`)
	f.Add(rules, `{"status":"success","data":{"resultType":"vector","result":[{"metric":{"alertname":"Down"},"value":[1,"1"]}]}}`)
	f.Fuzz(func(t *testing.T, rules, series string) {
		server := &prometheus.Client{
			Base: &url.URL{Scheme: "http", Host: "prometheus.invalid"}, Header: http.Header{},
			Transport: answers{"/api/v1/rules": rules, "/api/v1/query": series},
		}
		outcome, err := Read(t.Context(), server, Selection{}, nil, time.Date(2027, 1, 12, 0, 0, 0, 0, time.UTC))
		if err != nil || outcome.Doubt != "" || outcome.Blocking.Total > 0 {
			return
		}
		g := NewWithT(t)
		g.Expect(rules).To(MatchJSON(rules), "a gate opens only on whole answers")
		g.Expect(series).To(MatchJSON(series), "a gate opens only on whole answers")
	})
}
