// Package runstate answers questions about a ClusterUpgrade from its spec and status alone,
// for the controller and the command line alike: what people have asked of it, which phase
// each node is in, and which run goes first. It also holds the edits by which people ask.
package runstate

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// The steps that are known outside the machine. A step's name is stored, so it never changes.
const (
	StepGates         = "gates"
	StepSnapshot      = "snapshot"
	StepStillRequired = "still-required"
	StepDrain         = "drain"
	StepAwaitRepair   = "await-repair"
)

// Aborting is true of a run that is being deleted too.
func Aborting(run *v1alpha1.ClusterUpgrade) bool {
	return run.Spec.Abort || run.DeletionTimestamp != nil
}

// Skipped reports whether spec.skip names the node.
func Skipped(run *v1alpha1.ClusterUpgrade, node string) bool {
	return slices.ContainsFunc(run.Spec.Skip, func(skip v1alpha1.SkippedNode) bool { return skip.Node == node })
}

// OrderedOut reports whether a person has told the run to let go of a node.
func OrderedOut(run *v1alpha1.ClusterUpgrade, node string) bool {
	return Aborting(run) || Skipped(run, node)
}

// MustLeave reports whether a node is to be put back instead of finished.
func MustLeave(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	return OrderedOut(run, node.Name) || (!PhaseOf(node).Committed() && (run.Spec.Paused || run.Status.Failure != nil))
}

// AnswersFor reports whether the deletion of an active node's Node is a loss.
func AnswersFor(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	begun := PhaseOf(node).Committed() || PhaseOf(node) == Preparing && !BeforeAnyWork(node.Step.Name)
	return begun && run.Spec.Executor.Replace == nil
}

// AnsweredFor names the nodes whose Nodes must exist, unless they are active or skipped.
func AnsweredFor(status *v1alpha1.ClusterUpgradeStatus) []string {
	return sets.List(sets.New(slices.Concat(status.ControlPlane, status.Unwell, Names(status.Unverified))...))
}

// BeforeAnyWork is true of the steps that leave nothing on a node to undo.
func BeforeAnyWork(step string) bool {
	return slices.Contains([]string{StepGates, StepSnapshot, StepStillRequired}, step)
}

// OnLastHop is true of a run of reboots too.
func OnLastHop(run *v1alpha1.ClusterUpgrade) bool {
	return int(run.Status.Hop) >= len(run.Status.Plan.Hops)-1
}

// Names lists the nodes in order.
func Names(nodes []v1alpha1.ActiveNode) []string {
	names := make([]string, len(nodes))
	for i := range nodes {
		names[i] = nodes[i].Name
	}
	return names
}
