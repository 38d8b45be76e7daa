package alerts

import (
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodegate/nodegate/gates/internal/prometheus"
	"github.com/nodegate/nodegate/internal/timetext"
)

const (
	ownAlertPrefix = "Nodegate"
	watchdog       = "Watchdog"
	severityLabel  = "severity"
)

// Selection is what a gate blocks on at one moment. Its settings are those of gates.Alerts.
type Selection struct {
	// Block is nil if the gate names none, and empty if all its entries have expired.
	Block, Ignore, Silences []Matchers
	IncludePending          bool
	ExternalLabels          map[string]string
	Heartbeat               string
	MinUptime               timetext.Duration
	TargetLabels            []string
	// Namespace is where nodegate's Jobs run.
	Namespace string
}

// nodeOf returns the node that an alert is about. A port is dropped, so that
// the instance label serves where it holds the node's name.
func (s *Selection) nodeOf(alert model.LabelSet) string {
	for _, label := range s.TargetLabels {
		value := string(alert[model.LabelName(label)])
		if host, _, err := net.SplitHostPort(value); err == nil {
			value = host
		}
		if value != "" {
			if len(validation.IsDNS1123Subdomain(value)) > 0 {
				return ""
			}
			return value
		}
	}
	return ""
}

func (s *Selection) isHeartbeat(name string) bool {
	return name == watchdog || name != "" && name == s.Heartbeat
}

func (s *Selection) neverBlocks(name string) bool {
	return s.isHeartbeat(name) || name == "InfoInhibitor" || strings.HasPrefix(name, ownAlertPrefix)
}

func (s *Selection) withExternalLabels(own model.LabelSet) model.LabelSet {
	if len(s.ExternalLabels) == 0 {
		return own
	}
	all := model.LabelSet{}
	for name, value := range s.ExternalLabels {
		all[model.LabelName(name)] = model.LabelValue(value)
	}
	maps.Copy(all, own)
	return all
}

// blocks tells whether an alert with these labels holds the gate while it fires.
func (s *Selection) blocks(alert model.LabelSet) bool {
	alert = s.withExternalLabels(alert)
	matches := func(m Matchers) bool { return m.all.Matches(alert) }
	// Alertmanager may see labels that we do not, so a silence on one that the alert lacks proves nothing.
	silences := func(m Matchers) bool { return m.mustMatch(alert) }
	return !s.neverBlocks(string(alert[model.AlertNameLabel])) && slices.ContainsFunc(s.Block, matches) &&
		!slices.ContainsFunc(s.Ignore, matches) && !slices.ContainsFunc(s.Silences, silences)
}

// couldBlock is true unless the labels that a rule gives all its alerts rule that out.
func (s *Selection) couldBlock(fixed model.LabelSet) bool {
	sent := s.withExternalLabels(fixed)
	excuses := func(m Matchers) bool { return m.mustMatch(sent) }
	return !s.neverBlocks(string(fixed[model.AlertNameLabel])) &&
		slices.ContainsFunc(s.Block, func(m Matchers) bool { return m.mayMatch(fixed) }) &&
		!slices.ContainsFunc(s.Ignore, excuses) && !slices.ContainsFunc(s.Silences, excuses)
}

// isForeign recognises another cluster's alert or rule in a shared server.
func (s *Selection) isForeign(own model.LabelSet) bool {
	origin := model.LabelSet{}
	for name, value := range own {
		external, listed := s.ExternalLabels[string(name)]
		if listed && external != string(value) {
			return true
		}
		if listed || prometheus.NamesACluster(string(name)) {
			origin[name] = value
		}
	}
	return !slices.ContainsFunc(s.Block, func(m Matchers) bool { return m.mayMatch(origin) }) ||
		slices.ContainsFunc(s.Ignore, func(m Matchers) bool { return m.mustMatch(origin) })
}

// fixedLabels are those that every alert of the rule has.
func fixedLabels(r *prometheus.Rule) model.LabelSet {
	fixed := model.LabelSet{model.AlertNameLabel: model.LabelValue(r.Name)}
	for name, value := range r.Labels {
		if !strings.Contains(string(value), "{{") {
			fixed[name] = value
		}
	}
	return fixed
}
