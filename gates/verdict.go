package gates

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// State is a gate's answer.
type State string

// The states. Only Open lets maintenance begin.
const (
	Open    State = "open"
	Closed  State = "closed"
	Unknown State = "unknown"
)

// Basis is why a verdict came out as it did.
type Basis string

// The bases. Gates are asked only for BasisGates; the others always allow.
const (
	BasisGates    Basis = "gates"    // The rule's gates were asked.
	BasisAdmitted Basis = "admitted" // The actor has been admitted to this work already.
	BasisFencing  Basis = "fencing"  // A node that is not Ready is being cordoned.
	BasisExempt   Basis = "exempt"   // The rule's action is Allow, or the user is one that no refusal would stop.
	BasisNoRule   Basis = "noRule"   // No rule matches.
)

// Verdict is the answer to a Request.
type Verdict struct {
	// Allowed tells whether the request may go ahead. Under Warn and Audit it
	// may even though State is not Open.
	Allowed bool `json:"allowed"`
	// State is Closed if any gate is, else Unknown if any is, else Open.
	State State `json:"state"`
	Basis Basis `json:"basis"`
	// Rule names the rule that matched, if one did.
	Rule string `json:"rule,omitempty"`
	// Action is the one that was applied.
	Action Action `json:"action"`
	// Gates holds a result for each gate that was asked, in the policy's order.
	Gates []Result `json:"gates,omitempty"`
	// ExpectedWait is set if only windows, soaks and freezes are not open:
	// nothing is wrong, and nobody need be paged.
	ExpectedWait bool `json:"expectedWait,omitempty"`
	// OpensAt is when an expected wait will end for all gates at once, if known.
	OpensAt time.Time `json:"opensAt,omitzero"`
	// Slot, if not nil, holds the request's claim. It is to be added to the
	// node's slot before the request goes ahead.
	Slot *Slot `json:"slot,omitempty"`
	// Message is one printable line of bounded length, which stays the same
	// while the facts do. It names each gate that is not open and the way round.
	Message string `json:"message"`
}

// Result is one gate's part in a verdict.
type Result struct {
	Name  string `json:"name"`
	Kind  Kind   `json:"kind"`
	State State  `json:"state"`
	// Evidence is one short printable line that supports State.
	Evidence string `json:"evidence"`
	// DataAge is how old the gate's data was. It is zero if there was none.
	DataAge Duration `json:"dataAge,omitzero"`
	// Since is when the oldest thing that closes this gate began, or was first seen. A window has none.
	Since time.Time `json:"since,omitzero"`
	// OpensAt is when this gate will open, if known.
	OpensAt time.Time `json:"opensAt,omitzero"`
	// Settling is set if the gate is closed only for the usual wait after a node's return.
	Settling bool `json:"settling,omitempty"`
	// Override names the override that opened the gate or the freeze that
	// closed it. An override is not named for a gate that is open anyway.
	Override string `json:"override,omitempty"`
}

// expected tells whether the gate holds by plan and not because of a fault.
func (r *Result) expected() bool {
	return r.State == Closed && (r.Override != "" || r.Settling || slices.ContainsFunc(kinds, func(k kindInfo) bool { return k.name == r.Kind && k.planned }))
}

func overallState(results []Result) State {
	state := Open
	for i := range results {
		if results[i].State == Closed {
			return Closed
		}
		if results[i].State != Open {
			state = Unknown
		}
	}
	return state
}

// Undecided is the verdict when there is nothing to decide by. It refuses.
func Undecided(reason string) Verdict {
	return Verdict{State: Unknown, Basis: BasisGates, Action: Enforce, Message: reason}
}

// ClaimedBy says whose claim keeps the request off its node, or is empty.
func (v Verdict) ClaimedBy() string {
	if i := slices.IndexFunc(v.Gates, func(r Result) bool { return r.Kind == KindClaim && r.State != Open }); i >= 0 {
		return v.Gates[i].Evidence
	}
	return ""
}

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

// Operation is the way in which a node is to be taken out of service.
type Operation string

// The operations.
const (
	OperationCordon  Operation = "cordon"  // A cordon or a drain taint.
	OperationLock    Operation = "lock"    // kured's lock. A rule for cordons selects it too.
	OperationJob     Operation = "job"     // An upgrade Job.
	OperationUpgrade Operation = "upgrade" // A run of nodegate's that names a version.
	OperationReboot  Operation = "reboot"  // Any other run of nodegate's, or a program's own reboot.
	OperationTake    Operation = "take"    // A NodeRequest, in its author's name. A rule for cordons selects it too.
)

// Choices lists the values that a file may give.
func (Operation) Choices() []string {
	return namesOf(OperationCordon, OperationLock, OperationJob, OperationUpgrade, OperationReboot, OperationTake)
}

// ParseOperation reads an operation's name. Its error lists the choices.
func ParseOperation(text string) (Operation, error) {
	word, err := decode.Choose(text, Operation("").Choices())
	return Operation(word), err
}

// IsOwnWork is true of an upgrade, a reboot and a take, which whoever asks does themselves. Such work
// waits for its rule's gates under every action but Allow, and for all gates if no rule matches.
func (o Operation) IsOwnWork() bool { return o.IsRun() || o == OperationTake }

// IsRun is true of an upgrade and a reboot.
func (o Operation) IsRun() bool { return o == OperationUpgrade || o == OperationReboot }

// countsAsCordon is true of the operations that a rule for cordons selects too.
func (o Operation) countsAsCordon() bool { return o == OperationLock || o == OperationTake }

// touchesHost is false of a cordon, which changes nothing that another's work could be hurt by.
func (o Operation) touchesHost() bool { return o != OperationCordon }

// Node is what a decision needs to know of its target.
type Node struct {
	Name     string            `json:"name"`
	Labels   map[string]string `json:"labels,omitempty"`
	NotReady bool              `json:"notReady,omitempty"`
	// Missing is set if the cluster has no node of that name. The verdict is then unknown.
	Missing bool `json:"missing,omitempty"`
	// Object is the Node that the facts were taken from. A decision does not need it; a slot does.
	Object *corev1.Node `json:"-"`
}

// NodeOf takes the facts from a Node, whose labels it shares. Nil gives nil.
func NodeOf(node *corev1.Node) *Node {
	if node == nil {
		return nil
	}
	return &Node{Name: node.Name, Labels: node.Labels, NotReady: !kube.NodeReady(node), Object: node}
}

// Request asks to take a node out of service.
type Request struct {
	Operation Operation `json:"operation"`
	User      string    `json:"user,omitempty"`
	Groups    []string  `json:"groups,omitempty"`
	// Work, Delegates and Author are as in [Actor].
	Work      string   `json:"work,omitempty"`
	Delegates []string `json:"delegates,omitempty"`
	Author    string   `json:"author,omitempty"`
	// Reason is the actor's own word for why, if they gave one.
	Reason string `json:"reason,omitempty"`
	// Node is the target. With none, the gates judge the cluster as a whole.
	Node *Node `json:"node,omitempty"`
}

// Actor is who makes the request.
func (r *Request) Actor() *Actor {
	return &Actor{User: r.User, Work: r.Work, Delegates: r.Delegates, Author: r.Author}
}
