package admission

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"

	"github.com/nodegate/nodegate/gates"
)

// The reasons of our Events.
const (
	reasonAdmitted      = "MaintenanceAdmitted"
	reasonRefused       = "MaintenanceRefused"
	reasonWouldRefuse   = "MaintenanceWouldBeRefused"
	reasonOverrideUsed  = "OverrideUsed"
	reasonBreakGlass    = "BreakGlass"
	reasonPolicyInvalid = "PolicyInvalid"
)

// reporter tells people what was decided: by Event, metric, log and notification.
type reporter struct {
	broadcaster record.EventBroadcaster
	events      record.EventRecorder
	decisions   *prometheus.CounterVec
	log         logr.Logger
	notify      func(text string)
	// policy takes the Events that concern no node.
	policy *corev1.ObjectReference
}

func newReporter(log logr.Logger, opts *Options) *reporter {
	// Events are limited by object and reason, so that a client that retries a refused cordon cannot crowd out the use of an override.
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(e *corev1.Event) string {
			return e.InvolvedObject.Kind + "/" + e.InvolvedObject.Name + "/" + e.Reason
		},
	}))
	return &reporter{
		broadcaster: broadcaster, events: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "nodegate"}),
		decisions: newDecisionCounter(), log: log.WithName("admission"), notify: opts.Notify,
		policy: &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: opts.Namespace, Name: PolicyName},
	}
}

func (r *reporter) subject(node *corev1.Node) *corev1.ObjectReference {
	if node == nil {
		return r.policy
	}
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}

func (r *reporter) count(request *gates.Request, verdict *gates.Verdict) {
	result, _, _ := outcome(verdict)
	r.decisions.WithLabelValues(string(request.Operation), verdict.Rule, result).Inc()
}

func (r *reporter) decided(request *gates.Request, verdict *gates.Verdict, overrides []gates.Override) {
	if verdict.Basis == gates.BasisAdmitted {
		return
	}
	_, eventType, reason := outcome(verdict)
	node, who := cmp.Or(request.Node, &gates.Node{}).Object, fmt.Sprintf("%s by %s", request.Operation, request.User)
	if request.Operation.IsOwnWork() {
		who = fmt.Sprintf("%s by %s", request.Operation, request.Work)
	}
	r.events.Event(r.subject(node), eventType, reason, who+": "+verdict.Message)
	if !verdict.Allowed {
		return // A client may retry without pause, and only Events are rate-limited.
	}
	r.log.Info("Admitted", "request", who, "verdict", verdict.Message)
	for _, override := range overrides {
		if slices.ContainsFunc(verdict.Gates, func(g gates.Result) bool { return g.Override == override.Name && g.State == gates.Open }) {
			r.overrideUsed(node, who, &override)
		}
	}
}

func outcome(verdict *gates.Verdict) (result, eventType, reason string) {
	switch {
	case !verdict.Allowed:
		return "refused", corev1.EventTypeWarning, reasonRefused
	case verdict.State == gates.Open:
		return "allowed", corev1.EventTypeNormal, reasonAdmitted
	case verdict.Action == gates.Warn:
		return "warned", corev1.EventTypeWarning, reasonWouldRefuse
	default:
		return "audited", corev1.EventTypeWarning, reasonWouldRefuse
	}
}

func (r *reporter) overrideUsed(node *corev1.Node, who string, override *gates.Override) {
	target := "the cluster"
	if node != nil {
		target = node.Name
	}
	r.announce(node, reasonOverrideUsed, fmt.Sprintf("%s was admitted (%s) under override %s from %s: %q",
		target, who, override.Name, override.Author, override.Reason))
}

func (r *reporter) breakGlassUsed(node *corev1.Node, out bool) {
	text := fmt.Sprintf("break-glass on %s: %.256q", node.Name, node.Annotations[breakGlassAnnotation])
	if !out {
		text += "; the node is in service now"
	}
	r.announce(node, reasonBreakGlass, text)
}

func (r *reporter) announce(node *corev1.Node, reason, text string) {
	r.events.Event(r.subject(node), corev1.EventTypeWarning, reason, text)
	r.log.Info(text, "reason", reason)
	if r.notify != nil {
		r.notify(text)
	}
}

func (r *reporter) policyInvalid(problem error) {
	r.log.Error(problem, "Keeping the last good policy, if there is one")
	r.events.Eventf(r.policy, corev1.EventTypeWarning, reasonPolicyInvalid, "%.1000s", problem)
}

var (
	gateStateDesc = prometheus.NewDesc("nodegate_gate_state",
		"1 for the state that a gate is in, for the cluster as a whole.", []string{"gate", "kind", "state"}, nil)
	dataAgeDesc = prometheus.NewDesc("nodegate_gate_data_age_seconds",
		"Age of the data that a gate last read.", []string{"gate"}, nil)
	inMaintenanceDesc = prometheus.NewDesc("nodegate_nodes_in_maintenance",
		"Nodes that hold a slot.", nil, nil)
	longestCordonDesc = prometheus.NewDesc("nodegate_longest_cordon_seconds",
		"How long the oldest cordon or drain taint has stood; 0 if there is none.", nil, nil)
	policyValidDesc = prometheus.NewDesc("nodegate_policy_valid",
		"0 while the policy's ConfigMap is missing or invalid.", nil, nil)
)

func newDecisionCounter() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "nodegate_decisions_total",
		Help: "Requests judged, by result: allowed, refused, warned or audited.",
	}, []string{"operation", "rule", "result"})
}

// stateCollector works its values out at each scrape, so that none can be left behind.
type stateCollector struct{ admitter *Admitter }

func (stateCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{gateStateDesc, dataAgeDesc, inMaintenanceDesc, longestCordonDesc, policyValidDesc} {
		out <- desc
	}
}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	a := c.admitter
	if !a.synced.Load() {
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	policy, snapshot := a.View(nil)
	gauge(policyValidDesc, oneIf(a.policy.Load().problem == nil))
	gauge(inMaintenanceDesc, float64(len(snapshot.Slots)))
	gauge(longestCordonDesc, a.LongestCordon().Seconds())
	for _, result := range gates.Survey(policy, snapshot, nil, time.Now()) {
		for _, state := range []gates.State{gates.Open, gates.Closed, gates.Unknown} {
			gauge(gateStateDesc, oneIf(result.State == state), result.Name, string(result.Kind), string(state))
		}
		gauge(dataAgeDesc, time.Duration(result.DataAge).Seconds(), result.Name)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
