package gates

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates/internal/decode"
	"github.com/nodegate/nodegate/internal/kube"
)

// Operation is the way in which a node is to be taken out of service.
type Operation string

// The operations.
const (
	OperationCordon  Operation = "cordon"  // A cordon or a drain taint.
	OperationLock    Operation = "lock"    // kured's lock. A rule for cordons selects it too.
	OperationJob     Operation = "job"     // An upgrade Job.
	OperationUpgrade Operation = "upgrade" // A run of nodegate's that names a version.
	OperationReboot  Operation = "reboot"  // Any other run of nodegate's, or a program's own reboot.
)

func (Operation) choices() []string {
	return namesOf(OperationCordon, OperationLock, OperationJob, OperationUpgrade, OperationReboot)
}

// ParseOperation reads an operation's name. Its error lists the choices.
func ParseOperation(text string) (Operation, error) {
	word, err := decode.Choose(text, Operation("").choices())
	return Operation(word), err
}

// IsOwnWork is true of an upgrade and a reboot, which whoever asks does themselves. Such work
// waits for its rule's gates under every action but Allow, and for all gates if no rule matches.
func (o Operation) IsOwnWork() bool { return o == OperationUpgrade || o == OperationReboot }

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
	// Node is the target. With none, the gates judge the cluster as a whole.
	Node *Node `json:"node,omitempty"`
}

// Actor is who makes the request.
func (r *Request) Actor() *Actor {
	return &Actor{User: r.User, Work: r.Work, Delegates: r.Delegates, Author: r.Author}
}
