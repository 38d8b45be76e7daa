package admission

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/internal/kube"
)

// The reasons of our Events.
const (
	reasonAdmitted      = "MaintenanceAdmitted"
	reasonRefused       = "MaintenanceRefused"
	reasonWouldRefuse   = "MaintenanceWouldBeRefused"
	reasonOverrideUsed  = "OverrideUsed"
	reasonBreakGlass    = "BreakGlass"
	reasonContained     = "Contained"
	reasonPolicyInvalid = "PolicyInvalid"
)

// reporter tells people what was decided: by Event, metric, journal, log and notification.
type reporter struct {
	broadcaster record.EventBroadcaster
	events      record.EventRecorder
	decisions   *prometheus.CounterVec
	journal     *journal.Writer
	log         logr.Logger
	notify      func(text string)
	// policy takes the Events that concern no node.
	policy *corev1.ObjectReference
}

func newReporter(log logr.Logger, opts *Options, writer *journal.Writer) *reporter {
	// Events are limited by object and reason, so that a client that retries a refused cordon cannot crowd out the use of an override.
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(e *corev1.Event) string {
			return e.InvolvedObject.Kind + "/" + e.InvolvedObject.Name + "/" + e.Reason
		},
	}))
	return &reporter{
		broadcaster: broadcaster, events: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "nodegate"}),
		decisions: newDecisionCounter(), journal: writer, log: log.WithName("admission"), notify: opts.Notify,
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
	r.events.Event(r.subject(nodeOf(request)), eventType, reason, whoAsked(request)+": "+verdict.Message)
	if !verdict.Allowed {
		return // A client may retry without pause, and only Events are rate-limited.
	}
	r.log.Info("Admitted", "request", whoAsked(request), "verdict", verdict.Message)
	r.overridesUsed(request, verdict, overrides)
}

func nodeOf(request *gates.Request) *corev1.Node { return cmp.Or(request.Node, &gates.Node{}).Object }

func whoAsked(request *gates.Request) string {
	if request.Operation.IsOwnWork() {
		return fmt.Sprintf("%s by %s", request.Operation, request.Work)
	}
	return fmt.Sprintf("%s by %s", request.Operation, request.User)
}

func (r *reporter) overridesUsed(request *gates.Request, verdict *gates.Verdict, overrides []gates.Override) {
	for _, override := range overrides {
		if opened := gateNames(verdict, func(g *gates.Result) bool { return g.Override == override.Name && g.State == gates.Open }); len(opened) > 0 {
			r.announceOverride(nodeOf(request), whoAsked(request), &override)
			entry := entryOf(journal.Overridden, request, verdict)
			entry.Gates, entry.Override, entry.Reason, entry.Message = opened, override.Name, override.Reason, "made by "+override.Author
			r.journal.Record(entry)
		}
	}
}

// recordRefusal tells the journal of each request that was refused, or would have been.
func (r *reporter) recordRefusal(request *gates.Request, verdict *gates.Verdict) {
	if verdict.State == gates.Open {
		return
	}
	entry := entryOf(journal.Refused, request, verdict)
	if verdict.Allowed {
		entry.Kind = journal.WouldRefuse
	}
	entry.Gates = gateNames(verdict, func(g *gates.Result) bool { return g.State != gates.Open })
	var evidence []string
	for _, result := range verdict.Gates {
		if result.State != gates.Open {
			evidence = append(evidence, fmt.Sprintf("%s is %s: %s", result.Name, result.State, result.Evidence))
		}
	}
	entry.Message = cmp.Or(strings.Join(evidence, ". "), verdict.Message)
	r.journal.Record(entry)
}

// RecordEnd tells the journal how a request came out.
func (a *Admitter) RecordEnd(request *v1alpha1.NodeRequest) {
	asked, now := slots.TakeRequest(request.Name, nil, request.Spec.Author.User, nil), time.Now()
	a.reporter.journal.Record(journal.Entry{
		Kind: journal.RequestEnded, Node: request.Spec.Node, User: asked.User, Work: asked.Work, Operation: asked.Operation,
		From: now, Until: now, Count: 1, Message: string(request.Status.Reason) + ": " + request.Status.Message,
	})
}

func entryOf(kind journal.Kind, request *gates.Request, verdict *gates.Verdict) journal.Entry {
	now := time.Now()
	return journal.Entry{
		Kind: kind, Node: cmp.Or(request.Node, &gates.Node{}).Name, User: cmp.Or(request.Author, request.User), Work: request.Work,
		Operation: request.Operation, Rule: verdict.Rule, From: now, Until: now, Count: 1,
	}
}

func gateNames(verdict *gates.Verdict, wanted func(*gates.Result) bool) (names []string) {
	for i := range verdict.Gates {
		if wanted(&verdict.Gates[i]) {
			names = append(names, verdict.Gates[i].Name)
		}
	}
	return names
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

func (r *reporter) announceOverride(node *corev1.Node, who string, override *gates.Override) {
	target := "the cluster"
	if node != nil {
		target = node.Name
	}
	r.announce(node, reasonOverrideUsed, fmt.Sprintf("%s was admitted (%s) under override %s from %s: %q",
		target, who, override.Name, override.Author, override.Reason))
}

func (r *reporter) breakGlassUsed(node *corev1.Node, isOut, isHeld bool) {
	text := fmt.Sprintf("break-glass on %s: %.256q", node.Name, node.Annotations[kube.BreakGlassAnnotation])
	if !isOut {
		text += "; the node is in service now"
	} else if isHeld {
		text += "; somebody holds the node, so a drain is still judged. Use nodegate override"
	}
	r.announce(node, reasonBreakGlass, text)
	now := time.Now()
	r.journal.Record(journal.Entry{Kind: journal.BreakGlass, Node: node.Name, From: now, Until: now, Count: 1, Reason: node.Annotations[kube.BreakGlassAnnotation]})
}

func (r *reporter) contained(node *corev1.Node, entry *journal.Entry) {
	r.announce(node, reasonContained, fmt.Sprintf("%.256s has contained %s: %.256q", entry.User, node.Name, entry.Reason))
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
