// Package policytest runs the files of nodegate test. It makes a snapshot of what a case gives,
// has the webhook's own handlers answer its request, and compares.
package policytest

import (
	"fmt"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

// File is a test file.
type File struct {
	// Policy is the path of the policy, from this file's folder.
	Policy string `json:"policy"`
	// Cases are the tests. None affects another.
	Cases []Case `json:"cases"`
}

// Case is one request, and the answer that it must get.
type Case struct {
	// Name is shown in the results.
	Name string `json:"name"`
	// At is the time of the request. Without it, every window is unknown.
	At time.Time `json:"at,omitzero"`
	// Request is what somebody asks for.
	Request Request `json:"request"`
	// Given is the cluster. A gate whose data is left out is unknown.
	Given Given `json:"given,omitzero"`
	// Expect is the answer.
	Expect Expectation `json:"expect"`
}

// Request is what somebody asks for.
type Request struct {
	// Operation is one that a rule can name, or the eviction or the delete of a pod.
	Operation Operation `json:"operation"`
	// User asks. For an upgrade or a reboot, it is the run's author and may be left out.
	User string `json:"user,omitempty"`
	// Groups are the user's, besides those that the name implies.
	Groups []string `json:"groups,omitempty"`
	// Node is the target, which must be given.
	Node string `json:"node,omitempty"`
	// Pod is the given pod to evict or delete, as namespace/name.
	Pod string `json:"pod,omitempty"`
	// Job is the given Job to start, as namespace/name. Without it, a plain upgrade Job for the node is taken.
	Job string `json:"job,omitempty"`
}

// Operation is a [gates.Operation], or the removal of a pod.
type Operation string

const (
	eviction  Operation = "eviction"
	podDelete Operation = "delete"
)

// Choices lists the operations.
func (Operation) Choices() []string {
	return append(gates.Operation("").Choices(), string(eviction), string(podDelete))
}

// Given is the cluster.
type Given struct {
	// Files hold objects as kubectl get -o yaml writes them. The paths begin at this file's folder.
	Files []string `json:"files,omitempty"`
	// Objects are whole manifests. One replaces its namesake from a file.
	Objects []Manifest `json:"objects,omitempty"`
	// Nodes are nodes in brief. If files or objects give nodes, each entry changes one of those.
	Nodes []Node `json:"nodes,omitempty"`
	// Pods are pods in brief. An empty list says that there are none.
	Pods []Pod `json:"pods,omitzero"`
	// None names the resources of which the cluster has no object.
	None []gates.Resource `json:"none,omitempty"`
	// ObjectsSince is when the objects became as they are, for stableFor. The default is long ago.
	ObjectsSince time.Time `json:"objectsSince,omitzero"`
	// Alerts are the labels of each alert. It fires, unless its alertstate is pending. An empty list says that there are none.
	Alerts []map[string]string `json:"alerts,omitzero"`
	// Samples are the values that a promql gate's query gives, by the gate's name.
	Samples map[string][]Number `json:"samples,omitempty"`
	// Gates says how some gates answer, in place of their data.
	Gates map[string]gates.State `json:"gates,omitempty"`
	// Slots are admissions that stand.
	Slots []Slot `json:"slots,omitempty"`
	// Overrides force gates open, or freeze them.
	Overrides []Override `json:"overrides,omitempty"`
	// Refused names the nodes whose cordon the request's user has been refused.
	Refused []string `json:"refused,omitempty"`
}

// Manifest is an object, or a List of them.
type Manifest struct{ objects []object }

// Number is a sample's value.
type Number float64

// UnmarshalText reads a number as Prometheus writes it.
func (n *Number) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	*n = Number(value)
	if err != nil {
		return fmt.Errorf("%s is not a number", words.Quote(string(text)))
	}
	return nil
}

// Node is a node in brief. Plain text stands for its name.
type Node struct {
	// Name is the node's.
	Name string `json:"name"`
	// Labels are added to any that it has.
	Labels map[string]string `json:"labels,omitempty"`
	// Ready is true by default.
	Ready *bool `json:"ready,omitempty"`
	// Cordoned is false by default.
	Cordoned *bool `json:"cordoned,omitempty"`
	// ChangedAt is when it last changed, for a soak. The default is long ago.
	ChangedAt time.Time `json:"changedAt,omitzero"`
}

// Pod is a running pod in brief.
type Pod struct {
	// Name is the pod's.
	Name string `json:"name"`
	// Namespace is default by default.
	Namespace string `json:"namespace,omitempty"`
	// Node is where it runs, which must be given.
	Node string `json:"node"`
	// Labels are the pod's.
	Labels map[string]string `json:"labels,omitempty"`
	// Ready is true by default.
	Ready *bool `json:"ready,omitempty"`
}

// Slot is an admission that stands.
type Slot struct {
	// Node is the one that was taken.
	Node string `json:"node"`
	// User took it.
	User string `json:"user"`
	// Operation is cordon by default.
	Operation gates.Operation `json:"operation,omitempty"`
}

// Override is a GateOverride in brief.
type Override struct {
	// State is open, or closed for a freeze.
	State gates.State `json:"state"`
	// Gates are all by default.
	Gates []string `json:"gates,omitzero"`
	// Nodes are all by default.
	Nodes []string `json:"nodes,omitzero"`
	// From is when it begins. By default it has.
	From time.Time `json:"from,omitzero"`
	// Until is when it ends. The default is an hour after the request.
	Until time.Time `json:"until,omitzero"`
}

// Expectation is the answer.
type Expectation struct {
	// Allowed is whether the request goes ahead.
	Allowed *bool `json:"allowed"`
	// NotOpen names every gate that is closed or unknown, and no other.
	NotOpen []string `json:"notOpen,omitzero"`
	// Gates gives the states of some gates.
	Gates map[string]gates.State `json:"gates,omitempty"`
	// Rule names the rule that decides.
	Rule string `json:"rule,omitempty"`
	// OpensAt is when windows, soaks and freezes will all allow it.
	OpensAt time.Time `json:"opensAt,omitzero"`
}

var grammar = decode.Grammar{ReadSpecial: readSpecial, Synonyms: map[string]string{
	"tests": "cases", "time": "at", "now": "at", "expected": "expect", "closed": "notOpen", "username": "user", "unschedulable": "cordoned", "nodeName": "node",
}}

func readSpecial(node *yaml.Node, target any, at decode.Field) bool {
	switch target := target.(type) {
	case *Node:
		if node.Kind == yaml.MappingNode {
			return false
		}
		at.Read(node, &target.Name)
	case *Manifest:
		var err error
		if target.objects, err = objectsIn(node, true); err != nil {
			at.Problem("%v", err)
		}
	default:
		return false
	}
	return true
}
