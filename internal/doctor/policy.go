package doctor

import (
	"cmp"
	"errors"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/words"
)

const cordonWebhook = "cordon.nodegate.dev"

func checkPolicy(f *Facts) []Finding {
	if apierrors.IsNotFound(f.policy.err) {
		return found(Fail, reapply, "ConfigMap %s is missing", admission.PolicyName)
	}
	if f.policy.err != nil {
		return cannotTell(f.policy.err)
	}
	policy, err := gates.ParseConfigMap(f.policy.value)
	if err != nil {
		return found(Fail, "correct it; until then the last good policy applies", "%v", err)
	}
	var findings []Finding
	if enforces(policy) && f.failsOpen() {
		findings = found(Warn, "set the policy through the chart, which then fails closed, or set webhook.failurePolicy=Fail",
			"it enforces, but the webhook fails open: while nodegate is unreachable every cordon passes")
	}
	if len(policy.Defaults) > 0 && !f.install.addsDefaults() {
		findings = append(findings, found(Warn, "set defaults.enabled=true", "its defaults have no effect")...)
	}
	if !enforces(policy) {
		return orFine(findings, "valid, with %s; it refuses nobody until an action is enforce", words.Count(len(policy.Gates), "gate"))
	}
	return orFine(append(findings, cannotTell(f.validating.err)...), "valid, with %s; it enforces, and the webhook fails closed", words.Count(len(policy.Gates), "gate"))
}

func enforces(policy *gates.Policy) bool {
	enforcing := func(rule gates.Rule) bool { return cmp.Or(rule.Action, policy.Action, gates.Enforce) == gates.Enforce }
	return len(policy.Rules) == 0 && enforcing(gates.Rule{}) || slices.ContainsFunc(policy.Rules, enforcing)
}

func (f *Facts) failsOpen() bool {
	return f.validating.err == nil && slices.ContainsFunc(f.validating.value.Webhooks, func(hook admissionv1.ValidatingWebhook) bool {
		return hook.Name == cordonWebhook && hook.FailurePolicy != nil && *hook.FailurePolicy == admissionv1.Ignore
	})
}

// checkGates goes by what the server sees. Whether this machine can reach a
// source says nothing about that.
func checkGates(f *Facts) []Finding {
	const seeLog = "see the server's log"
	published := f.published.value
	switch {
	case errors.Is(f.published.err, admission.ErrNotPublished):
		return found(Fail, seeLog, "%v", f.published.err)
	case f.published.err != nil:
		return cannotTell(f.published.err)
	case f.now.Sub(published.At).Abs() > gates.MaxAge:
		return found(Fail, seeLog+", and check this machine's clock", "the server last published at %s", published.At.Format(time.RFC3339))
	case published.Policy == nil:
		return found(Fail, "correct the policy", "the server has never had a valid policy: %s", published.PolicyProblem)
	}
	// An override would hide a broken source until the moment that it ends.
	snapshot := *published.Snapshot
	snapshot.Overrides = nil
	var findings []Finding
	for _, result := range gates.Survey(published.Policy, &snapshot, nil, f.now) {
		if result.State == gates.Unknown {
			findings = append(findings, found(Fail, "mend its source or its settings; until then it holds", "%s is unknown: %s", result.Name, result.Evidence)...)
		} else {
			findings = append(findings, fine("%s is %s: %s", result.Name, result.State, result.Evidence)...)
		}
	}
	return orFine(slices.Concat(findings, mistypedOverrides(f, published), lonePrometheus(f, published.Policy)), "the policy has none")
}

// mistypedOverrides repeats the webhook's warning, which a GitOps tool hides and a later rename escapes.
func mistypedOverrides(f *Facts, published *admission.Published) (findings []Finding) {
	isNode := func(name string) bool {
		return f.nodes.err != nil || slices.ContainsFunc(f.nodes.value, func(node corev1.Node) bool { return node.Name == name })
	}
	for _, override := range published.Snapshot.Overrides {
		ended := !override.Until.IsZero() && override.Until.Before(f.now)
		if unknown := override.UnknownNames(published.Policy, isNode); unknown != "" && !ended {
			findings = append(findings, found(Warn, "correct or delete it", "gateoverride/%s: %s", override.Name, unknown)...)
		}
	}
	return findings
}

// lonePrometheus is a guess from the usual label, so finding none is no finding.
func lonePrometheus(f *Facts, policy *gates.Policy) []Finding {
	asked := slices.ContainsFunc(policy.Gates, func(gate gates.Gate) bool {
		switch gate.Condition.(type) {
		case *gates.Alerts, *gates.PromQL:
			return true
		}
		return false
	})
	ready, nodes := readyPods(f.prometheus.value)
	if !asked || ready != 1 {
		return nil
	}
	return found(Warn, "run two replicas, and give them storage that outlasts a pod",
		"Prometheus has one replica, on %s: when that node drains it restarts, and the gate holds until its rules have had their time", nodes[0])
}
