// Package machine is a run as a pure state machine. [Next] takes the run, what has been
// observed and the time, and returns the new status and the actions to perform. It makes no
// request and reads no clock. Nothing else changes a run's status.
//
// A run follows lists of steps (lists.go): one for the run, one for each active node, and
// one of each for undoing. The status holds a place in each list, and each node's phase
// (node.go). A pass (machine.go) takes each list (walk.go) one step on, and stores all the new places in one write.
// A step changes nothing until its place is stored, so any replica can take over at any instant.
//
// The controller calls Next, performs the actions, and calls it again with their [Report],
// until a decision says when to wake.
package machine

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// Observations is what one pass has learnt. It starts from the caches, and none of it outlasts the pass.
type Observations struct {
	cluster.Objects

	// asked is the last action, and report its answer.
	asked  Kind
	report Report

	// walking is the list that the pass is in, and index the active node if it is a node's.
	walking list
	index   int
	// live is that node's Node, and nil if it has been deleted.
	live *corev1.Node
	// moving holds the outcome of each node that has come to rest in this pass.
	moving     []Outcome
	neededJobs []string
	// retried is set if this pass began with a retry, and interrupted if a step met an error.
	retried, interrupted bool
	// storedAt is when the pass began, or last had the status stored.
	storedAt time.Time
}

type list int

const (
	noList list = iota
	nodeList
	runList
	undoList
)

// Decision is the run's new status, and what to do next.
type Decision struct {
	Status v1alpha1.ClusterUpgradeStatus
	// Actions are done in order.
	Actions []Action
	// Wake is how soon to begin the next pass. It is zero until this one is over.
	Wake time.Duration
	// Moves are the changes of phase that nodes made.
	Moves []Move

	seen Observations
}

// Observed returns the observations for the next call of Next, given the report of the last action.
func (d *Decision) Observed(report Report) Observations {
	seen := d.seen
	seen.asked, seen.report = d.Actions[len(d.Actions)-1].Kind, report
	seen.neededJobs = slices.Concat(seen.neededJobs, report.NeededJobs)
	if report.Nodes != nil {
		seen.Nodes = report.Nodes
	}
	if report.Components != nil {
		seen.Components = report.Components
	}
	return seen
}

// machine is one call of Next.
type machine struct {
	// run is a copy, and status is its status.
	run    *v1alpha1.ClusterUpgrade
	status *v1alpha1.ClusterUpgradeStatus
	view   *cluster.View
	seen   Observations
	now    time.Time
	moves  []Move
}

// Next decides what a run that has not ended does next. It changes none of its arguments.
func Next(run *v1alpha1.ClusterUpgrade, seen Observations, now time.Time) Decision {
	m := newMachine(run, seen, now)
	m.absorb(&seen.report)
	decision := m.goOn()
	decision.Status, decision.Moves, decision.seen = *m.status, m.moves, m.seen
	return decision
}

func newMachine(run *v1alpha1.ClusterUpgrade, seen Observations, now time.Time) *machine {
	run = run.DeepCopy()
	return &machine{run: run, status: &run.Status, view: cluster.NewView(run, seen.Objects), seen: seen, now: now}
}

// goOn is a pass from top to bottom: the queue, people's commands, losses, each active node, and the run.
func (m *machine) goOn() Decision {
	report := &m.seen.report
	switch m.seen.asked {
	case "":
		m.seen.storedAt = m.now
		if m.stoodAside() {
			return m.ask(Action{Kind: CheckQueue})
		}
		return m.lookForLosses()
	case CheckQueue:
		if !report.IsDone() {
			return m.rest(report.Outcome, report.Wake)
		}
		return m.lookForLosses()
	case ReadNodes:
		if m.seen.walking == noList {
			return m.noticeLosses(report.Live)
		}
		m.observeNode()
		return m.attempt()
	case SyncSlots:
		return m.nextNode()
	case Store:
		m.seen.storedAt = m.now
		return m.nextNode()
	case CheckNode:
		m.observeNode()
		return m.moveNode(report.IsDone())
	}
	return m.conclude(report.Outcome, report.Err)
}

// stoodAside is true of a run that has begun, and has let others pass since.
func (m *machine) stoodAside() bool {
	return !m.run.Spec.PlanOnly && m.status.StartTime != nil && !runstate.HoldsQueue(m.run) && !runstate.Aborting(m.run)
}

// storeEvery keeps a slow pass over many nodes from losing all its work to one failed request, or to its deadline.
const storeEvery = 5 * time.Second

