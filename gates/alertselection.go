package gates

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/alertmanager/pkg/labels"
	"github.com/prometheus/common/model"
)

const (
	ownAlertPrefix = "Nodegate"
	watchdog       = "Watchdog"
	severityLabel  = "severity"
)

// namesACluster is true of the labels by which a shared server tells clusters apart, such as cluster and k8s_cluster.
func namesACluster(label string) bool { return strings.Contains(label, "cluster") }

// selection is what an Alerts gate blocks on at one moment.
type selection struct {
	gate          *Alerts
	block, ignore []Matchers
	silences      []Matchers
}

func (g *Alerts) selection(silences []Matchers, now time.Time) selection {
	current := func(entries []AlertMatch) (all []Matchers) {
		for _, entry := range entries {
			if entry.Until.IsZero() || now.Before(entry.Until) {
				all = append(all, entry.Matchers)
			}
		}
		return all
	}
	s := selection{gate: g, block: current(g.Block), ignore: current(g.Ignore), silences: silences}
	if len(g.Block) == 0 {
		s.block = []Matchers{{}}
	}
	return s
}

func (g *Alerts) isHeartbeat(name string) bool {
	return name == watchdog || name != "" && name == g.Heartbeat
}

func (g *Alerts) neverBlocks(name string) bool {
	return g.isHeartbeat(name) || name == "InfoInhibitor" || strings.HasPrefix(name, ownAlertPrefix)
}

func (s selection) withExternalLabels(own model.LabelSet) model.LabelSet {
	if len(s.gate.ExternalLabels) == 0 {
		return own
	}
	all := model.LabelSet{}
	for name, value := range s.gate.ExternalLabels {
		all[model.LabelName(name)] = model.LabelValue(value)
	}
	maps.Copy(all, own)
	return all
}

// blocks tells whether an alert with these labels holds the gate while it fires.
func (s selection) blocks(alert model.LabelSet) bool {
	alert = s.withExternalLabels(alert)
	matches := func(m Matchers) bool { return m.all.Matches(alert) }
	// Alertmanager may see labels that we do not, so a silence on one that the alert lacks proves nothing.
	silences := func(m Matchers) bool { return m.mustMatch(alert) }
	return !s.gate.neverBlocks(string(alert[model.AlertNameLabel])) && slices.ContainsFunc(s.block, matches) &&
		!slices.ContainsFunc(s.ignore, matches) && !slices.ContainsFunc(s.silences, silences)
}

// couldBlock is true unless the labels that a rule gives all its alerts rule that out.
func (s selection) couldBlock(fixed model.LabelSet) bool {
	sent := s.withExternalLabels(fixed)
	excuses := func(m Matchers) bool { return m.mustMatch(sent) }
	return !s.gate.neverBlocks(string(fixed[model.AlertNameLabel])) &&
		slices.ContainsFunc(s.block, func(m Matchers) bool { return m.mayMatch(fixed) }) &&
		!slices.ContainsFunc(s.ignore, excuses) && !slices.ContainsFunc(s.silences, excuses)
}

// isForeign recognises another cluster's alert or rule in a shared server.
func (s selection) isForeign(own model.LabelSet) bool {
	origin := model.LabelSet{}
	for name, value := range own {
		external, listed := s.gate.ExternalLabels[string(name)]
		if listed && external != string(value) {
			return true
		}
		if listed || namesACluster(string(name)) {
			origin[name] = value
		}
	}
	return !slices.ContainsFunc(s.block, func(m Matchers) bool { return m.mayMatch(origin) }) ||
		slices.ContainsFunc(s.ignore, func(m Matchers) bool { return m.mustMatch(origin) })
}

// fixedLabels are those that every alert of the rule has.
func fixedLabels(r *evaluatedRule) model.LabelSet {
	fixed := model.LabelSet{model.AlertNameLabel: model.LabelValue(r.name)}
	for name, value := range r.labels {
		if !strings.Contains(string(value), "{{") {
			fixed[name] = value
		}
	}
	return fixed
}

