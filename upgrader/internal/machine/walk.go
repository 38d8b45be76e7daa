package machine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// step is one entry of a list.
type step struct {
	// name is stored in the status, so it never changes. doing and reason are for people.
	name   string
	doing  string
	reason v1alpha1.Reason
	// skip leaves the step out. It keeps its place in the list, so that a run
	// whose spec changes under it still knows where it is.
	skip bool

	// first, if set, may settle the step without its action. It returns the zero Outcome if it does not.
	first func() Outcome
	// does is the step's action, and hook its argument.
	does Kind
	hook *v1alpha1.Hook
	// then, if set, gives the step's outcome once the action is done.
	then func(*Report) Outcome
	// onError, if set, gives it when a request has failed. Otherwise the action is tried again.
	onError func() Outcome

	// deadline bounds the time that the step may be busy. Zero leaves that to the
	// action, or to its Job. Requests that keep failing end any step.
	deadline time.Duration
	// atomic steps are not interrupted by an abort or a skip.
	atomic bool
	// onlyLooks steps change nothing that a restart would have to know of, so their place is stored only if they must wait.
	onlyLooks bool
	// lenient steps fail with a note, and the list goes on.
	lenient bool
	// onStart, onJob and onDone change the node's phase: before the action, once its Job exists, and when it is done.
	onStart, onJob, onDone Event
}

// place is where the status says the current list is.
func (m *machine) place() *v1alpha1.Step {
	switch m.seen.walking {
	case nodeList:
		return &m.node().Step
	case undoList:
		return m.status.Undo
	}
	return &m.status.Step
}

// steps is made afresh each time, since what one step finds decides which others are due.
func (m *machine) steps() []step {
	switch m.seen.walking {
	case nodeList:
		return m.nodeSteps()
	case undoList:
		return m.undoSteps()
	}
	return m.runSteps()
}

func (m *machine) current() step {
	steps := m.steps()
	return steps[locate(steps, m.place().Name)]
}

// locate finds a stored place in a list. If its hook or pool has been edited out
// of the spec, the list goes on from the start of that group, or else of the list.
func locate(steps []step, name string) int {
	index := func(name string) int {
		return slices.IndexFunc(steps, func(s step) bool { return s.name == name }) + 1
	}
	return cmp.Or(index(name), index(group(name)), 1) - 1
}

func group(step string) string {
	name, _, _ := strings.Cut(step, "/")
	return name
}

// walk goes to the first step that is due. One that has not begun waits for the next pass, by when it has been stored.
func (m *machine) walk() Decision {
	steps, at := m.steps(), m.place()
	steps = steps[locate(steps, at.Name):]
	due := slices.IndexFunc(steps, func(s step) bool { return !s.skip })
	if due < 0 {
		return m.stopAt(Done)
	}
	s := steps[due]
	if s.name == at.Name && !at.Since.IsZero() {
		return m.attempt()
	}
	m.begin(at, s.name)
	if s.onlyLooks {
		// The step before may have changed the node.
		return Decision{Actions: []Action{{Kind: ReadNodes, Names: []string{m.node().Name}}}}
	}
	return m.stopAt(Busy("%s", s.doing).Because(s.reason).Within(AtOnce))
}

// begin makes a place that of a new attempt at a step.
func (m *machine) begin(at *v1alpha1.Step, name string) {
	m.status.Attempts++
	if at.Name != name {
		at.After = ""
	}
	*at = v1alpha1.Step{Name: name, Since: m.stamp(), Attempt: m.status.Attempts, After: at.After}
}

// attempt asks for the current step's action, unless something takes its place.
func (m *machine) attempt() Decision {
	s := m.current()
	if out := m.interruption(s); out.Result != "" {
		return m.advance(s, m.applyDeadlines(s, out, nil))
	}
	if s.first != nil {
		if out := s.first(); out.Result != "" {
			return m.advance(s, m.applyDeadlines(s, out, nil))
		}
	}
	m.signal(s.onStart)
	return m.ask(Action{Kind: s.does, Hook: s.hook})
}

// interruption is what takes the place of a node's step, or the zero Outcome.
func (m *machine) interruption(s step) Outcome {
	if m.seen.walking != nodeList {
		return Outcome{}
	}
	node, gone := m.node(), m.seen.live == nil
	switch lost := gone && runstate.AnswersFor(m.run, node); {
	case lost && !runstate.OrderedOut(m.run, node.Name):
		// The next pass begins by failing the run.
		return Busy("its Node was deleted").Within(QuickPoll / 10)
	case m.phase().Leaving():
	case lost:
		m.move(node, Commit)
		return Leave
	case !m.phase().Committed() && (gone || cluster.BeingRemoved(m.seen.live)), !s.atomic && runstate.MustLeave(m.run, node):
		return Leave
	}
	return Outcome{}
}

