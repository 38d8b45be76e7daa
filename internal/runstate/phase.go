package runstate

import "github.com/nodegate/nodegate/api/v1alpha1"

// NodePhase is where an active node stands. Package machine alone changes it, by its table of transitions.
type NodePhase string

// The phases of a node.
const (
	// Preparing lasts until the node is drained. A pause, or a failure anywhere, puts it back.
	Preparing NodePhase = "Preparing"
	// Committed lets the node finish under a pause. A freeze or new trouble still puts it back.
	Committed NodePhase = "Committed"
	// Changing is past the point of no return: a Job may have changed the host, and no gate is asked again.
	Changing NodePhase = "Changing"
	// Failed waits for a person, cordoned and in its slot.
	Failed NodePhase = "Failed"
	// Withdrawing only gives up the slot, since no work had begun.
	Withdrawing NodePhase = "Withdrawing"
	// PuttingBack undoes the drain of a node whose host is as it was.
	PuttingBack NodePhase = "PuttingBack"
	// Restoring is PuttingBack for a host that may have changed, and so is verified first.
	Restoring NodePhase = "Restoring"
	// RestoreFailed is Failed on the way back.
	RestoreFailed NodePhase = "RestoreFailed"
)

// Committed reports whether work on the host may have begun.
func (p NodePhase) Committed() bool { return p != Preparing && p != Withdrawing && p != PuttingBack }

// Leaving reports whether the node is returning to service unfinished.
func (p NodePhase) Leaving() bool {
	return p == Withdrawing || p == PuttingBack || p == Restoring || p == RestoreFailed
}

// Failed reports whether the node waits for a person.
func (p NodePhase) Failed() bool { return p == Failed || p == RestoreFailed }

// PhaseOf reads the phase from the flags in which the status stores it.
func PhaseOf(node *v1alpha1.ActiveNode) NodePhase {
	switch {
	case node.Failed && node.Leaving:
		return RestoreFailed
	case node.Failed:
		return Failed
	case node.Leaving && node.Untouched:
		return Withdrawing
	case node.Leaving && node.Committed:
		return Restoring
	case node.Leaving:
		return PuttingBack
	case node.Committed && node.Touched:
		return Changing
	case node.Committed:
		return Committed
	}
	return Preparing
}

// SetPhase writes those flags. Touched is never cleared, so a retry knows which side of the point of no return it is on.
func SetPhase(node *v1alpha1.ActiveNode, phase NodePhase) {
	node.Committed, node.Leaving, node.Failed = phase.Committed(), phase.Leaving(), phase.Failed()
	node.Untouched, node.Touched = phase == Withdrawing, node.Touched || phase == Changing
}
