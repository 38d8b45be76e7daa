package machine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// Event is something that may change a node's phase.
type Event string

// The events.
const (
	// Commit is the end of the drain, the start of a replacement, or the loss of the Node.
	Commit Event = "commit"
	// Touch is the point of no return: a Job that changes the host exists.
	Touch    Event = "touch"
	Fail     Event = "fail"
	Retry    Event = "retry"
	PutBack  Event = "put back"
	Withdraw Event = "withdraw"
	Yield    Event = "yield"
	// retryTouched is Retry for a node that had passed the point of no return.
	retryTouched Event = "retry touched"
)

// transitions is all that a node's phase can do. Any other event leaves it as it is.
var transitions = map[runstate.NodePhase]map[Event]runstate.NodePhase{
	runstate.Preparing:     {Commit: runstate.Committed, Withdraw: runstate.Withdrawing, PutBack: runstate.PuttingBack},
	runstate.Committed:     {Touch: runstate.Changing, Fail: runstate.Failed, Withdraw: runstate.Withdrawing, PutBack: runstate.Restoring, Yield: runstate.PuttingBack},
	runstate.Changing:      {Fail: runstate.Failed, Withdraw: runstate.Withdrawing, PutBack: runstate.Restoring, Yield: runstate.PuttingBack},
	runstate.Failed:        {Retry: runstate.Committed, retryTouched: runstate.Changing, PutBack: runstate.Restoring},
	runstate.Restoring:     {Fail: runstate.RestoreFailed},
	runstate.RestoreFailed: {Retry: runstate.Restoring, PutBack: runstate.Restoring},
}

// Move is one change of a node's phase.
type Move struct {
	Node     string
	From, To runstate.NodePhase
	Event    Event
}

func (m *machine) move(node *v1alpha1.ActiveNode, event Event) (moved bool) {
	from := runstate.PhaseOf(node)
	to, moved := transitions[from][event]
	if moved {
		runstate.SetPhase(node, to)
		m.moves = append(m.moves, Move{Node: node.Name, From: from, To: to, Event: event})
	}
	return moved
}

// signal gives a step's event, if it has one, to the step's node.
func (m *machine) signal(event Event) {
	if event != "" {
		m.move(m.node(), event)
	}
}

// putBack moves a node to the list that returns it to service unfinished.
func (m *machine) putBack(node *v1alpha1.ActiveNode) {
	lost := m.seen.walking == nodeList && m.seen.live == nil && runstate.AnswersFor(m.run, node)
	if lost || !runstate.BeforeAnyWork(node.Step.Name) || !m.move(node, Withdraw) {
		m.move(node, PutBack)
	}
	node.Step = v1alpha1.Step{}
}

// retry lets a failed node repeat its step.
func (m *machine) retry(node *v1alpha1.ActiveNode) {
	if node.Touched && m.move(node, retryTouched) || m.move(node, Retry) {
		node.Step = v1alpha1.Step{Name: node.Step.Name}
	}
}

// activate adds a node to the active ones. One that was left unverified is past the point of no return already.
func (m *machine) activate(node *corev1.Node, pool string) {
	active := v1alpha1.ActiveNode{
		Name: node.Name, UID: node.UID, Role: m.view.RoleOf(node), Pool: pool,
		Message:     takingSlot,
		Upgrade:     m.view.Behind(node, m.view.Target()),
		Reboot:      runstate.RebootsAlways(&m.run.Spec) && runstate.OnLastHop(m.run) && !cluster.NodeSet(m.status.Unneeded).Has(node.UID),
		FromVersion: node.Status.NodeInfo.KubeletVersion,
	}
	m.begin(&active.Step, runstate.StepGates)
	if left := m.view.Unverified(node.Name); left != nil {
		m.move(&active, Commit)
		m.move(&active, Touch)
		active.DaemonSets, active.Components, active.Resources, active.Boot = left.DaemonSets, left.Components, left.Resources, left.Boot
	}
	m.status.Active = append(m.status.Active, active)
}

// finishNode takes the node that has reached the end of its list out of the active ones.
func (m *machine) finishNode() {
	status, node := m.status, m.node()
	if node.Replacement != "" && !cluster.IsSame(m.view.NodeNamed(node.Name), node) {
		m.handOver(node)
	}
	if !m.phase().Leaving() {
		finished := node.UID
		if replacement := m.view.NodeNamed(node.Replacement); replacement != nil {
			finished = replacement.UID
		}
		status.Done = cluster.NodeSet(status.Done).With(finished)
		if runstate.OnLastHop(m.run) {
			status.RebootDue = cluster.NameSet(status.RebootDue).Without(node.Name)
		}
		m.forgetUnverified(node.Name)
		m.markProgress()
	}
	// A canary that did not survive needs its soak and approval most of all.
	if m.phase().Committed() {
		status.LastPool = node.Pool
	}
	status.Active = slices.Delete(status.Active, m.seen.index, m.seen.index+1)
}

// leaveUnlessRebootNeeded follows a second look at the sentinel. The gates may have held
// the node for days, and someone else may have rebooted it meanwhile.
func (m *machine) leaveUnlessRebootNeeded(*Report) Outcome {
	if m.node().Reboot {
		return Done
	}
	m.markUnneeded(m.seen.live)
	return Leave
}

// recordVerification keeps what the run knows of a node that it must leave unverified.
func (m *machine) recordVerification(report *Report) Outcome {
	left := *m.node()
	m.forgetUnverified(left.Name)
	left.Step = v1alpha1.Step{}
	switch {
	case report.Unrecovered != "":
		left.Step.Name, left.Message = runstate.StepWorkloads, "is in service, but its workloads are not back: "+report.Unrecovered
	case report.Unverified == "":
		m.note("%s was put back unfinished, and is healthy", left.Name)
		return Done
	case m.seen.live == nil:
		left.Message = "is lost: " + report.Unverified
	default:
		left.Message = "stays cordoned, since it failed verification: " + report.Unverified
	}
	left.Message = words.Truncate(left.Message, maxNodeMessage)
	m.status.Unverified = append(m.status.Unverified, left)
	return Done
}

func (m *machine) forgetUnverified(name string) {
	m.status.Unverified = slices.DeleteFunc(m.status.Unverified, func(node v1alpha1.ActiveNode) bool { return node.Name == name })
}
