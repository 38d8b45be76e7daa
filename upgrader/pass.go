package upgrader

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// pass is one look at one run.
type pass struct {
	*reconciler
	fleet

	// stored is the status as the API server has it.
	stored *v1alpha1.ClusterUpgradeStatus
	// watched names the Jobs whose outcome a step still needs.
	watched []string
	// interrupted means that a step met an error.
	interrupted bool
}

func newPass(r *reconciler, run *v1alpha1.ClusterUpgrade, nodes []corev1.Node) *pass {
	return &pass{reconciler: r, fleet: newFleet(run, nodes), stored: run.Status.DeepCopy()}
}

// advance moves the nodes, then the run, and returns how soon to look again.
func (p *pass) advance(ctx context.Context) (time.Duration, error) {
	if out, err := p.retakeTurn(ctx); err != nil {
		return 0, err
	} else if out.result != resultDone {
		return out.wake, p.save(ctx, out)
	}
	if err := p.noticeLosses(ctx, takeOrders(p.run)); err != nil {
		return 0, err
	}
	nodes, err := p.advanceNodes(ctx)
	if err != nil {
		return 0, err
	}
	out, err := p.advanceRun(ctx, nodes)
	if err != nil {
		return 0, err
	}
	for _, node := range nodes {
		out = out.within(node.wake)
	}
	if err := p.save(ctx, headline(out, nodes)); err != nil {
		return 0, err
	}
	switch status := &p.run.Status; {
	case status.Phase.Ended():
		return atOnce, nil
	case status.Failure != nil || status.Undo != nil || p.run.Spec.Paused || p.interrupted:
		// Some steps have not said which Jobs they still need.
		return out.wake, nil
	}
	return out.wake, p.pruneJobs(ctx, p.run, p.watched)
}

// advanceNodes returns the outcome of each node that is still moving.
func (p *pass) advanceNodes(ctx context.Context) ([]outcome, error) {
	var moving []outcome
	status := &p.run.Status
	for i := 0; i < len(status.Active); {
		t := &task{pass: p, at: &status.Active[i].Step, state: &status.Active[i]}
		if err := t.readNode(ctx); err != nil {
			return nil, err
		}
		if needsSlot(t.state) {
			// A refusal or an error here stops nothing. The steps that depend on the slot ask again.
			_, _ = t.keepSlot(ctx)
		}
		if t.state.Failed {
			t.noticeRepair(ctx)
		}
		if !mayMove(p.run, t.state) {
			i++
			continue
		}
		out, err := t.walk(ctx, t.nodeSteps)
		if err != nil {
			return nil, err
		}
		if out.result == resultDone {
			p.finish(i)
			continue
		}
		t.state.Message = bounded(out.message, maxNodeMessage)
		out.node = t.state.Name
		if out.result == resultFailed {
			t.fail(out)
		}
		moving = append(moving, out)
		i++
	}
	return moving, nil
}

// finish takes a node that has reached the end of its list out of the active ones.
func (p *pass) finish(i int) {
	status := &p.run.Status
	node := status.Active[i]
	if node.Replacement != "" && !isSame(p.nodeNamed(node.Name), &node) {
		handOver(status, node)
	}
	if !node.Leaving {
		finished := node.UID
		if replacement := p.nodeNamed(node.Replacement); replacement != nil {
			finished = replacement.UID
		}
		status.Done = nodeSet(status.Done).with(finished)
		if onLastHop(p.run) {
			status.RebootDue = nameSet(status.RebootDue).without(node.Name)
		}
		p.forgetUnverified(node.Name)
		markProgress(status, stamp())
	}
	// A canary that did not survive needs its soak and approval most of all.
	if node.Committed {
		status.LastPool = node.Pool
	}
	status.Active = slices.Delete(status.Active, i, i+1)
}

func (p *pass) advanceRun(ctx context.Context, moving []outcome) (outcome, error) {
	status := &p.run.Status
	stopping := aborting(p.run) || status.Failure != nil || status.Undo != nil
	switch {
	case len(moving) > 0 && (stopping || p.run.Spec.Paused):
		return busy("stopping"), nil
	case stopping:
		return p.undo(ctx)
	case p.run.Spec.Paused:
		return held(v1alpha1.ReasonPaused, "paused with no node in maintenance; go on with: nodegate resume %s", p.run.Name), nil
	}
	t := &task{pass: p, at: &status.Step}
	out, err := t.walk(ctx, t.runSteps)
	if out.result == resultFailed {
		t.fail(out)
	}
	return out, err
}

func (p *pass) undo(ctx context.Context) (outcome, error) {
	status := &p.run.Status
	if status.Undo == nil {
		status.Undo = &v1alpha1.Step{}
	}
	t := &task{pass: p, at: status.Undo}
	out, err := t.walk(ctx, t.undoSteps)
	switch {
	case err != nil:
		return outcome{}, err
	case out.result == resultFailed:
		t.fail(out)
		status.Undo = nil
	case out.result == resultDone:
		status.Undo = nil
		out = busy("going on").within(atOnce)
		out.reason = v1alpha1.ReasonPreparing
	}
	return out, nil
}

// save is the one place that writes the status. Events and notifications follow
// the write, so a restart repeats none.
func (p *pass) save(ctx context.Context, out outcome) error {
	p.summarise(out, stamp())
	if equality.Semantic.DeepEqual(p.stored, &p.run.Status) {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// A shutdown must not cut off the reply to a write that was stored: its news would be lost.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	// The reply is decoded into a copy, because tasks point into our status.
	sent := p.run.DeepCopy()
	if err := p.live.Status().Update(ctx, sent); err != nil {
		return fmt.Errorf("storing the status: %w", err)
	}
	p.run.ResourceVersion = sent.ResourceVersion
	p.announce(announcements(p.stored, p.run))
	p.stored = p.run.Status.DeepCopy()
	return nil
}

// note records something that a person should know once the run is over.
func (p *pass) note(format string, args ...any) {
	const maxNotes = 20
	notes, text := &p.run.Status.Notes, bounded(fmt.Sprintf(format, args...), maxNodeMessage)
	if !slices.Contains(*notes, text) {
		*notes = append((*notes)[max(0, len(*notes)+1-maxNotes):], text)
	}
}
