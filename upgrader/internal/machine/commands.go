package machine

import (
	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
)

// applyCommands does what the spec asks of a run that has failed or is backing off.
func (m *machine) applyCommands() (retried bool) {
	run, status := m.run, m.status
	if runstate.Aborting(run) && status.AbortTime == nil {
		status.AbortTime = new(m.stamp())
	}
	// A retry waits for the undo list, which stops the Job that it would otherwise run beside.
	retry := run.Spec.Retries > status.Retries && (status.Failure == nil || (status.Undo != nil && status.Undo.Name == runstate.StepAwaitRepair))
	if retry {
		status.Retries = run.Spec.Retries
	}

	if status.Backoff != nil && (retry || runstate.Skipped(run, status.Backoff.Node)) {
		status.Backoff = nil
	}
	if runstate.Aborting(run) && status.Undo != nil && group(status.Undo.Name) == string(v1alpha1.BeforeRun) {
		// What these hooks have set up must be cleaned up again.
		status.Undo = nil
	}
	if status.Failure == nil || runstate.Aborting(run) {
		return retry
	}
	if retry {
		for i := range status.Active {
			m.retry(&status.Active[i])
		}
	}
	if retry || runstate.Skipped(run, status.Failure.Node) {
		m.resume()
	}
	return retry
}

// resume clears the failure, or moves it on to the next node that has failed too.
func (m *machine) resume() {
	status := m.status
	solved := status.Failure
	status.Failure = nil
	m.markProgress()
	for _, node := range status.Active {
		if runstate.PhaseOf(&node).Failed() && node.Name != solved.Node {
			status.Failure = &v1alpha1.Failure{
				Step: node.Step.Name, Node: node.Name, Job: node.Step.Job,
				Reason: v1alpha1.ReasonStepFailed, Message: node.Message, Time: m.stamp(),
			}
			return
		}
	}
}
