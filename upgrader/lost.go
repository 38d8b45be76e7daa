package upgrader

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// A node is lost if its Node is deleted while the run answers for it: while it
// is worked on in place, or is in status.required. Only a person goes on from there.

// removalTaints are set by the cluster autoscaler and Karpenter on a node that they are about to delete.
var removalTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}

// mostRequired bounds the status. Any one of them that is deleted stops the run.
const mostRequired = 100

func beingRemoved(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(removalTaints, taint.Key) })
}

func isSame(node *corev1.Node, active *v1alpha1.ActiveNode) bool {
	return node != nil && node.UID == active.UID
}

// answersFor reports whether the deletion of an active node's Node is a loss.
func answersFor(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode) bool {
	begun := node.Committed || (!node.Leaving && !beforeAnyWork(node.Step.Name))
	return begun && run.Spec.Executor.Replace == nil
}

// required keeps a name while its Node is missing, and takes the others from the cluster as it is.
// A finished node that dies may have died of the work. One that was drained first is removed on purpose.
func (f *fleet) required() []string {
	status := &f.run.Status
	if f.run.Spec.PlanOnly || status.StartTime == nil {
		return nil
	}
	names := sets.New[string]()
	for _, name := range status.Required {
		if f.nodeNamed(name) == nil && !skipped(f.run, name) {
			names.Insert(name)
		}
	}
	for _, node := range f.nodes {
		died := !isReady(node) && !node.Spec.Unschedulable && !beingRemoved(node) && nodeSet(status.Done).has(node.UID)
		if gates.IsControlPlane(node) || (died && names.Len() < mostRequired) {
			names.Insert(node.Name)
		}
	}
	return sets.List(names)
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
			adopt(node, current)
		case !ordered:
			node.Failed, node.Message = true, lostMessage(p.run, node, current != nil)
			failLost(status, node.Name, node.Step.Name, node.Message)
		}
	}
	status.Required = p.required()
	// The cache is asked first, which spares a request for each of them.
	missing, err := p.firstMissing(ctx, slices.DeleteFunc(p.accountedFor(), func(name string) bool { return p.nodeNamed(name) != nil }))
	if missing != "" && !aborting(p.run) {
		failLost(status, missing, status.Step.Name, "its Node was deleted. "+waysOn(p.run, missing))
	}
	return err
}

// accountedFor names the nodes that must exist, besides the active ones.
func (f *fleet) accountedFor() []string {
	names := slices.Concat(f.run.Status.Required, activeNames(f.run.Status.Unverified))
	return slices.DeleteFunc(names, func(name string) bool { return f.isActive(name) || skipped(f.run, name) })
}

func (p *pass) firstMissing(ctx context.Context, names []string) (string, error) {
	for _, name := range names {
		switch node, err := p.readLiveNode(ctx, name); {
		case err != nil:
			return "", err
		case node == nil:
			return name, nil
		}
	}
	return "", nil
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
	missing, err := p.firstMissing(ctx, p.accountedFor())
	return missing != "", err
}

// adopt goes on with the new Node, which is not cordoned.
func adopt(node *v1alpha1.ActiveNode, current *corev1.Node) {
	node.UID = current.UID
	if !node.Leaving && node.Step.Name == stepDrain {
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
