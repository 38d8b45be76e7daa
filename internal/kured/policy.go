package kured

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// Result is an installation in nodegate's terms.
type Result struct {
	// Policy holds kured, and nodegate's own reboots, as kured's settings did.
	Policy *gates.Policy
	// Schedule reboots nodes in kured's place.
	Schedule *v1alpha1.UpgradeSchedule
	// Notes name what was not carried over, and where behaviour differs.
	Notes []string
}

// Import translates the installation. Its error names every invalid flag.
func (in *Installation) Import() (*Result, error) {
	s, err := readSettings(&in.container)
	if err != nil {
		return nil, err
	}
	concurrency := s.count("concurrency")
	draft, schedule := in.policy(s, concurrency), in.schedule(s, concurrency)
	if err := errors.Join(s.errors...); err != nil {
		return nil, err
	}
	data, err := json.Marshal(draft)
	if err != nil {
		return nil, fmt.Errorf("encoding the policy: %w", err)
	}
	policy, err := gates.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("kured's settings make no valid policy: %w", err)
	}
	return &Result{Policy: policy, Schedule: schedule, Notes: s.notes}, nil
}

func (in *Installation) policy(s *settings, concurrency int) *gates.Policy {
	policy := &gates.Policy{Gates: []gates.Gate{{Name: "concurrency", Budget: &gates.Budget{MaxUnavailable: &gates.Amount{Value: concurrency}}}}}
	s.note("the budget also counts nodes that are NotReady or cordoned by others, which kured's lock does not")
	if alerts := alertsGate(s); alerts != nil {
		policy.Gates = append(policy.Gates, gates.Gate{Name: "alerts", Alerts: alerts})
	}
	for i, selector := range s.values["blocking-pod-selector"] {
		gate := gates.Gate{Name: fmt.Sprintf("blocking-pods-%d", i+1), NoPods: &gates.NoPods{}}
		s.check("blocking-pod-selector", gate.NoPods.Selector.UnmarshalText([]byte(selector)))
		policy.Gates = append(policy.Gates, gate)
	}
	if delay := s.duration("lock-release-delay"); delay > 0 {
		policy.Gates = append(policy.Gates, gates.Gate{Name: "soak", Soak: &gates.Soak{Duration: gates.Duration(delay)}})
		s.note("--lock-release-delay became a soak, which any node's change starts. If you keep kured, remove the flag: kured also sleeps that long after each refusal")
	}
	if windows := windowGate(s); windows != nil {
		policy.Gates = append(policy.Gates, gates.Gate{Name: "window", Window: windows})
	}
	user := fmt.Sprintf("system:serviceaccount:%s:%s", cmp.Or(in.namespace, "*"), cmp.Or(in.pod.ServiceAccountName, "default"))
	policy.Rules = []gates.Rule{
		{Name: "kured", Match: &gates.Match{Users: []string{user}}},
		{Name: "reboots", Match: &gates.Match{Operations: []gates.Operation{gates.OperationReboot}}},
	}
	return policy
}

func alertsGate(s *settings) *gates.Alerts {
	if s.text("prometheus-url") == "" {
		if _, filtered := s.values["alert-filter-regexp"]; filtered {
			s.note("--alert-filter-regexp is not carried over: it needs --prometheus-url")
		}
		return nil
	}
	gate := &gates.Alerts{Prometheus: gates.Endpoint{URL: prometheusURL(s)}, IncludePending: !s.bool("alert-firing-only")}
	if gate.IncludePending {
		s.note("kured blocks on pending alerts too; remove includePending to block only on firing ones")
	}
	s.note("kured blocks on alerts of any severity, and so does this policy; Watchdog, InfoInhibitor and nodegate's own never block")
	if _, filtered := s.values["alert-filter-regexp"]; !filtered {
		return gate
	}
	if filter := alertFilter(s); s.bool("alert-filter-match-only") {
		gate.Block = filter
	} else {
		gate.Ignore = filter
	}
	return gate
}

func prometheusURL(s *settings) string {
	address, err := url.Parse(s.text("prometheus-url"))
	if err != nil || address.Host == "" {
		s.check("prometheus-url", errors.New("must be like http://prometheus.monitoring:9090"))
		return ""
	}
	if address.User != nil || address.RawQuery != "" {
		s.note("--prometheus-url's credentials and query are not carried over: put credentials in a Secret, and add basicAuth or bearerToken")
	}
	address.User, address.RawQuery, address.Fragment = nil, "", ""
	return address.String()
}

func alertFilter(s *settings) []gates.AlertMatch {
	pattern := s.text("alert-filter-regexp")
	if _, err := regexp.Compile(pattern); err != nil {
		s.check("alert-filter-regexp", err)
		return nil
	}
	// kured's pattern may match any part of the name; a matcher must match all of it.
	var match gates.AlertMatch
	s.check("alert-filter-regexp", match.Matchers.UnmarshalText(fmt.Appendf(nil, "alertname=~%q", ".*(?:"+pattern+").*")))
	return []gates.AlertMatch{match}
}

func windowGate(s *settings) gates.Windows {
	var window gates.Window
	var from, to gates.TimeOfDay
	s.parse("reboot-days", &window.Days)
	s.parse("time-zone", &window.TimeZone)
	s.parse("start-time", &from)
	s.parse("end-time", &to)
	// kured's end is inclusive, which matters only where it stands for midnight.
	if to >= gates.EndOfDay-gates.TimeOfDay(time.Second) || to == 0 && from > 0 {
		to = gates.EndOfDay
	}
	const everyDay = gates.Days(1<<7 - 1)
	if window.Days == everyDay {
		window.Days = 0
	}
	span := func(from, to gates.TimeOfDay) gates.Window {
		window.From, window.To = &from, &to
		return window
	}
	switch {
	case len(s.errors) > 0 && from == to, from == 0 && to == gates.EndOfDay && window.Days == 0:
		return nil
	case from == to:
		s.check("end-time", errors.New("equals --start-time, so kured would all but never reboot"))
		return nil
	case from < to || window.Days == 0:
		return gates.Windows{span(from, to)}
	}
	s.note("kured tests the day of each instant, so its window across midnight became two; for one that runs on into the next day, join them as from: %q, to: %q", from, to)
	return gates.Windows{span(0, to), span(from, gates.EndOfDay)}
}
