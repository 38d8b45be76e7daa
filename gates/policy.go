package gates

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
)

const (
	// APIVersion is the apiVersion of a policy file.
	APIVersion = "nodegate.dev/v1alpha1"
	// PolicyKind is the kind of a policy file.
	PolicyKind = "Policy"
	// PolicyKey is the key under which a ConfigMap holds a policy.
	PolicyKey = "policy.yaml"
)

// Policy says which gates hold which requests. Get one from Parse, and do not
// change it once it is in use. Its JSON form is a policy file.
type Policy struct {
	// APIVersion is nodegate.dev/v1alpha1.
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is Policy.
	Kind string `json:"kind,omitempty"`
	// Action applies to rules that name none. The default is enforce.
	Action Action `json:"action,omitempty"`
	// Gates are the conditions that maintenance can wait for.
	Gates []Gate `json:"gates,omitzero"`
	// Rules are tried in order and the first match decides. With no rules,
	// every gate applies to every request.
	Rules []Rule `json:"rules,omitempty"`
	// Defaults are annotations to add to workloads that lack them.
	Defaults []Defaults `json:"defaults,omitempty"`
}

// UnmarshalJSON reads a policy as Parse does.
func (p *Policy) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*p = *parsed
	}
	return err
}

// Gate is a named condition of exactly one kind.
type Gate struct {
	// Name is how rules, overrides and refusals refer to the gate.
	Name string `json:"name"`
	// Alerts is closed while a Prometheus alert fires.
	Alerts *Alerts `json:"alerts,omitempty"`
	// PromQL is closed while a query says so.
	PromQL *PromQL `json:"promql,omitempty"`
	// NodesReady is closed while too many other nodes are unwell.
	NodesReady *NodesReady `json:"nodesReady,omitempty"`
	// PodsReady is closed while a selected pod is not Ready.
	PodsReady *PodsReady `json:"podsReady,omitempty"`
	// NoPods is closed while a selected pod runs on the target.
	NoPods *NoPods `json:"noPods,omitempty"`
	// Soak is closed for a while after any node changes.
	Soak *Soak `json:"soak,omitempty"`
	// Budget limits how many nodes are out of service at once.
	Budget *Budget `json:"budget,omitempty"`
	// Window is closed outside all of the given times.
	Window Windows `json:"window,omitempty"`
	// Custom asks a check of the program that embeds the gates library.
	Custom *Custom `json:"custom,omitempty"`

	// spec is fingerprint() as of Parse, so that a decision need not compute it.
	spec string
}

// Kind is a kind of gate, spelt as in a policy.
type Kind string

// The kinds of gate. The last three are in no policy: they mark the Result that is added by
// a freeze of all gates, by somebody else's claim on the node, and by a node that does not exist.
const (
	KindAlerts     Kind = "alerts"
	KindPromQL     Kind = "promql"
	KindNodesReady Kind = "nodesReady"
	KindPodsReady  Kind = "podsReady"
	KindNoPods     Kind = "noPods"
	KindSoak       Kind = "soak"
	KindBudget     Kind = "budget"
	KindWindow     Kind = "window"
	KindCustom     Kind = "custom"
	KindFreeze     Kind = "freeze"
	KindClaim      Kind = "claim"
	KindTarget     Kind = "target"
)

// condition is what every kind of gate does. One that needs data is also a
// watchedCondition or a polledCondition.
type condition interface {
	validate(at field)
	judge(r *reading, q *question) finding
}

type kindEntry struct {
	kind      Kind
	condition condition
	set       bool
}

func (g *Gate) kinds() [9]kindEntry {
	return [...]kindEntry{
		{KindAlerts, g.Alerts, g.Alerts != nil},
		{KindPromQL, g.PromQL, g.PromQL != nil},
		{KindNodesReady, g.NodesReady, g.NodesReady != nil},
		{KindPodsReady, g.PodsReady, g.PodsReady != nil},
		{KindNoPods, g.NoPods, g.NoPods != nil},
		{KindSoak, g.Soak, g.Soak != nil},
		{KindBudget, g.Budget, g.Budget != nil},
		{KindWindow, &g.Window, g.Window != nil},
		{KindCustom, g.Custom, g.Custom != nil},
	}
}

func (g *Gate) entry() kindEntry {
	for _, entry := range g.kinds() {
		if entry.set {
			return entry
		}
	}
	return kindEntry{}
}

// Kind tells which kind of gate this is.
func (g *Gate) Kind() Kind { return g.entry().kind }

// fingerprint changes whenever the gate's name or settings do.
func (g *Gate) fingerprint() string {
	data, _ := json.Marshal(g) //nolint:errchkjson // A gate is plain data.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// GateNames lists the policy's gates in order.
func (p *Policy) GateNames() []string {
	names := make([]string, len(p.Gates))
	for i := range p.Gates {
		names[i] = p.Gates[i].Name
	}
	return names
}

const maxGates = 32

func (p *Policy) validate(at field) {
	if p.APIVersion != "" && p.APIVersion != APIVersion {
		at.child("apiVersion").problem("%s is not supported; use %s", quote(p.APIVersion), APIVersion)
	}
	if p.Kind != "" && p.Kind != PolicyKind {
		at.child("kind").problem("%s", wrongKind(p.Kind))
	}
	if p.Action == Allow {
		at.child("action").problem("allow is for rules; use enforce, warn or audit")
	}
	if p.Gates == nil && p.Defaults == nil {
		at.child("gates").problem("is required; write gates: [] for a policy that holds nothing")
	}
	if len(p.Gates) > maxGates {
		at.child("gates").problem("has %d gates; the limit is %d", len(p.Gates), maxGates)
		return
	}
	names := p.GateNames()
	for i := range p.Gates {
		validateName(at.child("gates").index(i).child("name"), names[i], names[:i])
		p.Gates[i].validate(at.child("gates").index(i))
	}
	validateRules(at.child("rules"), p.Rules, names)
	for i := range p.Defaults {
		p.Defaults[i].validate(at.child("defaults").index(i))
	}
}

func wrongKind(kind string) string {
	return fmt.Sprintf("%s is not a policy; use %s, or a ConfigMap with the key %s", quote(kind), PolicyKind, PolicyKey)
}

func (g *Gate) validate(at field) {
	if g.Name == string(KindFreeze) {
		at.child("name").problem("freeze is reserved; choose another name")
	}
	var all, set []string
	for _, entry := range g.kinds() {
		all = append(all, string(entry.kind))
		if entry.set {
			set = append(set, string(entry.kind))
			entry.condition.validate(at.child(string(entry.kind)))
		}
	}
	switch {
	case len(set) == 0:
		at.problem("needs one of %s", oneOf(all))
	case len(set) > 1:
		at.problem("is both %s and %s; make a gate for each", set[0], set[1])
	}
}

func validateName(at field, name string, taken []string) {
	switch {
	case name == "":
		at.problem("is required")
	case !namePattern.MatchString(name):
		at.problem("%s must be at most 40 ASCII letters, digits, '-', '_' or '.', and begin with a letter or digit", quote(name))
	case slices.Contains(taken, name):
		at.problem("%s is used twice", quote(name))
	}
}
