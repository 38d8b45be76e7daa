package upgrader

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// A node is lost if its Node is deleted while the run answers for it: while it
// is worked on in place, or is in status.controlPlane or status.unwell. Only a person goes on from there.

// mostUnwell bounds the status. Any one of them that is deleted stops the run.
const mostUnwell = 100

func beingRemoved(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || gates.MarkedForRemoval(node)
}

func isSame(node *corev1.Node, active *v1alpha1.ActiveNode) bool {
	return node != nil && node.UID == active.UID
}

// answersFor reports whether the deletion of an active node's Node is a loss.
func answersFor(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	begun := node.Committed || (!node.Leaving && !beforeAnyWork(node.Step.Name))
	return begun && run.Spec.Executor.Replace == nil
}

// takeRoll brings status.controlPlane and status.unwell up to date. A name stays while its Node is missing.
func (f *fleet) takeRoll() {
	status := &f.run.Status
	if f.run.Spec.PlanOnly || status.StartTime == nil {
		status.ControlPlane, status.Unwell = nil, nil
		return
	}
	members, unwell := sets.New(status.ControlPlane...), sets.New(status.Unwell...)
	for _, node := range f.nodes {
		if gates.IsControlPlane(node) {
			members.Insert(node.Name)
		} else {
			members.Delete(node.Name)
		}
		if isReady(node) {
			unwell.Delete(node.Name)
		} else if unwell.Len() < mostUnwell && f.mayHaveDiedOfWork(node) {
			unwell.Insert(node.Name)
		}
	}
	status.ControlPlane, status.Unwell = sets.List(members), sets.List(unwell)
}

// mayHaveDiedOfWork is false of a node that was drained first, which is being removed on purpose.
func (f *fleet) mayHaveDiedOfWork(node *corev1.Node) bool {
	status := &f.run.Status
	wasThere := f.run.Spec.Executor.Replace != nil || !node.CreationTimestamp.After(status.StartTime.Time)
	finished := nodeSet(status.Done).has(node.UID) || (status.Hop > 0 && wasThere && f.covers(node))
	return finished && !node.Spec.Unschedulable && !beingRemoved(node) && !f.isActive(node.Name)
}

// handOver makes the run answer for a replacement in place of the old node, even if it has gone this very moment.
func handOver(status *v1alpha1.ClusterUpgradeStatus, old v1alpha1.ActiveNode) {
	isOld := func(name string) bool { return name == old.Name }
	status.ControlPlane = slices.DeleteFunc(status.ControlPlane, isOld)
	status.Unwell = append(slices.DeleteFunc(status.Unwell, isOld), old.Replacement)
}

// noticeLosses fails the run if a node is lost. A retry, a skip or an abort takes on a Node that has registered again.
func (p *pass) noticeLosses(ctx context.Context, retried bool) error {
	status := &p.run.Status
	for i := range status.Active {
		node := &status.Active[i]
		if isSame(p.nodeNamed(node.Name), node) || !answersFor(p.run, node) {
			continue
		}
		current, err := p.readLiveNode(ctx, node.Name)
		if err != nil {
			return err
		}
		if isSame(current, node) {
			continue
		}
		node.Committed = true
		switch ordered := orderedOut(p.run, node.Name); {
		case current != nil && (retried || ordered):
			p.adopt(node, current)
		case !ordered:
			node.Failed, node.Message = true, lostMessage(p.run, node, current != nil)
			failLost(status, node.Name, node.Step.Name, node.Message)
		}
	}
	p.takeRoll()
	// The cache is asked first, which spares a request for each of them.
	missing, err := p.missingOf(ctx, p.absent(p.accountedFor()))
	if err != nil {
		return err
	}
	if len(missing) > 0 && !aborting(p.run) {
		failLost(status, missing[0], status.Step.Name, "its Node was deleted. "+waysOn(p.run, missing[0]))
	}
	// A slot that cannot be written now is tried again in the next pass, and must not hold up an abort.
	if err := p.fillBudget(ctx, missing); err != nil {
		log.FromContext(ctx).Error(err, "Cannot bring the slots of lost nodes up to date")
	}
	return nil
}