// conclude takes the answer to the current step's action.
func (m *machine) conclude(out Outcome, err error) Decision {
	s, at, report := m.current(), m.place(), &m.seen.report
	if report.StepJob != "" {
		at.Job = report.StepJob
		m.signal(s.onJob)
	}
	if report.After > at.After {
		at.After, at.Since = report.After, m.stamp()
		m.markProgress()
	}
	if report.RestartDeadline {
		at.Since = m.stamp()
	}
	if err == nil && out.IsDone() && s.then != nil {
		out = s.then(report)
	} else if err != nil && s.onError != nil {
		out, err = s.onError(), nil
	}
	return m.advance(s, m.applyDeadlines(s, out, err))
}

// applyDeadlines ends a step that has been busy for too long, or whose requests
// keep failing. One error ends nothing: it may be the first after a long absence of the API server.
func (m *machine) applyDeadlines(s step, out Outcome, err error) Outcome {
	if m.status.Phase.Ended() {
		return out
	}
	spec, at := &m.run.Spec, m.place()
	patience := runstate.VerifyTimeout(spec)
	if s.lenient && (runstate.Aborting(m.run) || spec.Retries > m.status.Retries) {
		patience = runstate.BriefWait(spec)
		s.deadline = min(s.deadline, patience)
	}
	if err != nil {
		m.seen.interrupted, at.FailingSince = true, cmp.Or(at.FailingSince, new(m.stamp()))
		return retrying(s, err).Limited(patience, at.FailingSince.Time, m.now)
	}
	at.FailingSince = nil
	if out.Result == ResultBusy && s.deadline > 0 {
		return out.Limited(s.deadline, at.Since.Time, m.now)
	}
	return out
}

func retrying(s step, err error) Outcome {
	if apierrors.IsConflict(err) {
		return Busy("%s", s.doing).Within(QuickPoll / 10)
	}
	return Busy("%s; trying again after: %v", s.doing, err).Because(v1alpha1.ReasonAPIError).Within(2 * QuickPoll)
}

// advance moves the list's place as a step's outcome says, and walks on if it can.
func (m *machine) advance(s step, out Outcome) Decision {
	out.Reason = cmp.Or(out.Reason, s.reason)
	if out.Result == ResultFailed && s.lenient {
		m.note("%s: %s", m.describePlace(), out.Message)
		out = Done
	}
	switch out.Result {
	case ResultBusy, ResultHeld, ResultFailed:
		return m.stopAt(out)
	case ResultDone:
		m.signal(s.onDone)
		// Steps that may be tried again and again, such as a drain, are no progress.
		if m.seen.walking != nodeList || m.phase().Committed() && !m.phase().Leaving() && m.place().Job != "" {
			m.markProgress()
		}
		steps := m.steps()
		following := locate(steps, s.name) + 1
		if following == len(steps) {
			return m.stopAt(Done)
		}
		*m.place() = v1alpha1.Step{Name: steps[following].name}
	case ResultLeave:
		m.putBack(m.node())
	case ResultYield:
		m.move(m.node(), Yield)
		*m.place() = v1alpha1.Step{}
	default:
		name := m.destination(s, out.Result)
		if name == "" {
			return m.stopAt(Failed(v1alpha1.ReasonStepFailed, "the step ended with the result %q, which leads nowhere", out.Result))
		}
		*m.place() = v1alpha1.Step{Name: name}
	}
	return m.walk()
}

// destination is every jump that a list can make.
func (m *machine) destination(from step, result Result) string {
	switch result {
	case ResultPlanBlocked:
		return stepPlan
	case ResultMinorsBehind:
		return stepCatchUp
	case ResultNodesWaiting:
		if from.name == stepSucceed && runstate.HasHooks(&m.run.Spec, v1alpha1.AfterRun) {
			// What those hooks took down is set up again for the node that has joined.
			return string(v1alpha1.BeforeRun)
		}
		return stepControlPlane
	case ResultTryAgain:
		return stepPools
	case ResultUncordoned:
		return stepCordon
	case ResultSnapshotStale:
		if from.does == CreateReplacement {
			return runstate.StepSnapshot
		}
		return stepSnapshotAgain
	case ResultReplacementUnready:
		return stepJoin
	}
	return ""
}

func (m *machine) describePlace() string {
	if m.seen.walking == nodeList {
		return m.node().Name + " " + m.place().Name
	}
	return m.place().Name
}
