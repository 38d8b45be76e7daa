package gates

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

// Action is what happens to a request whose gates are not all open.
type Action string

// The actions.
const (
	Enforce Action = "enforce" // Refuse.
	Warn    Action = "warn"    // Allow, with a warning.
	Audit   Action = "audit"   // Allow, and only record it.
	Allow   Action = "allow"   // Allow, without asking any gate.
)

// Choices lists the values that a file may give.
func (Action) Choices() []string { return namesOf(Enforce, Warn, Audit, Allow) }

// Rule picks the gates and the action for the requests that it matches.
type Rule struct {
	// Name appears in refusals and metrics.
	Name string `json:"name"`
	// Match selects requests. When absent, it selects all.
	Match *Match `json:"match,omitempty"`
	// Exclude passes the requests that it selects on to the next rule.
	Exclude *Match `json:"exclude,omitempty"`
	// Gates names the gates to ask. When absent, all are asked.
	Gates []string `json:"gates,omitzero"`
	// Action replaces the policy's action.
	Action Action `json:"action,omitempty"`
}

// Match selects the requests that satisfy every field that is set.
type Match struct {
	// Operations lists the operations to select.
	Operations []Operation `json:"operations,omitzero"`
	// Users lists user names, in which * stands for any text.
	Users []string `json:"users,omitzero"`
	// Groups lists group names, in which * stands for any text.
	Groups []string `json:"groups,omitzero"`
	// Nodes is a label selector for the target.
	Nodes Selector `json:"nodes,omitzero"`
}

// ruleFor returns the rule that decides the request, with its action filled in.
func (p *Policy) ruleFor(request *Request) (rule Rule, matched bool) {
	remover := request.removerName()
	i := slices.IndexFunc(p.Rules, func(r Rule) bool {
		// A node that does not exist has no labels, and could be any that a rule holds.
		anyNode := request.Node != nil && request.Node.Missing && cmp.Or(r.Action, p.Action, Enforce) == Enforce
		return r.selects(request, anyNode) && (remover == "" || r.names(remover))
	})
	switch {
	case i >= 0:
		rule = p.Rules[i]
	case remover != "":
		return Rule{Action: Allow}, true
	case len(p.Rules) > 0 && !request.Operation.IsOwnWork():
		return Rule{Action: Allow}, false
	}
	rule.Action = cmp.Or(rule.Action, p.Action, Enforce)
	if request.Operation.IsOwnWork() && rule.Action != Allow {
		rule.Action = Enforce
	}
	return rule, true
}

func (r *Rule) selects(request *Request, anyNode bool) bool {
	return (r.Match == nil || r.Match.selects(request, anyNode)) && (r.Exclude == nil || !r.Exclude.selects(request, false))
}

func (r *Rule) asks(gate string) bool {
	return r.Action != Allow && (len(r.Gates) == 0 || slices.Contains(r.Gates, gate))
}

func (m *Match) selects(request *Request, anyNode bool) bool {
	return m.covers(request.Operation) &&
		(len(m.Users) == 0 || anyGlobMatches(m.Users, request.User)) &&
		(len(m.Groups) == 0 || anyGlobMatches(m.Groups, request.Groups...)) &&
		(m.Nodes.IsZero() || anyNode || request.Node != nil && !request.Node.Missing && m.Nodes.Matches(request.Node.Labels))
}

func (m *Match) covers(operation Operation) bool {
	return len(m.Operations) == 0 || slices.Contains(m.Operations, operation) || operation.countsAsCordon() && slices.Contains(m.Operations, OperationCordon)
}

func anyGlobMatches(globs []string, names ...string) bool {
	for _, glob := range globs {
		if slices.ContainsFunc(names, func(name string) bool { return globMatches(glob, name) }) {
			return true
		}
	}
	return false
}

// globMatches is not path.Match, whose * stops at the slashes of OIDC and IAM names.
func globMatches(glob, name string) bool {
	parts := strings.Split(glob, "*")
	rest, ok := strings.CutPrefix(name, parts[0])
	if len(parts) == 1 {
		return ok && rest == ""
	}
	for i := 1; ok && i < len(parts)-1; i++ {
		_, rest, ok = strings.Cut(rest, parts[i])
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}

const maxRules = 256

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$`)

func validateRules(at decode.Field, rules []Rule, gateNames []string) {
	if len(rules) > maxRules {
		at.Problem("has %d rules; the limit is %d", len(rules), maxRules)
		return
	}
	var taken []string
	for i := range rules {
		validateName(at.Index(i).Child("name"), rules[i].Name, taken)
		taken = append(taken, rules[i].Name)
		rules[i].validate(at.Index(i), gateNames)
	}
}

func (r *Rule) validate(at decode.Field, gateNames []string) {
	r.Match.validate(at.Child("match"))
	r.Exclude.validate(at.Child("exclude"))
	refuseEmpty(at.Child("gates"), r.Gates, "leave it out for all gates, or use action: allow for none")
	if r.Action == Allow && len(r.Gates) > 0 {
		at.Child("gates").Problem("would never be asked under action: allow; remove them, or use audit")
	}
	for i, name := range r.Gates {
		if !slices.Contains(gateNames, name) {
			at.Child("gates").Index(i).Problem("there is no gate %s%s", words.Quote(name), decode.Hint(name, gateNames))
		}
	}
}

func (m *Match) validate(at decode.Field) {
	if m == nil {
		return
	}
	const advice = "leave it out to select all"
	refuseEmpty(at.Child("operations"), m.Operations, advice)
	refuseEmpty(at.Child("users"), m.Users, advice)
	refuseEmpty(at.Child("groups"), m.Groups, advice)
	if m.Operations == nil && m.Users == nil && m.Groups == nil && m.Nodes.IsZero() {
		at.Problem("is empty; give operations, users, groups or nodes, or leave it out")
	}
}

// refuseEmpty is for lists where empty could mean either all or none. Their tag must be omitzero, or Validate would not see it.
func refuseEmpty[T any](at decode.Field, list []T, advice string) {
	if list != nil && len(list) == 0 {
		at.Problem("an empty list is ambiguous; %s", advice)
	}
}
