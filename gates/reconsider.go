package gates

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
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
	e := newEvaluation(snapshot, request.Node, now)
	var objections []Objection
	if result, excluded := e.exclusion(&request); excluded && result.State != Open {
		objections = append(objections, Objection{Result: result})
	}
	rule, _ := policy.ruleFor(&request)
	if rule.Action == Allow {
		return objections
	}
	for _, result := range e.ask(policy, &rule) {
		wasOverridden := func(c Claim) bool { return c.Is(request.Actor()) && slices.Contains(c.Overridden, result.Name) }
		switch {
		case result.State == Open:
		case result.Override != "":
			objections = append(objections, Objection{Result: result})
		case result.expected() || slices.ContainsFunc(e.claims(), wasOverridden):
		default:
			gate := &policy.Gates[slices.IndexFunc(policy.Gates, func(g Gate) bool { return g.Name == result.Name })]
			if cause := e.causeOf(gate, result.State, moved); cause != theDrain {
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

func (e *evaluation) causeOf(gate *Gate, state State, moved func(string) bool) cause {
	switch {
	case state == Unknown && slices.ContainsFunc(gate.serverNamespaces(), moved):
		return theDrain
	case state == Unknown:
		return notKnown
	case gate.kind().ignoresDrains:
		return elsewhere
	}
	d := e.data[gate.Name]
	worst, own := theDrain, 0
	for _, group := range d.Subjects.Groups {
		node, isNode := strings.CutPrefix(group.Node, obstacle.NodeSubject)
		_, inMaintenance := e.Slots[node]
		switch {
		case isNode && !inMaintenance && !e.isTarget(node):
			worst = elsewhere
		case isNode || moved(group.Node):
			own += group.Count
		}
	}
	if own == 0 || own < d.Subjects.Total {
		return max(worst, notKnown)
	}
	return worst
}

// serverNamespaces are where the gate's servers may run: any part of a host's name may be a namespace.
func (g *Gate) serverNamespaces() (namespaces []string) {
	asking, ok := g.Condition.(interface{ endpoints() []*Endpoint })
	if !ok {
		return nil
	}
	for _, endpoint := range asking.endpoints() {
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

// WorkloadOf names a pod's workload as namespace/name, from the pod's name alone, which is all that an alert has.
func WorkloadOf(namespace, pod string) string { return obstacle.WorkloadOf(namespace, pod) }
