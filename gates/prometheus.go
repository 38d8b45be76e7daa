package gates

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

// query runs an instant query at the server's own time. A scalar
// comes as one sample with no labels. On an error, the samples are not to be trusted.
func (c *connection) query(ctx context.Context, expression string, each func(*model.Sample)) error {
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
		return c.failure(errors.New("the result is neither an instant vector nor a scalar"))
	}
	each(&model.Sample{Value: value})
	return nil
}

// evaluatedRule is an alerting or a recording rule, as its evaluator reports it.
type evaluatedRule struct {
	name, query string
	records     bool
	// labels may hold templates.
	labels    labelMap
	holdsFor  time.Duration
	health    prometheusv1.RuleHealth
	lastError string
	evaluated time.Time
}

// labelMap is a model.LabelSet that is read without checking its names.
type labelMap = map[model.LabelName]model.LabelValue

// activeAlert is an alert that is pending or firing.
type activeAlert struct {
	Labels   labelMap
	State    prometheusv1.AlertState
	ActiveAt time.Time
}

// ruleReader is told of a rule's alerts, then of the rule, and after a group's rules of its interval.
type ruleReader interface {
	alert(of *evaluatedRule, a activeAlert)
	rule(r *evaluatedRule)
	endGroup(interval time.Duration)
}

// rules returns the server's time. On an error, what the reader was told is not to be trusted.
func (c *connection) rules(ctx context.Context, reader ruleReader) (time.Time, error) {
	return c.ask(ctx, "/api/v1/rules", url.Values{}, func(s *stream) error {
		group := func() error {
			var interval float64
			err := s.object(fields{"interval": into(s, &interval), "rules": s.listOrNull(func() error { return c.readRule(s, reader) })})
			reader.endGroup(seconds(interval))
			return err
		}
		return s.object(fields{"groups": s.listOrNull(group)})
	})
}

func (c *connection) readRule(s *stream, reader ruleReader) error {
	var r evaluatedRule
	var kind string
	var duration float64
	err := s.object(fields{
		"name": into(s, &r.name), "query": into(s, &r.query), "type": into(s, &kind), "labels": into(s, &r.labels), "duration": into(s, &duration),
		"health": into(s, &r.health), "lastError": into(s, &r.lastError), "lastEvaluation": into(s, &r.evaluated),
		"alerts": s.listOrNull(func() error {
			var a activeAlert
			err := s.decoder.Decode(&a)
			r.holdsFor = seconds(duration)
			reader.alert(&r, a)
			return err
		}),
	})
	r.records, r.holdsFor = kind == string(prometheusv1.RuleTypeRecording), seconds(duration)
	if c.confidential {
		r.lastError = ""
	}
	reader.rule(&r)
	return err
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// startTime is zero unless the server is a Prometheus, which evaluates its rules
// itself. Thanos tells the start of its querier, and has no configuration time.
func (c *connection) startTime(ctx context.Context) time.Time {
	var info prometheusv1.RuntimeinfoResult
	_, err := c.ask(ctx, "/api/v1/status/runtimeinfo", url.Values{}, func(s *stream) error { return s.decoder.Decode(&info) })
	if err != nil || info.LastConfigTime.IsZero() {
		return time.Time{}
	}
	return info.StartTime
}

// storedLabels returns those of the matchers' labels that some stored series has. Many
// exporters have a cluster label of their own, so that one must have the value that is asked for.
func (c *connection) storedLabels(ctx context.Context, matchers []*labels.Matcher) (stored []string, err error) {
	if len(matchers) == 0 {
		return nil, nil
	}
	err = c.eachText(ctx, "/api/v1/labels", func(name string) {
		if !namesACluster(name) && slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return m.Name == name }) {
			stored = append(stored, name)
		}
	})
	for _, m := range matchers {
		if err == nil && namesACluster(m.Name) {
			err = c.eachText(ctx, "/api/v1/label/"+url.PathEscape(m.Name)+"/values", func(value string) {
				if m.Matches(value) != m.Matches("") && !slices.Contains(stored, m.Name) {
					stored = append(stored, m.Name)
				}
			})
		}
	}
	return stored, err
}

func (c *connection) eachText(ctx context.Context, apiPath string, visit func(string)) error {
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
func (c *connection) ask(ctx context.Context, apiPath string, parameters url.Values, data func(*stream) error) (time.Time, error) {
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
	return time.Time{}, c.failure(err)
}
