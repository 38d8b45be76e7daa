package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// plan is a verdict, with what it takes to act on it.
type plan struct {
	Verdict
	pod     *corev1.Pod
	budgets []*policyv1.PodDisruptionBudget
	peers   []*corev1.Pod // of its workload and under its budgets, if those hold it

	ask      bool // for its eviction, even if that will be refused: operators listen for it
	step     step
	failure  surgeRecord // for stepUndoSurge to leave behind
	reviewAt time.Time   // when the verdict changes with nothing but time

	answer answer
	err    error
}

func (p plan) is(state State, reason Reason, message, remedy string) plan {
	p.State, p.Reason, p.Message, p.Remedy = state, reason, message, remedy
	return p
}

func (p plan) remains() bool { return p.State != Skipped && p.State != Gone }

// survey makes a plan for each pod on the node, and changes nothing.
func (d *drainer) survey(ctx context.Context, node *corev1.Node) ([]plan, error) {
	pods, err := d.read.podsOn(ctx, d.node)
	if err != nil {
		return nil, err
	}
	// A surged pod has the first claim on the room that it made in its budget.
	sortFirst(pods, isDetached)

	now := time.Now()
	d.opts.Started = cmp.Or(d.opts.Started, startOfDrain(node, now))
	plans := make([]plan, len(pods))
	for i, pod := range pods {
		plans[i] = triage(pod, node, d.opts, d.isLate(pod, node), now)
	}
	if !slices.ContainsFunc(plans, func(p plan) bool { return p.State == Evicting }) {
		return plans, nil
	}
	return plans, d.weighBudgets(ctx, plans, now)
}

func (d *drainer) weighBudgets(ctx context.Context, plans []plan, now time.Time) (err error) {
	var budgets []*policyv1.PodDisruptionBudget
	if !d.opts.DisableEviction {
		if budgets, err = d.read.budgets(ctx, ""); err != nil {
			return err
		}
	}
	for i, p := range plans {
		switch {
		case p.State != Evicting:
		case d.opts.DisableEviction:
			plans[i] = p.is(Deleting, "", "is deleted without regard to any budget", "")
		default:
			if plans[i], err = judgeBudgets(ctx, d.read, p, budgets, d.opts, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// startOfDrain stands in for Options.Started. It is zero if nothing tells.
func startOfDrain(node *corev1.Node, now time.Time) time.Time {
	if node.Spec.Unschedulable {
		return cordonedAt(node)
	}
	return now
}

// isLate reports whether the pod came after the drain began.
func (d *drainer) isLate(pod *corev1.Pod, node *corev1.Node) bool {
	if d.arrivedLate != nil {
		return d.arrivedLate(pod)
	}
	return node.Spec.Unschedulable && !d.opts.Started.IsZero() && pod.CreationTimestamp.After(d.opts.Started)
}

// holdCritical keeps system-critical pods, such as DNS and storage drivers,
// until the others have gone: those may need them to shut down. They do not wait
// for a pod that an operator guards, which may be serving their volumes and so
// be waiting for them.
func holdCritical(plans []plan) {
	goesFirst := func(p plan) bool { return p.remains() && !isCritical(p.pod) && p.Reason != ReasonOperatorGuard }
	if !slices.ContainsFunc(plans, goesFirst) {
		return
	}
	for i, p := range plans {
		if p.ask && p.remains() && isCritical(p.pod) && !isDetached(p.pod) {
			plans[i].ask = false
			if p.State != Blocked {
				plans[i] = plans[i].is(Waiting, ReasonCritical, "is system-critical, so it goes last", "")
			}
		}
	}
}

// sortFirst moves the items that match to the front, in their order.
func sortFirst[T any](items []T, first func(T) bool) {
	var front, back []T
	for _, item := range items {
		if first(item) {
			front = append(front, item)
		} else {
			back = append(back, item)
		}
	}
	copy(items, append(front, back...))
}
