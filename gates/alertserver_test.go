package gates

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/kubernetes/fake"
	testingclock "k8s.io/utils/clock/testing"
)

// labelsOf reads an alert's name and its label=value pairs.
func labelsOf(description string) model.LabelSet {
	parts := strings.Fields(description)
	labels := model.LabelSet{"alertname": model.LabelValue(parts[0])}
	for _, pair := range parts[1:] {
		name, value, _ := strings.Cut(pair, "=")
		labels[model.LabelName(name)] = model.LabelValue(value)
	}
	return labels
}

// servedRule has the fields of /api/v1/rules, in Prometheus's order.
type servedRule struct {
	Name           string         `json:"name"`
	Query          string         `json:"query"`
	Duration       float64        `json:"duration"`
	Labels         model.LabelSet `json:"labels"`
	Alerts         []servedAlert  `json:"alerts"`
	Health         string         `json:"health"`
	LastError      string         `json:"lastError"`
	LastEvaluation time.Time      `json:"lastEvaluation"`
	Type           string         `json:"type"`
}

type servedAlert struct {
	Labels   model.LabelSet `json:"labels"`
	State    string         `json:"state"`
	ActiveAt time.Time      `json:"activeAt"`
}

// alerting is a healthy rule with no alert, described as for labelsOf.
func alerting(description string) servedRule {
	labels := labelsOf(description)
	r := servedRule{Name: string(labels["alertname"]), Query: "up == 0", Labels: labels, Health: "ok", LastEvaluation: noon, Type: "alerting"}
	delete(labels, "alertname")
	return r
}

func recording(name, query string) servedRule {
	return servedRule{Name: name, Query: query, Health: "ok", LastEvaluation: noon, Type: "recording"}
}

func (r servedRule) active(state string, age time.Duration, series string) servedRule {
	r.Alerts = append(r.Alerts, servedAlert{labelsOf(r.Name + " " + series).Merge(r.Labels), state, noon.Add(-age)})
	return r
}

func (r servedRule) firing(series string) servedRule   { return r.active("firing", 24*time.Hour, series) }
func (r servedRule) after(d time.Duration) servedRule  { r.Duration = d.Seconds(); return r }
func (r servedRule) reading(query string) servedRule   { r.Query = query; return r }
func (r servedRule) failing() servedRule               { r.Health, r.LastError = "err", "many-to-many"; return r }
func (r servedRule) evaluated(at time.Time) servedRule { r.LastEvaluation = at; return r }

// alertServer answers as Prometheus and Alertmanager do at noon, with rules that are evaluated every 30s.
type alertServer struct {
	rules []servedRule
	// series are the firing alerts that only ALERTS has.
	series []string
	// uptime is a day if zero. A querier tells its own start, which is not the evaluator's.
	uptime  time.Duration
	querier bool
	// clusters are the values of the label cluster.
	clusters []string
	labels   []string
	silences string
}

func (s alertServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	type object = map[string]any
	w.Header().Set("Date", noon.Format(http.TimeFormat))
	var data any
	switch r.URL.Path {
	case "/api/v2/silences":
		_, _ = w.Write([]byte(cmp.Or(s.silences, "[]")))
		return
	case "/api/v1/rules":
		data = object{"groups": []object{{"interval": 30, "rules": s.rules}}}
	case "/api/v1/labels":
		data = s.labels
	case "/api/v1/label/cluster/values", "/api/v1/label/k8s_cluster/values":
		data = s.clusters
	case "/api/v1/status/runtimeinfo":
		info := object{"startTime": noon.Add(-cmp.Or(s.uptime, 24*time.Hour))}
		if data = info; !s.querier {
			info["lastConfigTime"] = info["startTime"]
		}
	default:
		data = object{"resultType": "vector", "result": s.samples()}
	}
	_ = json.NewEncoder(w).Encode(object{"status": "success", "data": data})
}

func (s alertServer) samples() model.Vector {
	samples := model.Vector{}
	add := func(labels model.LabelSet, state string) {
		samples = append(samples, &model.Sample{Metric: model.Metric(labels.Merge(model.LabelSet{"__name__": "ALERTS", "alertstate": model.LabelValue(state)}))})
	}
	for _, description := range s.series {
		add(labelsOf(description), "firing")
	}
	for _, rule := range s.rules {
		for _, a := range rule.Alerts {
			add(a.Labels, a.State)
		}
	}
	return samples
}

// read polls an alerts gate once, for a nodegate in the namespace ng. URL in its settings stands for the server.
func (s alertServer) read(t *testing.T, settings string) (*Policy, *Snapshot) {
	t.Helper()
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	policy := oneGate(t, strings.ReplaceAll(`alerts: {prometheus: {url: "URL"}, `+settings+"}", "URL", server.URL))
	snapshot, err := Collect(t.Context(), fake.NewClientset(), policy, Options{Namespace: "ng", Clock: testingclock.NewFakePassiveClock(noon)})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return policy, snapshot
}

type alertCase struct {
	settings string
	server   alertServer
	state    State
	evidence string
}

func serving(rules ...servedRule) alertServer { return alertServer{rules: rules} }

// runAlertCases asks about the node a. Evidence that ends in ... is a prefix.
func runAlertCases(t *testing.T, cases map[string]alertCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy, snapshot := c.server.read(t, c.settings)
			result := Survey(policy, snapshot, &Node{Name: "a"}, noon)[0]
			if prefix, cut := strings.CutSuffix(c.evidence, "..."); cut && strings.HasPrefix(result.Evidence, prefix) {
				result.Evidence = c.evidence
			}
			expectResult(t, result, c.state, c.evidence)
		})
	}
}

// poll is the data that a gate with these settings has after one read.
func (s alertServer) poll(t testing.TB, gate Alerts) data {
	t.Helper()
	server := httptest.NewServer(s)
	defer server.Close()
	gate.Prometheus, gate.Alertmanager = Endpoint{URL: server.URL}, nil
	return gate.newPoll(&environment{Options: Options{Clock: testingclock.NewFakePassiveClock(noon)}})(t.Context())
}