// nextNode checks the active node at the pass's index. After the last, it moves the run.
func (m *machine) nextNode() Decision {
	if m.seen.index >= len(m.status.Active) {
		return m.moveRun()
	}
	if m.now.Sub(m.seen.storedAt) > storeEvery {
		m.countProgress()
		return Decision{Actions: []Action{{Kind: Store}}}
	}
	m.seen.walking, m.seen.live = nodeList, nil
	check := Action{Kind: CheckNode}
	if m.phase().Failed() && !runstate.MustLeave(m.run, m.node()) {
		check.Repair = repairs[m.node().Step.Name]
	}
	return m.ask(check)
}

func (m *machine) observeNode() {
	if m.seen.live = m.seen.report.Live[m.node().Name]; !cluster.IsSame(m.seen.live, m.node()) {
		m.seen.live = nil
	}
}

func (m *machine) moveNode(recovered bool) Decision {
	if m.phase().Failed() {
		m.noticeRepair(recovered)
	}
	// A repaired node waits until the undo list has been walked to its end.
	if phase := m.phase(); phase.Failed() || !phase.Leaving() && !runstate.Aborting(m.run) && m.status.Undo != nil {
		m.seen.index++
		return m.nextNode()
	}
	return m.walk()
}

func (m *machine) moveRun() Decision {
	stopping := runstate.Aborting(m.run) || m.status.Failure != nil || m.status.Undo != nil
	m.seen.walking = runList
	switch {
	case len(m.seen.moving) > 0 && (stopping || m.run.Spec.Paused):
		return m.endPass(Busy("stopping"))
	case stopping:
		m.seen.walking, m.status.Undo = undoList, cmp.Or(m.status.Undo, &v1alpha1.Step{})
	case m.run.Spec.Paused:
		return m.endPass(Held(v1alpha1.ReasonPaused, "paused with no node in maintenance; go on with: nodegate resume %s", m.run.Name))
	}
	return m.walk()
}

// stopAt takes the outcome with which the current list has come to rest. Done means that it has reached its end.
func (m *machine) stopAt(out Outcome) Decision {
	if m.seen.walking == nodeList {
		if out.IsDone() {
			m.finishNode()
			return m.nextNode()
		}
		out.Node, m.node().Message = m.node().Name, words.Truncate(out.Message, maxNodeMessage)
		if out.Result == ResultFailed {
			m.fail(out)
		}
		m.seen.moving = append(slices.Clone(m.seen.moving), out)
		m.seen.index++
		return m.nextNode()
	}
	if out.Result == ResultFailed {
		m.fail(out)
	}
	if m.seen.walking == undoList && (out.IsDone() || out.Result == ResultFailed) {
		if m.status.Undo = nil; out.IsDone() {
			out = Busy("going on").Because(v1alpha1.ReasonPreparing).Within(AtOnce)
		}
	}
	return m.endPass(out)
}

func (m *machine) endPass(out Outcome) Decision {
	for _, node := range m.seen.moving {
		out = out.Within(node.Wake)
	}
	decision := m.rest(headline(out, m.seen.moving), out.Wake)
	switch {
	case m.status.Phase.Ended():
		decision.Wake = AtOnce
	case m.status.Failure != nil || m.status.Undo != nil || m.run.Spec.Paused || m.seen.interrupted:
		// Some steps have not said which Jobs they still need.
	default:
		decision.Actions = append(decision.Actions, Action{Kind: PruneJobs, View: m.viewOfCopy(), Names: m.seen.neededJobs})
	}
	return decision
}

func (m *machine) rest(saying Outcome, wake time.Duration) Decision {
	m.summarize(saying)
	m.countProgress()
	return Decision{Actions: []Action{{Kind: Store}}, Wake: max(wake, AtOnce)}
}

// ask completes an action with the place that the pass is at.
func (m *machine) ask(action Action) Decision {
	action.View = m.viewOfCopy()
	if m.seen.walking != noList {
		action.Step = m.place().DeepCopy()
	}
	if m.seen.walking == nodeList {
		action.Node, action.Live = m.node().DeepCopy(), m.seen.live
	}
	return Decision{Actions: []Action{action}}
}

func (m *machine) viewOfCopy() *cluster.View {
	return cluster.NewView(m.run.DeepCopy(), m.seen.Objects)
}

// node is the active node whose list is being walked.
func (m *machine) node() *v1alpha1.ActiveNode { return &m.status.Active[m.seen.index] }

func (m *machine) phase() runstate.NodePhase { return runstate.PhaseOf(m.node()) }

// stamp is the time as the API server will store it.
func (m *machine) stamp() metav1.Time { return metav1.NewTime(m.now.Truncate(time.Second)) }