// answeredFor names the nodes whose Nodes must exist, unless they are active or skipped.
func answeredFor(status *v1alpha1.ClusterUpgradeStatus) []string {
	return sets.List(sets.New(slices.Concat(status.ControlPlane, status.Unwell, activeNames(status.Unverified))...))
}

func (f *fleet) accountedFor() []string {
	return slices.DeleteFunc(answeredFor(&f.run.Status), func(name string) bool { return f.isActive(name) || skipped(f.run, name) })
}

// absent picks the names that have no Node.
func (f *fleet) absent(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return f.nodeNamed(name) != nil })
}

// goneMembers names the control-plane nodes that are missing and skipped. The skip may be older than the
// deletion, and the member may still count towards etcd's quorum, so the run touches no further host.
func (f *fleet) goneMembers() []string {
	return slices.DeleteFunc(f.absent(slices.Clone(f.run.Status.ControlPlane)), func(name string) bool { return !skipped(f.run, name) })
}

// missingOf is absent on what the API server has now.
func (p *pass) missingOf(ctx context.Context, names []string) (missing []string, err error) {
	for _, name := range names {
		node, err := p.readLiveNode(ctx, name)
		if err != nil {
			return nil, err
		}
		if node == nil {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// anyLost asks the API server, for the sake of a step that cannot be undone.
func (p *pass) anyLost(ctx context.Context) (bool, error) {
	status := &p.run.Status
	if status.Failure != nil && status.Failure.Reason == v1alpha1.ReasonNodeLost {
		return true, nil
	}
	for i := range status.Active {
		if node := &status.Active[i]; answersFor(p.run, node) && !skipped(p.run, node.Name) {
			if current, err := p.readLiveNode(ctx, node.Name); err != nil || !isSame(current, node) {
				return err == nil, err
			}
		}
	}
	missing, err := p.missingOf(ctx, p.accountedFor())
	return len(missing) > 0, err
}

// adopt goes on with the new Node, which is not cordoned.
func (p *pass) adopt(node *v1alpha1.ActiveNode, current *corev1.Node) {
	node.UID = current.UID
	steps := (&task{pass: p, state: node, node: current}).inPlaceSteps()
	upgradeIsPast := !node.Upgrade || locate(steps, node.Step.Name) > locate(steps, stepUpgrade)
	switch {
	case node.Leaving:
	case p.behind(current, p.target()) && (upgradeIsPast || len(p.skippingAMinor([]*corev1.Node{current})) > 0):
		// The machine was made anew from an old image, and is chosen again like any other.
		putBack(node)
	case node.Step.Name == stepDrain:
		node.Step = v1alpha1.Step{Name: stepCordon}
	}
}

func lostMessage(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode, back bool) string {
	if back {
		return "its Node was deleted during the work, and has registered again. Finish and verify it with: nodegate retry " + run.Name
	}
	return "its Node was deleted during the work, and it counts as out of service. " + waysOn(run, node.Name)
}

func waysOn(run *v1alpha1.ClusterUpgrade, lost string) string {
	return fmt.Sprintf("Bring it back, then: nodegate retry %s. "+
		"If it is gone for good, remove its etcd member if it had one, then: nodegate skip %[1]s %s --reason \"<why>\"", run.Name, lost)
}

// failLost replaces any failure but another node's loss.
func failLost(status *v1alpha1.ClusterUpgradeStatus, node, step, message string) {
	switch failure := status.Failure; {
	case failure != nil && failure.Node == node:
		failure.Reason, failure.Message = v1alpha1.ReasonNodeLost, message
	case failure == nil || failure.Reason != v1alpha1.ReasonNodeLost:
		status.Failure = &v1alpha1.Failure{Step: step, Node: node, Reason: v1alpha1.ReasonNodeLost, Message: message, Time: stamp()}
	}
}
