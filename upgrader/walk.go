package upgrader

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// task is a pass at one place in one list of steps.
type task struct {
	*pass

	at *v1alpha1.Step
	// node is the step's node, if it has one, and state what the status holds of it.
	node  *corev1.Node
	state *v1alpha1.ActiveNode
	// gone means that the Node has been deleted, and node holds only its name.
	gone bool
}

// walk does steps until one is not done, and returns that one's outcome. It
// returns done at the end of the list. The list is made afresh after each step,
// since what a step finds decides which others are due.
func (t *task) walk(ctx context.Context, list func() []step) (outcome, error) {
	for {
		steps := list()
		current, due := firstDue(steps[locate(steps, t.at.Name):])
		if !due {
			return done, nil
		}
		if current.name != t.at.Name || t.at.Since.IsZero() {
			if err := t.begin(ctx, current); err != nil {
				return outcome{}, err
			}
		}

		switch out := t.attempt(ctx, current); out.result {
		case resultDone:
			// Steps that may be tried again and again, such as a drain, are no progress.
			if t.state == nil || (t.state.Committed && !t.state.Leaving && t.at.Job != "") {
				markProgress(&t.run.Status, stamp())
			}
			steps = list()
			following := locate(steps, current.name) + 1
			if following == len(steps) {
				return done, nil
			}
			*t.at = v1alpha1.Step{Name: steps[following].name}
		case resultJump:
			*t.at = v1alpha1.Step{Name: out.next}
		case resultLeave:
			putBack(t.state)
		default:
			return out, nil
		}
	}
}

// begin stores a step as the current one before it acts.
func (t *task) begin(ctx context.Context, s step) error {
	status := &t.run.Status
	status.Attempts++
	if t.at.Name != s.name {
		t.at.After = ""
	}
	*t.at = v1alpha1.Step{Name: s.name, Since: stamp(), Attempt: status.Attempts, After: t.at.After}
	starting := busy("%s", s.doing)
	starting.reason = s.reason
	if t.state == nil {
		return t.save(ctx, starting)
	}
	t.state.Message, starting.node = starting.message, t.state.Name
	if err := t.save(ctx, starting); err != nil {
		return err
	}
	// The step before may have changed the node.
	return t.readNode(ctx)
}

// readLiveNode returns nil if there is no Node of that name.
func (r *reconciler) readLiveNode(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := r.live.Get(ctx, client.ObjectKey{Name: name}, node); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading node %s: %w", name, err)
	}
	return node, nil
}

func (t *task) readNode(ctx context.Context) error {
	node, err := t.readLiveNode(ctx, t.state.Name)
	if err != nil {
		return err
	}
	if t.gone = !isSame(node, t.state); t.gone {
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: t.state.Name, UID: t.state.UID}}
	}
	t.node = node
	return nil
}

// attempt does a step once, and applies the rules that hold for every step.
func (t *task) attempt(ctx context.Context, s step) outcome {
	out, interrupted := t.interruption(s)
	var err error
	if !interrupted {
		out, err = s.do(t, ctx)
	}
	out = t.applyDeadlines(s, out, err)
	if out.result == resultFailed && s.lenient {
		t.note("%s: %s", t.place(), out.message)
		return done
	}
	out.reason = cmp.Or(out.reason, s.reason)
	return out
}

// interruption is what takes the place of a node's step, if anything does.
func (t *task) interruption(s step) (outcome, bool) {
	switch node := t.state; {
	case node == nil:
	case t.isLost() && !orderedOut(t.run, node.Name):
		// The next pass begins by failing the run.
		return busy("its Node was deleted").within(quickPoll / 10), true
	case node.Leaving:
	case t.isLost():
		node.Committed = true
		return leave, true
	case !node.Committed && (t.gone || beingRemoved(t.node)), !s.atomic && mustLeave(t.run, node):
		return leave, true
	}
	return outcome{}, false
}

// applyDeadlines ends a step that has been busy for too long, or whose requests
// keep failing. One error ends nothing: it may be the first after a long absence of the API server.
func (t *task) applyDeadlines(s step, out outcome, err error) outcome {
	spec := &t.run.Spec
	patience := verifyTimeout(spec)
	if s.lenient && (aborting(t.run) || spec.Retries > t.run.Status.Retries) {
		patience = briefWait(spec)
		s.deadline = min(s.deadline, patience)
	}
	if err == nil {
		t.at.FailingSince = nil
		if out.result == resultBusy && s.deadline > 0 && t.left(s.deadline) <= 0 {
			return out.overdue(s.deadline)
		}
		return out
	}
	t.interrupted = true
	t.at.FailingSince = cmp.Or(t.at.FailingSince, new(stamp()))
	return bound(retrying(s, err), t.at.FailingSince.Time, patience)
}

func retrying(s step, err error) outcome {
	if apierrors.IsConflict(err) {
		return busy("%s", s.doing).within(quickPoll / 10)
	}
	out := busy("%s; trying again after: %v", s.doing, err).within(2 * quickPoll)
	out.reason = v1alpha1.ReasonAPIError
	return out
}

// left is what remains of d, counted from the start of the step. That time is
// stored in whole seconds, so one is added: no wait may come out short.
func (t *task) left(d time.Duration) time.Duration {
	return time.Until(t.at.Since.Add(d + time.Second))
}

// place names the step for a person.
func (t *task) place() string {
	if t.node == nil {
		return t.at.Name
	}
	return t.node.Name + " " + t.at.Name
}

// stamp is the time as the API server will store it.
func stamp() metav1.Time { return metav1.Now().Rfc3339Copy() }