// reach finds out whether a selection can do what it says, given the rules and series that exist.
type reach struct {
	selection
	// stored are those of seriesLabels that some series has, and named those that some rule names.
	stored, named []string
	// matched says of each entry of block whether some rule or alert can match it.
	matched  []bool
	anyRules bool
	// otherClusters is set by a rule that is marked as another's, and thisCluster by one that is marked as ours or tells clusters apart.
	otherClusters, thisCluster bool
}

func newReach(s selection, stored []string) *reach {
	return &reach{selection: s, stored: stored, matched: make([]bool, len(s.block))}
}

// ignoringAll are the entries of ignore that match any alert which lacks their labels.
func (s selection) ignoringAll() []Matchers {
	return slices.DeleteFunc(slices.Clone(s.ignore), func(m Matchers) bool { return !m.all.Matches(nil) })
}

// seriesLabels are the matchers on labels that an alert could take over from
// a series. Rules set the severity: the series that have one are past alerts.
func (s selection) seriesLabels() (matchers []*labels.Matcher) {
	for _, entry := range slices.Concat(s.block, s.ignoringAll()) {
		for _, m := range entry.all {
			if m.Name != model.AlertNameLabel && m.Name != severityLabel {
				matchers = append(matchers, m)
			}
		}
	}
	return matchers
}

func (r *reach) noteRule(rule *evaluatedRule, fixed model.LabelSet) {
	r.anyRules = true
	names := func(label string) bool {
		// Rules group by the cluster whether or not any series has it, so only a query that makes that label counts.
		return fixed[model.LabelName(label)] != "" || rule.labels[model.LabelName(label)] != "" ||
			strings.Contains(rule.query, `"`+label+`"`) || !namesACluster(label) && slices.Contains(metricName.FindAllString(rule.query, -1), label)
	}
	for _, entry := range r.ignoringAll() {
		for _, m := range entry.all {
			if names(m.Name) && !slices.Contains(r.named, m.Name) {
				r.named = append(r.named, m.Name)
			}
		}
	}
	ofACluster := slices.ContainsFunc(slices.Collect(maps.Keys(fixed)), func(name model.LabelName) bool {
		return namesACluster(string(name)) || r.gate.ExternalLabels[string(name)] != ""
	})
	foreign := r.isForeign(fixed)
	r.otherClusters = r.otherClusters || foreign && ofACluster
	if r.gate.neverBlocks(rule.name) || foreign {
		return
	}
	r.thisCluster = r.thisCluster || ofACluster || namesACluster(rule.query)
	impossible := func(m *labels.Matcher) bool {
		if value, isFixed := fixed[model.LabelName(m.Name)]; isFixed {
			return !m.Matches(string(value))
		}
		return !m.Matches(r.gate.ExternalLabels[m.Name]) && !names(m.Name) && !slices.Contains(r.stored, m.Name)
	}
	for i, entry := range r.block {
		r.matched[i] = r.matched[i] || !slices.ContainsFunc(entry.all, impossible)
	}
}

// doubt says why the selection cannot work, or nothing.
func (r *reach) doubt() string {
	const external = "; check the spelling, and give external labels in externalLabels"
	unmatched := slices.Index(r.matched, false)
	switch {
	case !r.anyRules:
		return "Prometheus lists no alerting rules. Ask the server that evaluates them: VictoriaMetrics needs -vmalert.proxyURL, " +
			"and Thanos a sidecar or a ruler. Grafana's own alerts cannot be read"
	case len(r.block) == 0:
		return "every entry of block has expired, so no alert could close the gate"
	case unmatched >= 0 && len(r.gate.Block) == 0:
		return "no alerting rule could block; load this cluster's rules"
	case unmatched >= 0:
		return fmt.Sprintf("no alerting rule can match %s in block%s", r.block[unmatched].shown(), external)
	case r.otherClusters && !r.thisCluster:
		return "the server lists other clusters' rules and none of this one's; see whether it still reaches this cluster's evaluator"
	}
	for _, entry := range r.ignoringAll() {
		if !slices.ContainsFunc(entry.all, func(m *labels.Matcher) bool {
			return slices.Contains(r.named, m.Name) || slices.Contains(r.stored, m.Name) || r.gate.ExternalLabels[m.Name] != ""
		}) {
			return fmt.Sprintf("%s in ignore matches every alert, since none has such a label%s", entry.shown(), external)
		}
	}
	return ""
}
