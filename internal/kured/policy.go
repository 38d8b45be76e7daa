package kured

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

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
// Given the cluster's nodes, it leaves out those whose taints keep kured off.
func (in *Installation) Import(nodes []corev1.Node) (*Result, error) {
	if in.incomplete != nil {
		return nil, in.incomplete
	}
	s, err := readSettings(&in.container)
	if err != nil {
		return nil, err
	}
	if len(in.pod.Containers)+len(in.pod.InitContainers) > 1 {
		s.note("the pod's other containers are not carried over: check whether one writes the sentinel or prepares the host")
	}
	concurrency := s.count("concurrency")
	draft, schedule := in.policy(s, concurrency), in.schedule(s, concurrency, nodes)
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
	return &Result{Policy: policy, Schedule: schedule, Notes: slices.Concat(in.notes, s.notes)}, nil
}

func (in *Installation) policy(s *settings, concurrency int) *gates.Policy {
	policy := &gates.Policy{Gates: []gates.Gate{{Name: "concurrency", Condition: &gates.Budget{MaxUnavailable: &gates.Amount{Value: concurrency}}}}}
	s.note("the budget also counts nodes that are NotReady or cordoned by others, which kured's lock does not")
	if alerts := in.alertsGate(s); alerts != nil {
		policy.Gates = append(policy.Gates, gates.Gate{Name: "alerts", Condition: alerts})
	}
	for i, selector := range s.values["blocking-pod-selector"] {
		noPods := &gates.NoPods{}
		gate := gates.Gate{Name: fmt.Sprintf("blocking-pods-%d", i+1), Condition: noPods}
		s.check("blocking-pod-selector", noPods.Selector.UnmarshalText([]byte(selector)))
		policy.Gates = append(policy.Gates, gate)
	}
	if delay := s.duration("lock-release-delay"); delay > 0 {
		policy.Gates = append(policy.Gates, gates.Gate{Name: "soak", Condition: &gates.Soak{Duration: gates.Duration(delay)}})
		s.note("--lock-release-delay became a soak, which any node's change starts. If you keep kured, remove the flag: kured also sleeps that long after each refusal")
	}
	if windows := in.windowGate(s); windows != nil {
		policy.Gates = append(policy.Gates, gates.Gate{Name: "window", Condition: &windows})
	}
	policy.Rules = []gates.Rule{
		{Name: "kured", Match: &gates.Match{Users: []string{in.user(s)}}},
		{Name: "reboots", Match: &gates.Match{Operations: []gates.Operation{gates.OperationReboot}}},
	}
	return policy
}

func (in *Installation) user(s *settings) string {
	if in.namespace == "" {
		s.note("the input names no namespace, so the policy holds service accounts of kured's name in all of them; narrow it with -n")
	} else if len(validation.IsDNS1123Label(in.namespace)) > 0 {
		s.errors = append(s.errors, fmt.Errorf("%q is not a namespace's name", in.namespace))
	}
	account := cmp.Or(in.pod.ServiceAccountName, in.pod.ServiceAccount, "default")
	if hasPlaceholder(account) {
		s.errors = append(s.errors, fmt.Errorf("%q is not a service account's name; fill in the placeholder, or leave the file out to read the cluster", account))
	}
	return fmt.Sprintf("system:serviceaccount:%s:%s", cmp.Or(in.namespace, "*"), account)
}

func (in *Installation) alertsGate(s *settings) *gates.Alerts {
	if s.text("prometheus-url") == "" {
		if _, filtered := s.values["alert-filter-regexp"]; filtered {
			s.note("--alert-filter-regexp is not carried over: it needs --prometheus-url")
		}
		return nil
	}
	gate := &gates.Alerts{Prometheus: gates.Endpoint{URL: in.prometheusURL(s)}, IncludePending: !s.bool("alert-firing-only")}
	s.note("unlike kured, the alerts gate also needs /api/v1/rules (VictoriaMetrics serves it only with -vmalert.proxyURL), rules that evaluate, and time after Prometheus restarts; try it with: nodegate check --policy FILE")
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
