package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/nodegate/nodegate/hack/programs"
)

const prometheusConfig = `global: {scrape_interval: 1s, evaluation_interval: 500ms}
rule_files: [standing.yaml, alerts.yaml, rules.yaml]
alerting: {alertmanagers: [{static_configs: [{targets: [%s]}]}]}
scrape_configs:
%s`

// standingRules never fire. They give an alerts gate the rules that it needs to open.
const standingRules = `groups: [{name: standing, rules: [
  {alert: Standing, expr: "vector(0) == 1", labels: {severity: critical}},
  {alert: Standing, expr: "vector(0) == 1", labels: {severity: warning}}]}]`

// warmUp is how long after its start an alerts gate waits for Prometheus's first scrapes.
const warmUp = 7 * time.Second

// Prometheus is a real Prometheus that evaluates its rules twice a second and scrapes itself.
type Prometheus struct {
	URL string

	server *server

	mu              sync.Mutex
	alerts          []alertRule
	standing, rules string
	targets         map[string][]string
	alertmanager    string
}

type alertRule struct {
	Alert  string            `json:"alert"`
	Expr   string            `json:"expr"`
	For    string            `json:"for,omitempty"`
	Labels map[string]string `json:"labels"`
}

// StartPrometheus starts a Prometheus that needs no cluster, and waits until an alerts gate can open. It runs until Close.
func StartPrometheus(ctx context.Context) (*Prometheus, error) {
	if err := programs.Fetch(ctx, os.Stderr, programs.Prometheus); err != nil {
		return nil, err
	}
	box, err := newSandbox()
	if err != nil {
		return nil, err
	}
	address := FreeAddress()
	p := &Prometheus{URL: "http://" + address, standing: standingRules, targets: map[string][]string{"prometheus": {address}}}
	p.server = box.server("prometheus", programs.Prometheus.Path("prometheus"),
		"--config.file=prometheus.yaml", "--web.listen-address="+address, "--web.enable-lifecycle", "--rules.alert.resend-delay=1s")
	if err := errors.Join(p.writeFiles(), p.Start(ctx)); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close ends it for good. It does nothing on nil.
func (p *Prometheus) Close() {
	if p != nil {
		p.server.sandbox.close()
	}
}

// Stop takes it down, keeping its data, rules and address.
func (p *Prometheus) Stop() { p.server.stop(syscall.SIGTERM) }

// Start brings it back after Stop, and waits until it has warmed up. An alert that was
// resolved before its first evaluation would never be marked stale, and would linger for five minutes.
func (p *Prometheus) Start(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.launch(ctx); err != nil {
		return err
	}
	return p.await(ctx, fmt.Sprintf("vector(time()) > %f", float64(time.Now().Add(warmUp).UnixMilli())/1000))
}

// StartWithoutData brings it back after Stop as a pod with no volume comes back, and waits only until it answers.
func (p *Prometheus) StartWithoutData(ctx context.Context) error {
	if err := os.RemoveAll(p.server.sandbox.path("data")); err != nil {
		return err
	}
	return p.launch(ctx)
}

func (p *Prometheus) launch(ctx context.Context) error {
	if err := p.server.start(); err != nil {
		return err
	}
	return p.server.await(ctx, answers(http.MethodGet, p.URL+"/-/ready"))
}

// DropStandingRules leaves only the rules that the test has given.
func (p *Prometheus) DropStandingRules(ctx context.Context) error {
	return p.change(ctx, func() { p.standing = "" })
}

// Fire adds an alert and waits until it is firing. One name may fire with several sets of labels.
func (p *Prometheus) Fire(ctx context.Context, name string, labels map[string]string) error {
	return p.raise(ctx, alertRule{Alert: name, Expr: "vector(1)"}, labels, "firing")
}

// Pend adds an alert that stays pending, and waits until it is. Its label "at" changes
// with each evaluation, since a long for would keep a gate unknown for as long.
func (p *Prometheus) Pend(ctx context.Context, name string, labels map[string]string) error {
	return p.raise(ctx, alertRule{Alert: name, Expr: `count_values("at", vector(time()))`, For: "1s"}, labels, "pending")
}

func (p *Prometheus) raise(ctx context.Context, rule alertRule, labels map[string]string, state string) error {
	rule.Labels = map[string]string{}
	selector := model.LabelSet{"alertname": model.LabelValue(rule.Alert), "alertstate": model.LabelValue(state)}
	for name, value := range labels {
		rule.Labels[name] = "{{" + strconv.Quote(value) + "}}" // a rule's labels are templates
		selector[model.LabelName(name)] = model.LabelValue(value)
	}
	err := p.change(ctx, func() {
		p.alerts = append(slices.DeleteFunc(p.alerts, func(old alertRule) bool {
			return old.Alert == rule.Alert && maps.Equal(old.Labels, rule.Labels)
		}), rule)
	})
	if err != nil {
		return err
	}
	return p.await(ctx, "ALERTS"+selector.String())
}

// Resolve removes the alerts of that name, and waits until they are gone.
func (p *Prometheus) Resolve(ctx context.Context, name string) error {
	err := p.change(ctx, func() {
		p.alerts = slices.DeleteFunc(p.alerts, func(rule alertRule) bool { return rule.Alert == name })
	})
	if err != nil {
		return err
	}
	return p.await(ctx, fmt.Sprintf("absent(ALERTS{alertname=%q})", name))
}

// SetRules loads the text of a rule file, in place of the last one given.
func (p *Prometheus) SetRules(ctx context.Context, rules string) error {
	return p.change(ctx, func() { p.rules = rules })
}

// Scrape sets a job's targets, each a URL whose path is /metrics or empty, and
// waits for their first scrape, which takes Prometheus some five seconds.
func (p *Prometheus) Scrape(ctx context.Context, job string, urls ...string) error {
	addresses := make([]string, len(urls))
	for i, target := range urls {
		parsed, err := url.Parse(target)
		if err != nil {
			return err
		}
		addresses[i] = parsed.Host
	}
	err := p.change(ctx, func() { p.targets[job] = addresses })
	for _, address := range addresses {
		if err == nil {
			err = p.await(ctx, fmt.Sprintf("up{job=%q,instance=%q}", job, address))
		}
	}
	return err
}

// SendTo has its alerts sent to the Alertmanager, from some five seconds on.
func (p *Prometheus) SendTo(ctx context.Context, alertmanager *Alertmanager) error {
	return p.change(ctx, func() { p.alertmanager = strconv.Quote(strings.TrimPrefix(alertmanager.URL, "http://")) })
}

// Query evaluates an expression that gives an instant vector.
func (p *Prometheus) Query(ctx context.Context, query string) (model.Vector, error) {
	client, err := api.NewClient(api.Config{Address: p.URL})
	if err != nil {
		return nil, err
	}
	value, _, _, err := promv1.NewAPI(client).Query(ctx, query, time.Time{})
	if err != nil {
		return nil, err
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return nil, fmt.Errorf("%s gives a %s, not a vector", query, value.Type())
	}
	return vector, nil
}

func (p *Prometheus) await(ctx context.Context, query string) error {
	return p.server.await(ctx, func(ctx context.Context) error {
		vector, err := p.Query(ctx, query)
		if err == nil && len(vector) == 0 {
			return fmt.Errorf("%s is empty", query)
		}
		return err
	})
}

func (p *Prometheus) change(ctx context.Context, edit func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	if err := p.writeFiles(); err != nil {
		return err
	}
	if err := answers(http.MethodPost, p.URL+"/-/reload")(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, p.server.logTail())
	}
	return nil
}

func (p *Prometheus) writeFiles() error {
	alerts, err := json.Marshal(p.alerts)
	if err != nil {
		return err
	}
	var jobs strings.Builder
	for job, addresses := range p.targets {
		targets, err := json.Marshal(addresses)
		if err != nil {
			return err
		}
		fmt.Fprintf(&jobs, "  - {job_name: %q, static_configs: [{targets: %s}]}\n", job, targets)
	}
	box := p.server.sandbox
	return errors.Join(
		os.WriteFile(box.path("alerts.yaml"), fmt.Appendf(nil, "groups: [{name: raised, rules: %s}]", alerts), 0o600),
		os.WriteFile(box.path("standing.yaml"), []byte(p.standing), 0o600),
		os.WriteFile(box.path("rules.yaml"), []byte(p.rules), 0o600),
		os.WriteFile(box.path("prometheus.yaml"), fmt.Appendf(nil, prometheusConfig, p.alertmanager, &jobs), 0o600),
	)
}
