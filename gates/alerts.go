package gates

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// Alerts is closed while an alert fires that matches block and not ignore.
// Watchdog, InfoInhibitor, the heartbeat and alerts named Nodegate* never block.
type Alerts struct {
	// Prometheus is a server that answers the instant query ALERTS.
	Prometheus Endpoint `json:"prometheus"`
	// Block selects the alerts that close the gate. The default is all.
	Block []AlertMatch `json:"block,omitempty"`
	// Ignore selects alerts that do not, even if block selects them.
	Ignore []AlertMatch `json:"ignore,omitempty"`
	// IncludePending makes pending alerts block as firing ones do.
	IncludePending bool `json:"includePending,omitempty"`
	// Alertmanager, if given, is asked for silences. A silenced alert does not block.
	Alertmanager *Endpoint `json:"alertmanager,omitempty"`
	// ExternalLabels are those that Prometheus adds on the way to Alertmanager,
	// which silences may name.
	ExternalLabels map[string]string `json:"externalLabels,omitempty"`
	// Heartbeat names an alert that always fires, such as Watchdog. Without it
	// the gate is unknown.
	Heartbeat string `json:"heartbeat,omitempty"`
	// MinUptime keeps the gate unknown until Prometheus has run this long, since
	// alerts take time to return after a restart.
	MinUptime Duration `json:"minUptime,omitzero"`
	// TargetLabels lists alert labels that hold a node's name, such as node. An
	// alert about a node does not hold that node's own maintenance.
	TargetLabels []string `json:"targetLabels,omitempty"`
	Polling
}

const (
	alertStateLabel = "alertstate"
	ownAlertPrefix  = "Nodegate"
)

var alwaysFiring = []string{"Watchdog", "InfoInhibitor"}

func (g *Alerts) validate(at field) {
	g.Prometheus.validate(at.child("prometheus"))
	if g.Alertmanager != nil {
		g.Alertmanager.validate(at.child("alertmanager"))
	} else if len(g.ExternalLabels) > 0 {
		at.child("externalLabels").problem("is only for matching silences; give alertmanager too")
	}
	refuseEmpty(at.child("block"), g.Block, "leave it out to block on every alert")
	for i := range g.Block {
		g.Block[i].validate(at.child("block").index(i))
	}
	for i := range g.Ignore {
		g.Ignore[i].validate(at.child("ignore").index(i))
	}
	g.Polling.validate(at)
}

func (g *Alerts) poll(ctx context.Context, env *environment) reading {
	prometheus, err := env.connect(ctx, "Prometheus", &g.Prometheus)
	if err != nil {
		return unreadable("%v", err)
	}
	defer prometheus.close()
	alerts, err := prometheus.query(ctx, "ALERTS")
	if err != nil {
		return unreadable("%v", err)
	}
	// Uptime is read after the alerts, so that a restart in between is seen.
	if young := g.checkUptime(ctx, prometheus, env.Clock.Now()); young != nil {
		return *young
	}
	silences, err := env.activeSilences(ctx, g.Alertmanager)
	if err != nil {
		return unreadable("%v", err)
	}
	return g.digest(alerts, silences, env.Clock.Now())
}

func (g *Alerts) checkUptime(ctx context.Context, prometheus *connection, now time.Time) *reading {
	if g.MinUptime == 0 {
		return nil
	}
	started, uptime, err := prometheus.uptime(ctx, now)
	if err != nil {
		return new(unreadable("%v", err))
	}
	if uptime >= time.Duration(g.MinUptime) {
		return nil
	}
	young := unreadable("Prometheus started at %s, less than %s ago, and its alerts may not be back", stamp(started), g.MinUptime)
	young.OpensAt = started.Add(time.Duration(g.MinUptime)).Truncate(time.Second).UTC()
	return &young
}

func (g *Alerts) digest(alerts model.Vector, silences []Matchers, now time.Time) reading {
	if g.Heartbeat != "" && !slices.ContainsFunc(alerts, g.isHeartbeat) {
		return unreadable("the heartbeat alert %s is not firing, so other alerts may be missing too", g.Heartbeat)
	}
	var blocking []obstacle
	for _, alert := range alerts {
		if labels := model.LabelSet(alert.Metric); g.blocks(labels, now) && !g.isSilenced(labels, silences) {
			blocking = append(blocking, obstacle{node: g.nodeOf(labels), text: describeAlert(labels)})
		}
	}
	return reading{Obstacles: groupObstacles(blocking, spareGroups)}
}

func (g *Alerts) isHeartbeat(alert *model.Sample) bool {
	return string(alert.Metric[model.AlertNameLabel]) == g.Heartbeat && !isPending(model.LabelSet(alert.Metric))
}

func isPending(alert model.LabelSet) bool { return alert[alertStateLabel] == "pending" }

func (g *Alerts) blocks(alert model.LabelSet, now time.Time) bool {
	name := string(alert[model.AlertNameLabel])
	if slices.Contains(alwaysFiring, name) || strings.HasPrefix(name, ownAlertPrefix) || name != "" && name == g.Heartbeat {
		return false
	}
	selects := func(m AlertMatch) bool { return m.selects(alert, now) }
	return (g.IncludePending || !isPending(alert)) &&
		(len(g.Block) == 0 || slices.ContainsFunc(g.Block, selects)) &&
		!slices.ContainsFunc(g.Ignore, selects)
}

func (g *Alerts) isSilenced(alert model.LabelSet, silences []Matchers) bool {
	if len(silences) == 0 {
		return false
	}
	sent := model.LabelSet{}
	for name, value := range g.ExternalLabels {
		sent[model.LabelName(name)] = model.LabelValue(value)
	}
	maps.Copy(sent, alert)
	delete(sent, model.MetricNameLabel)
	delete(sent, alertStateLabel)
	return slices.ContainsFunc(silences, func(m Matchers) bool { return m.all.Matches(sent) })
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
	switch {
	case blocking > 0:
		return found(Closed, "%s", listSome(examples, blocking))
	case r.Obstacles.Total > 0:
		return found(Open, "no blocking alert but %d about %s itself", r.Obstacles.Total, q.target.Name)
	}
	return found(Open, "no blocking alert")
}

func describeAlert(alert model.LabelSet) string {
	state := "firing"
	if isPending(alert) {
		state = "pending"
	}
	return fmt.Sprintf("%s%s is %s", clip(string(alert[model.AlertNameLabel]), 60), describeLabels(alert), state)
}

// describeLabels shows the labels that fit in a few words.
func describeLabels(labels model.LabelSet) string {
	const room = 64
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if name != model.MetricNameLabel && name != model.AlertNameLabel && name != alertStateLabel {
			pairs = append(pairs, fmt.Sprintf("%s=%q", name, labels[name]))
		}
	}
	if len(pairs) == 0 {
		return ""
	}
	return "{" + clip(strings.Join(pairs, ","), room) + "}"
}
