package gates

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodegate/nodegate/internal/words"
)

const (
	// maxEvidence bounds one gate's evidence, in bytes.
	maxEvidence = 480
	// sharedEvidence is divided among the gates of one message.
	sharedEvidence = 1200
	// maxNamedInRemedy is the most gates for which the suggested override
	// lists them; past that it covers all.
	maxNamedInRemedy = 8
)

func describe(v *Verdict, node *Node) string {
	subject := "the cluster"
	if node != nil {
		subject = words.Line(node.Name, validation.DNS1123SubdomainMaxLength)
	}
	switch v.Basis {
	case BasisFencing:
		return subject + " is not Ready, and may always be cordoned"
	case BasisAdmitted:
		return subject + " is already admitted for maintenance"
	case BasisNoRule:
		return "no rule matches the request"
	case BasisExempt:
		if v.Rule == "" {
			return "a refusal would only lose the drain of " + subject + ", so no gate is asked"
		}
		return "rule " + v.Rule + " allows the request"
	case BasisGates:
	}
	if v.Rule != "" {
		subject += " (rule " + v.Rule + ")"
	}
	holding := slices.DeleteFunc(slices.Clone(v.Gates), func(r Result) bool { return r.State == Open })
	if len(holding) == 0 {
		return "all gates are open for " + subject + overridesUsed(v.Gates)
	}
	text := fmt.Sprintf("%d of %s not open for %s. %s", len(holding), words.Count(len(v.Gates), "gate"), subject, listHolding(holding))
	if len(holding) > 1 && !v.OpensAt.IsZero() || len(holding) == 1 && v.OpensAt.After(holding[0].OpensAt) {
		text += " All open at " + words.Time(v.OpensAt) + "."
	}
	if v.Allowed {
		return fmt.Sprintf("%s Allowed because the action is %s.", text, v.Action)
	}
	return text + " " + remedy(holding, node)
}

func listHolding(holding []Result) string {
	sentences := make([]string, len(holding))
	for i, r := range holding {
		sentences[i] = fmt.Sprintf("%s is %s: %s", r.Name, r.State, words.Line(r.Evidence, sharedEvidence/len(holding)))
		if !r.OpensAt.IsZero() {
			sentences[i] += "; opens at " + words.Time(r.OpensAt)
		}
	}
	return strings.Join(sentences, ". ") + "."
}

func overridesUsed(results []Result) string {
	var names []string
	for i := range results {
		if name := results[i].Override; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ", by override " + words.Line(strings.Join(names, ", "), maxEvidence)
}

func remedy(holding []Result, node *Node) string {
	var names []string
	for i := range holding {
		if freeze := holding[i].Override; freeze != "" {
			return "No override opens a freeze. To end it: kubectl delete gateoverride " + shellSafe(freeze, "NAME")
		}
		if holding[i].Kind == KindTarget {
			return "Name the node as kubectl get nodes does."
		}
		names = append(names, holding[i].Name)
	}
	command := "nodegate override"
	if node != nil {
		command += " " + shellSafe(node.Name, "NODE")
	} else {
		command += " --all"
	}
	if len(names) <= maxNamedInRemedy {
		command += " --gates " + strings.Join(names, ",")
	}
	return "To go ahead anyway: " + command + ` --for 1h --reason "<why>"`
}

// shellSafe keeps all but object names out of commands that people will paste.
func shellSafe(name, placeholder string) string {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return placeholder
	}
	return name
}
