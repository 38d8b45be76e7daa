package gates

import (
	"fmt"
	"slices"

	"github.com/nodegate/nodegate/gates/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

const (
	// APIVersion is the apiVersion of a policy file.
	APIVersion = "nodegate.dev/v1alpha1"
	// PolicyKind is the kind of a policy file.
	PolicyKind = "Policy"
	// PolicyKey is the key under which a ConfigMap holds a policy.
	PolicyKey = "policy.yaml"
)

// Policy says which gates hold which requests. Get one from Parse, or build one and
// call Validate. Do not change it once it is in use. Its JSON form is a policy file.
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

// GateNames lists the policy's gates in order.
func (p *Policy) GateNames() []string {
	names := make([]string, len(p.Gates))
	for i := range p.Gates {
		names[i] = p.Gates[i].Name
	}
	return names
}

const maxGates = 32

func (p *Policy) validate(at decode.Field) {
	if p.APIVersion != "" && p.APIVersion != APIVersion {
		at.Child("apiVersion").Problem("%s is not supported; use %s", words.Quote(p.APIVersion), APIVersion)
	}
	if p.Kind != "" && p.Kind != PolicyKind {
		at.Child("kind").Problem("%s", wrongKind(p.Kind))
	}
	if p.Action == Allow {
		at.Child("action").Problem("allow is for rules; use enforce, warn or audit")
	}
	if p.Gates == nil && p.Defaults == nil {
		at.Child("gates").Problem("is required; write gates: [] for a policy that holds nothing")
	}
	if len(p.Gates) > maxGates {
		at.Child("gates").Problem("has %d gates; the limit is %d", len(p.Gates), maxGates)
		return
	}
	names := p.GateNames()
	for i := range p.Gates {
		validateName(at.Child("gates").Index(i).Child("name"), names[i], names[:i])
		p.Gates[i].validate(at.Child("gates").Index(i))
	}
	validateRules(at.Child("rules"), p.Rules, names)
	for i := range p.Defaults {
		p.Defaults[i].validate(at.Child("defaults").Index(i))
	}
}

func wrongKind(kind string) string {
	return fmt.Sprintf("%s is not a policy; use %s, or a ConfigMap with the key %s", words.Quote(kind), PolicyKind, PolicyKey)
}

func validateName(at decode.Field, name string, taken []string) {
	switch {
	case name == "":
		at.Problem("is required")
	case !namePattern.MatchString(name):
		at.Problem("%s must be at most 40 ASCII letters, digits, '-', '_' or '.', and begin with a letter or digit", words.Quote(name))
	case slices.Contains(taken, name):
		at.Problem("%s is used twice", words.Quote(name))
	}
}
