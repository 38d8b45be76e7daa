package upgrader

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/jobs"
	"github.com/nodegate/nodegate/internal/maintenance"
)

func (p *pass) cordonOwner() string { return maintenance.CordonOwner(p.run.Name) }

func (t *task) takeOutOfService(ctx context.Context) (outcome, error) {
	return t.firstObjection(ctx, (*task).stillWanted, (*task).confirmSlot, (*task).reconsider, (*task).noneLost, (*task).recordMoving, (*task).cordon)
}

func (t *task) cordon(ctx context.Context) (outcome, error) {
	return done, drain.Cordon(ctx, t.clientset, t.node.Name, t.cordonOwner())
}

func (t *task) drain(ctx context.Context) (outcome, error) {
	if out, err := t.keepOldNode(ctx); err != nil || out.result != resultDone {
		return out, err
	}
	options := t.drainOptions()
	options.Started = t.at.Since.Time
	result, err := drain.Pass(ctx, t.clientset, t.node.Name, options)
	timeout := t.run.Spec.Drain.Deadline()
	switch {
	case errors.Is(err, drain.ErrNotCordoned):
		return t.backOff("someone uncordoned the node during its drain"), nil
	case err != nil && t.left(timeout) <= 0:
		return t.backOff(fmt.Sprintf("not drained within %s: %v", timeout, err)), nil
	case err != nil:
		return outcome{}, err
	case result.Done:
		out, err := t.firstObjection(ctx, (*task).confirmSlot, (*task).reconsider)
		t.state.Committed = t.state.Committed || err == nil && out.result == resultDone
		return out, err
	case t.left(timeout) <= 0:
		return t.backOff(fmt.Sprintf("not drained within %s: %s", timeout, result.Summary())), nil
	}
	out := busy("%s", result.Summary())
	// Most drains are over in moments. One that is not will keep.
	longest := busyPoll
	if len(result.In(drain.Surging)) > 0 {
		// From when the replacement is Ready until our eviction, the budget has a pod to spare.
		longest = quickPoll / 2
	}
	out.wake = max(result.RetryAfter, min(time.Since(t.at.Since.Time)/10+quickPoll/10, longest))
	return out, nil
}

// backOff puts the node back. Nothing on its host has changed, so this is a wait and no failure.
func (t *task) backOff(why string) outcome {
	until := stamp().Add(t.run.Spec.Drain.RetryAfter.Or(30 * time.Minute))
	t.run.Status.Backoff = &v1alpha1.Backoff{Node: t.node.Name, Until: metav1.NewTime(until), Message: bounded(why, maxMessage)}
	return leave
}

func (p *pass) drainOptions() drain.Options {
	spec := p.run.Spec.Drain
	options := drain.Options{
		OnBlocked:          []drain.Action{drain.Surge},
		Force:              spec.Force,
		DeleteEmptyDirData: spec.DeleteEmptyDirData == nil || *spec.DeleteEmptyDirData,
		WaitForVolumes:     true,
		Leave:              p.stays,
	}
	if len(spec.OnBlocked) > 0 {
		options.OnBlocked = nil
		for _, action := range spec.OnBlocked {
			options.OnBlocked = append(options.OnBlocked, drain.Action(action))
		}
	}
	return options
}

// stays is true of the pods of finished Jobs, for the sake of their reports and logs.
func (p *pass) stays(pod *corev1.Pod) bool {
	return pod.Namespace == p.namespace && pod.Labels[v1alpha1.RunLabel] != "" && !jobs.Alive(*pod)
}

// uncordon undoes what the run set on the node, and nothing else.
func (t *task) uncordon(ctx context.Context) (outcome, error) {
	if holder := t.otherHolder(); holder != "" && drain.CordonOwner(t.node) == t.cordonOwner() && !orderedOut(t.run, t.state.Name) {
		// A rule that only warns has let them in, and they count on the node being empty.
		return held(v1alpha1.ReasonGatesClosed, "stays cordoned while %s", holder).within(busyPoll), nil
	}
	err := t.editNode(ctx, t.node, func(node *corev1.Node) {
		returnToLoadBalancers(node)
		// A node that is put back is still outdated.
		if !t.state.Leaving {
			untaint(node)
		}
	})
	if err != nil {
		return outcome{}, err
	}
	if t.node.Spec.Unschedulable && drain.CordonOwner(t.node) != t.cordonOwner() {
		t.note("%s stays cordoned, because someone else cordoned it", t.node.Name)
	}
	return done, drain.Uncordon(ctx, t.clientset, t.node.Name, t.cordonOwner())
}
