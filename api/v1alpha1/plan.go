package v1alpha1

import "slices"

// Plan is what preflight found.
type Plan struct {
	// Complete is true once every check has run.
	Complete bool `json:"complete,omitempty"`
	// From is the oldest version in the cluster when the run began.
	From string `json:"from,omitempty"`
	// Hops are the versions to install, one for each minor, the target last.
	Hops []string `json:"hops,omitempty"`
	// NodeCount is how many nodes need work.
	NodeCount int32 `json:"nodeCount,omitempty"`
	// Nodes are the first 100 of them, in order.
	Nodes []PlannedNode `json:"nodes,omitempty"`
	// LeastTime is the shortest time that the policy's soaks and windows and the pools' soaks allow.
	LeastTime Duration `json:"leastTime,omitempty"`
	// Findings are the blockers, then the warnings: at most 50.
	Findings []Finding `json:"findings,omitempty"`
}

// Blocked reports whether a finding stops the run.
func (p *Plan) Blocked() bool {
	return slices.ContainsFunc(p.Findings, func(f Finding) bool { return f.Severity == SeverityBlocker })
}

// PlannedNode is the work planned for one node.
type PlannedNode struct {
	// Name is the node's name.
	Name string `json:"name"`
	// Pool is the worker's pool.
	Pool string `json:"pool,omitempty"`
	// Does says what will be done, such as "kubeadm upgrade apply".
	Does string `json:"does"`
	// Evictions is how many pods the drain would move now.
	Evictions int32 `json:"evictions,omitempty"`
}

// Severity says whether a finding stops the run.
type Severity string

// The severities of a finding.
const (
	SeverityBlocker Severity = "Blocker"
	SeverityWarning Severity = "Warning"
)

// Finding is one result of preflight.
type Finding struct {
	// Severity is Blocker or Warning.
	Severity Severity `json:"severity"`
	// Check is the check's name, such as skew or packages.
	Check string `json:"check"`
	// Node is the node that it concerns, if any.
	Node string `json:"node,omitempty"`
	// Message names the cause and the remedy.
	Message string `json:"message"`
}
