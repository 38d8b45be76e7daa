package gates

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/prometheus/common/model"
)

// Alerts is closed while an alert fires that matches block and not ignore.
// It is open only while the rules that could block are seen to be evaluated.
// Watchdog, InfoInhibitor, the heartbeat and alerts named Nodegate* never block.
type Alerts struct {
	// Prometheus is a server that lists its rules and answers the instant query ALERTS.
	Prometheus Endpoint `json:"prometheus"`
	// Block selects the alerts that close the gate. The default is all.
	Block []AlertMatch `json:"block,omitempty"`
	// Ignore selects alerts that do not, even if block selects them.
	Ignore []AlertMatch `json:"ignore,omitempty"`
	// IncludePending makes pending alerts block as firing ones do.
	IncludePending bool `json:"includePending,omitempty"`
	// Alertmanager, if given, is asked for silences. A silenced alert does not block.
	Alertmanager *Endpoint `json:"alertmanager,omitempty"`
	// ExternalLabels are those that Prometheus adds to what it sends out. Matchers
	// and silences may name them, and in a shared server they mark this cluster.
	ExternalLabels map[string]string `json:"externalLabels,omitempty"`
	// Heartbeat names an alert that always fires, such as Watchdog. Without it
	// the gate is unknown.
	Heartbeat string `json:"heartbeat,omitempty"`
	// MinUptime keeps the gate unknown until the rules' evaluator has run this long,
	// even if every rule has had its time.
	MinUptime Duration `json:"minUptime,omitzero"`
	// TargetLabels lists alert labels that hold a node's name, such as node. An
	// alert about a node does not hold that node's own maintenance.
	TargetLabels []string `json:"targetLabels,omitempty"`
	Polling
}

func (g *Alerts) validate(at field) {
	g.Prometheus.validate(at.child("prometheus"))
	if g.Alertmanager != nil {
		g.Alertmanager.validate(at.child("alertmanager"))
	}
	refuseEmpty(at.child("block"), g.Block, "leave it out to block on every alert")
	for i := range g.Block {
		g.Block[i].validate(at.child("block").index(i))
		if why := g.Block[i].Matchers.contradiction(); why != "" {
			at.child("block").index(i).problem("can match no alert: %s", why)
		}
	}
	for i := range g.Ignore {
		g.Ignore[i].validate(at.child("ignore").index(i))
	}
	g.Polling.validate(at)
}

func (g *Alerts) poll(ctx context.Context, env *environment, last *reading) reading {
	r := g.read(ctx, env, last.fired)
	if r.Error != "" {
		r.fired = last.fired
	}
	return r
}

func (g *Alerts) read(ctx context.Context, env *environment, fired alertSet) reading {
	prometheus, err := env.connect(ctx, "Prometheus", &g.Prometheus)
	if err != nil {
		return unreadable("%v", err)
	}
	defer prometheus.close()
	silences, err := env.activeSilences(ctx, g.Alertmanager)
	if err != nil {
		return unreadable("%v", err)
	}
	selected := g.selection(silences, env.Clock.Now())
	stored, err := prometheus.storedLabels(ctx, selected.seriesLabels())
	if err != nil {
		return unreadable("%v", err)
	}
	survey := newAlertSurvey(selected, stored, env.Namespace)
	survey.fired = fired
	serverTime, noRules := prometheus.rules(ctx, survey)
	if err := prometheus.query(ctx, "ALERTS", survey.sample); err != nil {
		return unreadable("%v", err)
	}
	if noRules != nil {
		return survey.reading(doubt{text: "/api/v1/rules must show that the rules are evaluated: " + noRules.Error()})
	}
	// The start is read last, so that a restart in between is seen.
	e := evaluator{now: cmp.Or(serverTime, env.Clock.Now()), started: cmp.Or(prometheus.startTime(ctx), survey.heartbeatSince)}
	if ctx.Err() != nil {
		return unreadable("%v", prometheus.failure(plainCause(ctx.Err())))
	}
	return survey.reading(survey.doubt(e))
}

// nodeOf returns the node that an alert is about. A port is dropped, so that
// the instance label serves where it holds the node's name.
func (g *Alerts) nodeOf(alert model.LabelSet) string {
	for _, label := range g.TargetLabels {
		value := string(alert[model.LabelName(label)])
		if host, _, err := net.SplitHostPort(value); err == nil {
			value = host
		}
		if value != "" {
			return shellSafe(value, "")
		}
	}
	return ""
}

func (g *Alerts) judge(r *reading, q *question) finding {
	blocking, examples := r.Obstacles.without(q.target, nil)
	since := r.Obstacles.since(q.target)
	if began := r.VersionSkew.since(nil); !slices.ContainsFunc(q.Upgrades, func(p Period) bool { return p.explains(began) }) {
		skewed, more := r.VersionSkew.without(nil, nil)
		blocking, examples, since = blocking+skewed, append(examples, more...), earliest(since, began)
	}
	switch {
	case blocking > 0:
		return finding{state: Closed, evidence: listSome(examples, blocking), since: since}
	case r.Doubt != "":
		return finding{state: Unknown, evidence: r.Doubt, opensAt: r.OpensAt}
	case r.Obstacles.Total > 0:
		return found(Open, "no blocking alert but %d about %s itself", r.Obstacles.Total, q.target.Name)
	case r.VersionSkew.Total > 0:
		return found(Open, "no blocking alert but %s, which our own upgrade caused", versionMismatch)
	}
	return found(Open, "no blocking alert")
}
