package machine

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// A node is lost if its Node is deleted while the run answers for it: while it
// is worked on in place, or is in status.controlPlane or status.unwell. Only a person goes on from there.

// mostUnwell bounds the status. Any one of them that is deleted stops the run.
const mostUnwell = 100

// lookForLosses begins the work of a pass. The cache is asked first, which spares a request for each node.
func (m *machine) lookForLosses() Decision {
	m.seen.retried = m.applyCommands()
	names := m.view.Absent(m.view.AccountedFor())
	for i := range m.status.Active {
		if node := &m.status.Active[i]; m.mayBeLost(node) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return m.noticeLosses(nil)
	}
	return m.ask(Action{Kind: ReadNodes, Names: names})
}

func (m *machine) mayBeLost(node *v1alpha1.ActiveNode) bool {
	return !cluster.IsSame(m.view.NodeNamed(node.Name), node) && runstate.AnswersFor(m.run, node)
}

// noticeLosses fails the run if a node is lost. A retry, a skip or an abort takes on a Node that has registered again.
func (m *machine) noticeLosses(live map[string]*corev1.Node) Decision {
	for i := range m.status.Active {
		node := &m.status.Active[i]
		current := live[node.Name]
		if !m.mayBeLost(node) || cluster.IsSame(current, node) {
			continue
		}
		m.move(node, Commit)
		switch ordered := runstate.OrderedOut(m.run, node.Name); {
		case current != nil && (m.seen.retried || ordered):
			m.adopt(node, current)
		case !ordered:
			m.move(node, Fail)
			node.Message = lostMessage(m.run, node, current != nil)
			m.failLost(node.Name, node.Step.Name, node.Message)
		}
	}
	m.updateWatchedNodes()
	missing := slices.DeleteFunc(m.view.Absent(m.view.AccountedFor()), func(name string) bool { return live[name] != nil })
	if len(missing) > 0 && !runstate.Aborting(m.run) {
		m.failLost(missing[0], m.status.Step.Name, "its Node was deleted. "+remedyForLoss(m.run, missing[0]))
	}
	return m.ask(Action{Kind: SyncSlots, Names: missing})
}

// adopt goes on with the new Node, which is not cordoned.
func (m *machine) adopt(node *v1alpha1.ActiveNode, current *corev1.Node) {
	node.UID = current.UID
	steps := m.inPlaceSteps(node)
	upgradeIsPast := !node.Upgrade || locate(steps, node.Step.Name) > locate(steps, stepUpgrade)
	switch {
	case runstate.PhaseOf(node).Leaving():
	case m.view.Behind(current, m.view.Target()) && (upgradeIsPast || len(m.view.SkippingAMinor([]*corev1.Node{current})) > 0):
		// The machine was made anew from an old image, and is chosen again like any other.
		m.putBack(node)
	case node.Step.Name == runstate.StepDrain:
		node.Step = v1alpha1.Step{Name: stepCordon}
	}
}

// updateWatchedNodes brings status.controlPlane and status.unwell up to date. A name stays while its Node is missing.
func (m *machine) updateWatchedNodes() {
	status := m.status
	if m.run.Spec.PlanOnly || status.StartTime == nil {
		status.ControlPlane, status.Unwell = nil, nil
		return
	}
	members, unwell := sets.New(status.ControlPlane...), sets.New(status.Unwell...)
	for _, node := range m.view.Nodes {
		if gates.IsControlPlane(node) {
			members.Insert(node.Name)
		} else {
			members.Delete(node.Name)
		}
		if kube.NodeReady(node) {
			unwell.Delete(node.Name)
		} else if unwell.Len() < mostUnwell && m.mayHaveDiedOfWork(node) {
			unwell.Insert(node.Name)
		}
	}
	status.ControlPlane, status.Unwell = sets.List(members), sets.List(unwell)
}

// mayHaveDiedOfWork is false of a node that was drained first, which is being removed on purpose.
func (m *machine) mayHaveDiedOfWork(node *corev1.Node) bool {
	status := m.status
	wasThere := m.run.Spec.Executor.Replace != nil || !node.CreationTimestamp.After(status.StartTime.Time)
	finished := cluster.NodeSet(status.Done).Has(node.UID) || (status.Hop > 0 && wasThere && m.view.Covers(node))
	return finished && !node.Spec.Unschedulable && !cluster.BeingRemoved(node) && !m.view.IsActive(node.Name)
}

// handOver makes the run answer for a replacement in place of the old node, even if it has gone this very moment.
func (m *machine) handOver(old *v1alpha1.ActiveNode) {
	status := m.status
	isOld := func(name string) bool { return name == old.Name }
	status.ControlPlane = slices.DeleteFunc(status.ControlPlane, isOld)
	status.Unwell = append(slices.DeleteFunc(status.Unwell, isOld), old.Replacement)
}

func lostMessage(run *v1alpha1.ClusterUpgrade, node *v1alpha1.ActiveNode, back bool) string {
	if back {
		return "its Node was deleted during the work, and has registered again. Finish and verify it with: nodegate retry " + run.Name
	}
	return "its Node was deleted during the work, and it counts as out of service. " + remedyForLoss(run, node.Name)
}

func remedyForLoss(run *v1alpha1.ClusterUpgrade, lost string) string {
	return fmt.Sprintf("Bring it back, then: nodegate retry %s. "+
		"If it is gone for good, remove its etcd member if it had one, then: nodegate skip %[1]s %s --reason \"<why>\"", run.Name, lost)
}

// failLost replaces any failure but another node's loss.
func (m *machine) failLost(node, step, message string) {
	status := m.status
	switch failure := status.Failure; {
	case failure != nil && failure.Node == node:
		failure.Reason, failure.Message = v1alpha1.ReasonNodeLost, message
	case failure == nil || failure.Reason != v1alpha1.ReasonNodeLost:
		status.Failure = &v1alpha1.Failure{Step: step, Node: node, Reason: v1alpha1.ReasonNodeLost, Message: message, Time: m.stamp()}
	}
}
