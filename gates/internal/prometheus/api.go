package prometheus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/alertmanager/pkg/labels"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

// Query runs an instant query at the server's own time. A scalar
// comes as one sample with no labels. On an error, the samples are not to be trusted.
func (c *Client) Query(ctx context.Context, expression string, each func(*model.Sample)) error {
	parameters := url.Values{"query": {expression}}
	var kind string
	var scalar []json.RawMessage // its time and its value
	listed := false
	_, err := c.ask(ctx, "/api/v1/query", parameters, func(s *stream) error {
		element := func() error {
			var raw json.RawMessage
			if err := s.decoder.Decode(&raw); err != nil || raw[0] != '{' {
				scalar = append(scalar[:min(len(scalar), 2)], raw)
				return err
			}
			var sample model.Sample
			err := json.Unmarshal(raw, &sample)
			each(&sample)
			return err
		}
		return s.object(fields{"resultType": into(s, &kind), "result": func() error { listed = true; return s.list(element)() }})
	})
	var value model.SampleValue
	switch {
	case err != nil || listed && kind == "vector" && scalar == nil:
		return err
	case kind != "scalar" || len(scalar) != 2 || json.Unmarshal(scalar[1], &value) != nil:
		return c.Failure(errors.New("the result is neither an instant vector nor a scalar"))
	}
	each(&model.Sample{Value: value})
	return nil
}

// Rule is an alerting or a recording rule, as its evaluator reports it.
type Rule struct {
	Name, Query string
	Records     bool
	// Labels may hold templates.
	Labels    labelMap
	For       time.Duration
	Health    prometheusv1.RuleHealth
	LastError string
	Evaluated time.Time
}

// labelMap is a model.LabelSet that is read without checking its names.
type labelMap = map[model.LabelName]model.LabelValue

// Alert is an alert that is pending or firing.
type Alert struct {
	Labels   labelMap
	State    prometheusv1.AlertState
	ActiveAt time.Time
}

// RuleReader is told of a rule's alerts, then of the rule, and after a group's rules of its interval.
type RuleReader interface {
	Alert(of *Rule, a Alert)
	Rule(r *Rule)
	EndGroup(interval time.Duration)
}

// Rules returns the server's time. On an error, what the reader was told is not to be trusted.
func (c *Client) Rules(ctx context.Context, reader RuleReader) (time.Time, error) {
	return c.ask(ctx, "/api/v1/rules", url.Values{}, func(s *stream) error {
		group := func() error {
			var interval float64
			err := s.object(fields{"interval": into(s, &interval), "rules": s.listOrNull(func() error { return c.readRule(s, reader) })})
			reader.EndGroup(seconds(interval))
			return err
		}
		return s.object(fields{"groups": s.listOrNull(group)})
	})
}

func (c *Client) readRule(s *stream, reader RuleReader) error {
	var r Rule
	var kind string
	var duration float64
	err := s.object(fields{
		"name": into(s, &r.Name), "query": into(s, &r.Query), "type": into(s, &kind), "labels": into(s, &r.Labels), "duration": into(s, &duration),
		"health": into(s, &r.Health), "lastError": into(s, &r.LastError), "lastEvaluation": into(s, &r.Evaluated),
		"alerts": s.listOrNull(func() error {
			var a Alert
			err := s.decoder.Decode(&a)
			r.For = seconds(duration)
			reader.Alert(&r, a)
			return err
		}),
	})
	r.Records, r.For = kind == string(prometheusv1.RuleTypeRecording), seconds(duration)
	if c.Confidential {
		r.LastError = ""
	}
	reader.Rule(&r)
	return err
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// StartTime is zero unless the server is a Prometheus, which evaluates its rules
// itself. Thanos tells the start of its querier, and has no configuration time.
func (c *Client) StartTime(ctx context.Context) time.Time {
	var info prometheusv1.RuntimeinfoResult
	_, err := c.ask(ctx, "/api/v1/status/runtimeinfo", url.Values{}, func(s *stream) error { return s.decoder.Decode(&info) })
	if err != nil || info.LastConfigTime.IsZero() {
		return time.Time{}
	}
	return info.StartTime
}

// StoredLabels returns those of the matchers' labels that some stored series has. Many
// exporters have a cluster label of their own, so that one must have the value that is asked for.
func (c *Client) StoredLabels(ctx context.Context, matchers []*labels.Matcher) (stored []string, err error) {
	if len(matchers) == 0 {
		return nil, nil
	}
	err = c.eachText(ctx, "/api/v1/labels", func(name string) {
		if !NamesACluster(name) && slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return m.Name == name }) {
			stored = append(stored, name)
		}
	})
	for _, m := range matchers {
		if err == nil && NamesACluster(m.Name) {
			err = c.eachText(ctx, "/api/v1/label/"+url.PathEscape(m.Name)+"/values", func(value string) {
				if m.Matches(value) != m.Matches("") && !slices.Contains(stored, m.Name) {
					stored = append(stored, m.Name)
				}
			})
		}
	}
	return stored, err
}

