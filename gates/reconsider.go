package gates

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// Objection is a reason to return a drained node to service before its host is touched.
type Objection struct {
	Result

	// MayBeOwn is set if nothing tells whether the drain caused it.
	MayBeOwn bool
}

// Reconsider asks again about work that has been admitted and has drained its node. A freeze, another's
// claim and new trouble elsewhere object. Windows, soaks and what the drain caused do not.
// Moved tells whether the drain moved a pod of a namespace, or of a workload as [WorkloadOf] names it.
func Reconsider(policy *Policy, snapshot *Snapshot, request Request, moved func(string) bool, now time.Time) []Objection {
	q := newQuestion(snapshot, request.Node, now)
	var objections []Objection
	if result, excluded := q.exclusion(&request); excluded && result.State != Open {
		objections = append(objections, Objection{Result: result})
	}
	rule, _ := policy.ruleFor(&request)
	if rule.Action == Allow {
		return objections
	}
	for _, result := range q.ask(policy, &rule) {
		wasOverridden := func(c Claim) bool { return c.Is(request.actor()) && slices.Contains(c.Overridden, result.Name) }
		switch {
		case result.State == Open:
		case result.Override != "":
			objections = append(objections, Objection{Result: result})
		case result.expected() || slices.ContainsFunc(q.claims(), wasOverridden):
		default:
			gate := &policy.Gates[slices.IndexFunc(policy.Gates, func(g Gate) bool { return g.Name == result.Name })]
			if cause := q.causeOf(gate, result.State, moved); cause != theDrain {
				objections = append(objections, Objection{Result: result, MayBeOwn: cause == notKnown})
			}
		}
	}
	return objections
}

type cause int

const (
	theDrain cause = iota
	notKnown
	elsewhere
)

func (q *question) causeOf(gate *Gate, state State, moved func(string) bool) cause {
	switch {
	case state == Unknown && slices.ContainsFunc(gate.serverNamespaces(), moved):
		return theDrain
	case state == Unknown:
		return notKnown
	case gate.NodesReady != nil || gate.Budget != nil || gate.NoPods != nil:
		return elsewhere
	}
	r := q.Readings[gate.Name]
	worst, own := theDrain, 0
	for _, group := range r.Subjects.Groups {
		node, isNode := strings.CutPrefix(group.Node, nodeSubject)
		_, inMaintenance := q.Slots[node]
		switch {
		case isNode && !inMaintenance && !q.isTarget(node):
			worst = elsewhere
		case isNode || moved(group.Node):
			own += group.Count
		}
	}
	if own == 0 || own < r.Subjects.Total {
		return max(worst, notKnown)
	}
	return worst
}

// serverNamespaces are where the gate's servers may run: any part of a host's name may be a namespace.
func (g *Gate) serverNamespaces() (namespaces []string) {
	var endpoints []*Endpoint
	switch {
	case g.Alerts != nil:
		endpoints = []*Endpoint{&g.Alerts.Prometheus, g.Alerts.Alertmanager}
	case g.PromQL != nil:
		endpoints = []*Endpoint{&g.PromQL.Prometheus}
	}
	for _, endpoint := range endpoints {
		if endpoint == nil {
			continue
		}
		if endpoint.Service != nil {
			namespaces = append(namespaces, endpoint.Service.Namespace)
		} else if address, err := url.Parse(endpoint.URL); err == nil {
			namespaces = append(namespaces, strings.Split(address.Hostname(), ".")[1:]...)
		}
	}
	return namespaces
}

// nodeSubject sets nodes apart from workloads among a reading's subjects.
const nodeSubject = "node:"

// podSuffix is what Kubernetes' controllers add to a workload's name: a template's hash and five random letters, or an ordinal.
var podSuffix = regexp.MustCompile(`(-[b-df-hj-np-tv-xz24-9]{6,10})?-[b-df-hj-np-tv-xz24-9]{5}$|-\d+$`)

// WorkloadOf names a pod's workload as namespace/name, from the pod's name alone, which is all that an alert has.
func WorkloadOf(namespace, pod string) string {
	return namespace + "/" + podSuffix.ReplaceAllString(pod, "")
}

// subjectOf says which workload or node a series is about, or nothing. Node is the one that the gate's own settings find in it.
func subjectOf(labels model.LabelSet, node string) string {
	namespace := string(labels["namespace"])
	for _, name := range []model.LabelName{"deployment", "statefulset", "poddisruptionbudget"} {
		if workload := string(labels[name]); workload != "" {
			return clip(namespace+"/"+workload, maxExample)
		}
	}
	if node == "" {
		node = string(labels["node"])
	}
	switch {
	case node != "":
		return clip(nodeSubject+node, maxEvidence)
	case labels["pod"] != "" && (labels["instance"] == "" || labels["job"] == "kube-state-metrics"):
		// Any other scraped series bears the name of its exporter's pod, whatever it is about.
		return clip(WorkloadOf(namespace, string(labels["pod"])), maxExample)
	}
	return ""
}

// subjects counts obstacles by what they are about.
type subjects struct{ tally }

func (s *subjects) count(subject string) {
	s.maxGroups = describedGroups
	s.add(obstacle{node: subject})
}
