package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
)

// Pass takes every step that can be taken now on a cordoned node, and returns
// without waiting for any pod. Call it until the result is Done. It keeps its
// state in the cluster, so any process can make the next call. A pod that is
// held is a verdict, not an error. While any pod is [Blocked], none is evicted.
//
// Each call renews the drain's surges. After three minutes without a call,
// nodegate's controller, if it is installed, undoes them.
//
// To give up, call [UndoSurges] and then [Uncordon].
func Pass(ctx context.Context, client kubernetes.Interface, node string, opts Options) (Result, error) {
	d, err := newDrainer(client, node, opts)
	if err != nil {
		return Result{Node: node}, err
	}
	return d.pass(ctx)
}

// drainer makes one pass for Pass and many for Run. What it remembers saves
// requests; safety never rests on it.
type drainer struct {
	client kubernetes.Interface
	read   *reader
	node   string
	opts   Options

	lease       time.Duration
	workers     int
	attempts    attempts
	line        *line                  // nil until it is known
	arrivedLate func(*corev1.Pod) bool // Run knows; Pass goes by the clock
	nextPass    time.Time              // when the last pass wants another, even if nothing changes
	// keepsDeletedPods is set if the node was dead, and not fenced, at the last look.
	keepsDeletedPods bool
}

func newDrainer(client kubernetes.Interface, node string, opts Options) (*drainer, error) {
	opts, err := opts.withDefaults()
	return &drainer{client: client, read: liveReader(client), node: node, opts: opts, lease: passLease, workers: maxWorkers, attempts: attempts{}}, err
}

func (d *drainer) pass(ctx context.Context) (Result, error) {
	node, err := d.read.node(ctx, d.node)
	if err != nil {
		return Result{Node: d.node}, err
	}
	if !node.Spec.Unschedulable {
		return Result{Node: d.node}, ErrNotCordoned
	}
	plans, err := d.planPods(ctx, node)
	if err != nil {
		return Result{Node: d.node}, err
	}
	if err := d.holdForLine(ctx, node, plans); err != nil {
		return Result{Node: d.node}, err
	}
	holdForBlocked(plans)
	holdTied(plans)
	holdCritical(plans)
	allotDisruptions(plans)
	if err := d.act(ctx, node, plans); err != nil {
		return Result{Node: d.node}, err
	}
	result, err := d.conclude(ctx, plans)
	if err == nil && result.Done && (d.opts.WaitForVolumes || node.Annotations[lineAnnotation] != "") {
		err = unmarkNode(ctx, d.client, d.node, awaitedAnnotation, lineAnnotation)
		result.Done = err == nil
	}
	return result, err
}

// act takes the steps of surges first, since what comes of them may hold the other pods.
func (d *drainer) act(ctx context.Context, node *corev1.Node, plans []plan) error {
	if err := d.renewSurges(ctx, plans); err != nil {
		return err
	}
	var surging, others []*plan
	for i := range plans {
		if plans[i].surges() {
			surging = append(surging, &plans[i])
		} else {
			others = append(others, &plans[i])
		}
	}
	if err := d.actOn(ctx, node, surging); err != nil {
		return err
	}
	holdForBlocked(plans)
	holdForUndecided(plans)
	if err := d.actOn(ctx, node, others); err != nil {
		return err
	}
	d.nextPass = d.attempts.next(plans, time.Now())
	return nil
}

func (d *drainer) actOn(ctx context.Context, node *corev1.Node, plans []*plan) error {
	due := slices.DeleteFunc(plans, func(p *plan) bool { return !p.ask || !d.attempts.due(p, time.Now()) })
	if err := d.noteVolumes(ctx, node, due); err != nil {
		return err
	}
	// On a slow client, pods that can go must not queue behind those that cannot.
	sortFirst(due, func(p *plan) bool { return p.State == Evicting })
	d.askAll(ctx, slices.DeleteFunc(slices.Clone(due), func(p *plan) bool { return p.step.endsSurge() }))

	for _, p := range due {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := d.followUp(ctx, p); err != nil {
			return fmt.Errorf("removing pod %s/%s: %w", p.Namespace, p.Name, err)
		}
	}
	return nil
}

// followUp turns the answer to an eviction into a verdict. Only a refusal by
// the PDB itself leads to a step past it: a webhook's is never bypassed.
func (d *drainer) followUp(ctx context.Context, p *plan) error {
	basis := basisOf(p)
	stepped := p.answer == overPDB && p.step != stepNone && p.step != stepKeepServing || p.step.endsSurge()
	if stepped {
		after, err := d.takeStep(ctx, *p)
		*p = after
		p.err = err
		if p.err != nil || p.State == Terminating {
			p.answer = classify(p.err)
		}
	}
	if p.answer == unauthorized {
		return p.err
	}
	*p = answered(*p)
	d.attempts.note(p, basis, stepped, time.Now())
	return nil
}

func answered(p plan) plan {
	switch {
	case p.State == Gone || p.State == Terminating:
		return p
	case p.answer == accepted && p.State == Deleting && p.step == stepNone:
		return p.is(Terminating, "", "was deleted", "")
	case p.answer == accepted && p.Reason == ReasonSurgeFailed:
		return p.is(Terminating, p.Reason, "was evicted, as "+p.Message, "")
	case p.answer == accepted && p.Reason == ReasonLastReady:
		return p.is(Terminating, p.Reason, "was evicted after a surge", "")
	case p.answer == accepted:
		return p.is(Terminating, "", "was evicted", "")
	case p.answer == namespaceEnding:
		return p.is(Terminating, "", "goes with its namespace, which is being deleted", "")
	case p.answer == overPDB && p.State == Evicting:
		return p.is(Waiting, ReasonBudgetInUse, "its budget allows no eviction for now", "")
	case p.answer == throttled:
		return p.is(Waiting, ReasonThrottled, "the API server is shedding load", "")
	case p.answer == refused:
		return p.is(Waiting, ReasonRefused, "cannot be removed yet: "+oneLine(p.err.Error(), 1000), "")
	}
	return p
}

func (d *drainer) conclude(ctx context.Context, plans []plan) (result Result, err error) {
	result = Result{Node: d.node, Pods: make([]Verdict, len(plans))}
	for i, p := range plans {
		result.Pods[i] = p.Verdict
		if seconds, _ := apierrors.SuggestsClientDelay(p.err); p.answer == throttled {
			result.RetryAfter = max(result.RetryAfter, time.Duration(seconds)*time.Second, time.Second)
		}
	}
	if d.opts.WaitForVolumes && !slices.ContainsFunc(plans, plan.remains) {
		if result.Volumes, err = d.detaching(ctx, plans); err != nil {
			return result, err
		}
	}
	result.sort()
	result.Done = len(result.Remaining())+len(result.Volumes) == 0
	return result, nil
}