func (c *Client) eachText(ctx context.Context, apiPath string, visit func(string)) error {
	_, err := c.ask(ctx, apiPath, url.Values{}, func(s *stream) error {
		return s.listOrNull(func() error {
			var text string
			err := s.decoder.Decode(&text)
			visit(text)
			return err
		})()
	})
	return err
}

// ask fails unless the answer is a success with nothing missing. It returns the
// server's time, or zero. It uses GET, which read-only proxies allow.
func (c *Client) ask(ctx context.Context, apiPath string, parameters url.Values, data func(*stream) error) (time.Time, error) {
	// Thanos and VictoriaMetrics would otherwise answer with what they have.
	parameters.Set("partial_response", "false")
	parameters.Set("deny_partial_response", "1")
	var answer struct {
		status, problem string
		// message is set if it was the API server's proxy that answered.
		message  string
		warnings []string
		// partial is VictoriaMetrics' mark of missing data.
		partial, hasData bool
	}
	head, err := c.get(ctx, apiPath, parameters, func(s *stream) error {
		return s.object(fields{
			"status": into(s, &answer.status), "error": into(s, &answer.problem), "message": into(s, &answer.message),
			"warnings": into(s, &answer.warnings), "isPartial": into(s, &answer.partial),
			"data": func() error { answer.hasData = true; return data(s) },
		})
	})
	switch {
	case err != nil:
	case head.status != http.StatusOK:
		err = c.refusal(statusText(head.status), cmp.Or(answer.problem, answer.message))
	case head.malformed || answer.status != "success" || !answer.hasData:
		err = c.refusal("the answer is not a success of the Prometheus API", answer.problem)
	case answer.partial || len(answer.warnings) > 0:
		err = c.refusal("the answer may be incomplete", strings.Join(answer.warnings, "; "))
	default:
		return head.date, nil
	}
	return time.Time{}, c.Failure(err)
}

// NamesACluster is true of the labels by which a shared server tells clusters apart, such as cluster and k8s_cluster.
func NamesACluster(label string) bool { return strings.Contains(label, "cluster") }

type silence struct {
	Status   struct{ State string }
	Matchers []silenceMatcher
}

type silenceMatcher struct {
	Name, Value string
	IsRegex     bool
	IsEqual     *bool
}

// ActiveSilences reads silences and not Alertmanager's alerts, which it forgets
// in a restart and lets lapse when Prometheus is down.
func (c *Client) ActiveSilences(ctx context.Context) (active []labels.Matchers, err error) {
	head, err := c.get(ctx, "/api/v2/silences", nil, func(s *stream) (err error) {
		active, err = readSilences(s)
		return err
	})
	switch {
	case err != nil:
		return nil, c.Failure(err)
	case head.status != http.StatusOK:
		return nil, c.Failure(errors.New(statusText(head.status)))
	case head.malformed:
		return nil, c.Failure(errors.New("the answer is not a list of silences"))
	}
	return active, nil
}

func readSilences(s *stream) (active []labels.Matchers, err error) {
	err = s.list(func() error {
		var entry silence
		if err := s.decoder.Decode(&entry); err != nil || entry.Status.State != "active" {
			return err
		}
		var matchers labels.Matchers
		for _, m := range entry.Matchers {
			matcher, err := labels.NewMatcher(m.matchType(), m.Name, m.Value)
			if err != nil {
				return err
			}
			matchers = append(matchers, matcher)
		}
		if len(matchers) == 0 {
			return errMalformed
		}
		active = append(active, matchers)
		return nil
	})()
	return active, err
}

func (m silenceMatcher) matchType() labels.MatchType {
	switch negated := m.IsEqual != nil && !*m.IsEqual; {
	case m.IsRegex && negated:
		return labels.MatchNotRegexp
	case m.IsRegex:
		return labels.MatchRegexp
	case negated:
		return labels.MatchNotEqual
	}
	return labels.MatchEqual
}
