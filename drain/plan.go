package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/kube"
)

// plan is a verdict, with what it takes to act on it.
type plan struct {
	Verdict
	pod   *corev1.Pod
	pdbs  []*policyv1.PodDisruptionBudget
	peers []*corev1.Pod // of its workload and under its PDBs, if those hold it
	// missingHealthy is how many of the evictions that its PDB allows are owed to a workload with no pod.
	missingHealthy int32

	ask      bool // for its eviction, even if that will be refused: operators listen for it
	step     step
	reviewAt time.Time // when the verdict changes with nothing but time
	returned bool      // to the node, in spite of the cordon
	goesLast bool      // under its PDB, because it has no other node
	// mayBlock is set while it is too early to tell whether the pod blocks the drain, as when its surge has yet to find a node.
	mayBlock bool

	record     surgeRecord           // for the steps of a surge to write
	deployment metav1.OwnerReference // for a surge to make the pod's controller
	givenUp    bool                  // its surge is undone for another pod's sake

	answer answer
	err    error
}

func (p plan) is(state State, reason Reason, message, remedy string) plan {
	p.State, p.Reason, p.Message, p.Remedy = state, reason, message, remedy
	return p
}

func (p plan) remains() bool { return p.State != Skipped && p.State != Gone }

func (p plan) surges() bool { return p.step == stepSurge || isSurging(p.pod) && p.State != Deleting }

// planPods makes a plan for each pod on the node, and changes nothing.
func (d *drainer) planPods(ctx context.Context, node *corev1.Node) ([]plan, error) {
	pods, err := d.read.podsOn(ctx, d.node)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	d.opts.Started = cmp.Or(d.opts.Started, startOfDrain(node, now))
	d.keepsDeletedPods = !kube.NodeReady(node) && !kube.HasTaint(node, []string{corev1.TaintNodeOutOfService})
	plans := make([]plan, len(pods))
	for i, pod := range pods {
		plans[i] = initialPlan(pod, node, d.opts, d.isLate(pod, node), now)
	}
	if !slices.ContainsFunc(plans, func(p plan) bool { return p.State == Evicting || p.Reason == ReasonComesBack }) {
		return plans, nil
	}
	if err := d.evaluatePDBs(ctx, plans, now); err != nil {
		return nil, err
	}
	if d.opts.WaitForJobs {
		if err := d.waitForJobs(ctx, plans); err != nil {
			return nil, err
		}
	}
	return plans, d.keepServing(ctx, plans, now)
}

func (d *drainer) evaluatePDBs(ctx context.Context, plans []plan, now time.Time) (err error) {
	var pdbs []*policyv1.PodDisruptionBudget
	if !d.opts.DisableEviction {
		if pdbs, err = d.read.pdbs(ctx, ""); err != nil {
			return err
		}
	}
	for i, p := range plans {
		switch {
		case p.State != Evicting:
		case d.opts.DisableEviction:
			plans[i] = p.is(Deleting, "", "is deleted without regard to any budget", "")
		default:
			if plans[i], err = evaluatePod(ctx, d.read, p, pdbs, d.opts, now); err != nil {
				return err
			}
		}
	}
	if err := evaluateReturned(ctx, d.read, plans, pdbs, now); err != nil {
		return err
	}
	return evaluateTies(ctx, d.read, plans)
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
