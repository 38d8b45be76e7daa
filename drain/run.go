package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	// settleTime lets pods land that the scheduler chose just before the cordon.
	settleTime = 250 * time.Millisecond
	// batchTime gathers a burst of watch events into one pass.
	batchTime = 10 * time.Millisecond
	// errorPause is the wait after a pass that failed for a reason that may pass.
	errorPause = time.Second
	// undoTime is how long each half of the undo may take beyond the deadline.
	undoTime = 10 * time.Second
)

// Run cordons the node and blocks until it is empty or ctx ends. It wakes on
// watches, and keeps trying while the API server is unreachable.
//
// The result lists every pod that Run saw, those that left as [Gone]. On any
// error Run has undone its surges and lifted its cordon, or the one that a killed
// Run of the same [Options.Owner] left; if it could not, the error wraps
// [ErrNotUndone]. Any other cordon stays, also that of an earlier Run that
// succeeded. The error wraps [ErrBlocked] if the deadline passed with pods left.
//
// Nothing is evicted while a pod is [Blocked]. Run then waits for the remedy,
// unless that is [Options.Force] or [Options.DeleteEmptyDirData].
func Run(ctx context.Context, client kubernetes.Interface, node string, opts Options) (Result, error) {
	opts.Started, opts.SkipImpact = time.Now(), opts.SkipImpact || opts.Progress == nil
	d, err := newDrainer(client, node, opts)
	if err != nil {
		return Result{Node: node}, err
	}
	ctx, stopWatches := context.WithCancel(ctx)
	defer stopWatches()
	d.read.changed = sleep.NewSignal()
	d.lease = runLease

	r := &run{drainer: d, result: Result{Node: node}}
	if err := r.prepare(ctx); err != nil {
		return r.result, err
	}
	if err = cordon(ctx, client, node, d.opts.Owner, new("true")); err == nil {
		err = r.loop(ctx)
	} else if kube.IsDenial(err) {
		err = fmt.Errorf("%w: %w", ErrBlocked, err)
	}
	if err != nil {
		err = errors.Join(err, r.undo(ctx))
	}
	return r.result, err
}

type run struct {
	*drainer
	result Result
}

func (r *run) prepare(ctx context.Context) error {
	r.arrivedLate = func(*corev1.Pod) bool { return false }
	f := newForecaster(ctx, r.client, Series{Turns: [][]string{{r.node}}}, r.opts)
	defer f.survey.stop()
	r.startWatches(ctx)
	results, err := f.finish(ctx, f.nodes[0].read(ctx, r.drainer))
	if err != nil {
		return err
	}
	forecast := results[0]
	forecast.Done = false // Even an empty node has yet to be cordoned.
	r.report(forecast)
	if len(forecast.In(Blocked)) == 0 {
		r.line = f.nodes[0].line
	}
	r.arrivedLate = func(pod *corev1.Pod) bool { return !forecast.has(pod.UID) }
	var needConsent []Verdict
	for _, pod := range forecast.Pods {
		if pod.Reason == ReasonUnmanaged || pod.Reason == ReasonEmptyDir {
			needConsent = append(needConsent, pod)
		}
	}
	if len(needConsent) > 0 {
		return fmt.Errorf("%w before the cordon: %s", ErrBlocked, firstFew(needConsent, "; "))
	}
	return nil
}

// startWatches begins those of every drain together, as each may wait 100 ms for the API server's cache. A later read meets any error again.
func (r *run) startWatches(ctx context.Context) {
	_ = inParallel(ctx, []func() error{
		func() error { _, err := r.read.node(ctx, r.node); return err },
		func() error { _, err := r.read.podsOn(ctx, r.node); return err },
		func() error { _, err := r.read.pdbs(ctx, ""); return err },
	}, func(read func() error) error { return read() })
}

func (r *run) loop(ctx context.Context) error {
	settled := time.Now().Add(settleTime)
	for {
		result, err := r.pass(ctx)
		if err == nil && result.Done {
			_ = sleep.For(ctx, time.Until(settled))
			result.Done, err = r.nothingUnseen(ctx, result)
		}
		if err == nil && result.Done {
			err = unmarkNode(ctx, r.client, r.node, drainingAnnotation, lineAnnotation)
		}
		switch {
		case err == nil:
			r.report(result)
			if result.Done {
				return nil
			}
			r.awaitChange(ctx, result.RetryAfter)
		case ctx.Err() != nil:
			err = nil
		case errors.Is(err, ErrNotCordoned):
			if err = r.awaitCordon(ctx, settled); err != nil {
				return err
			}
		case kube.IsUnauthorized(err), apierrors.IsNotFound(err):
			return err
		default:
			_ = sleep.For(ctx, errorPause)
		}
		if ctx.Err() != nil {
			return r.interrupted(ctx, err)
		}
	}
}

// awaitCordon tells a watch cache that lags from a person who has uncordoned.
func (r *run) awaitCordon(ctx context.Context, settled time.Time) error {
	if time.Now().Before(settled) {
		_ = sleep.For(ctx, batchTime)
		return nil
	}
	if node, err := liveReader(r.client).node(ctx, r.node); err == nil && !node.Spec.Unschedulable {
		return fmt.Errorf("%w any more: someone uncordoned %s", ErrNotCordoned, r.node)
	}
	_ = sleep.For(ctx, settleTime)
	return nil
}

// nothingUnseen checks, past the watch cache, that no other pod has reached the node.
func (r *run) nothingUnseen(ctx context.Context, result Result) (bool, error) {
	pods, err := liveReader(r.client).podsOn(ctx, r.node)
	return err == nil && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !result.has(pod.UID) }), err
}

func (r *run) awaitChange(ctx context.Context, retryAfter time.Duration) {
	if retryAfter > 0 {
		r.workers = max(1, r.workers/2)
	}
	_ = sleep.For(ctx, cmp.Or(retryAfter, batchTime))
	_ = sleep.Until(ctx, r.read.changed, time.Until(r.nextPass))
}

// report adds the pods that have left and the forecast's impacts, and passes on any news.
func (r *run) report(result Result) {
	for _, pod := range r.result.Pods {
		if i := slices.IndexFunc(result.Pods, func(now Verdict) bool { return now.UID == pod.UID }); i >= 0 {
			result.Pods[i].Impact, result.Pods[i].ImpactReason = pod.Impact, pod.ImpactReason
			continue
		}
		if pod.State != Gone {
			pod.State, pod.Reason, pod.Message, pod.Remedy = Gone, "", "has left", ""
			if last := r.attempts[pod.UID]; last.answer == accepted {
				pod.Budgets, pod.Reason, pod.Message = last.verdict.Budgets, last.verdict.Reason, last.verdict.Message
			}
		}
		result.Pods = append(result.Pods, pod)
	}
	result.sort()
	news := !reflect.DeepEqual(result, r.result)
	r.result = result
	if news && r.opts.Progress != nil {
		result.Pods = slices.Clone(result.Pods)
		r.opts.Progress(result)
	}
}

func (r *run) interrupted(ctx context.Context, lastFailure error) error {
	switch {
	case lastFailure != nil:
		return fmt.Errorf("%w after: %w", ctx.Err(), lastFailure)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%w (%w): %s", ErrBlocked, ctx.Err(), r.result.Summary())
	}
	return ctx.Err()
}

// undo ends the surges first: a replacement that is still Pending would land on
// the node as soon as it is uncordoned.
func (r *run) undo(ctx context.Context) error {
	err := errors.Join(
		retryUndo(ctx, func(ctx context.Context) error { return UndoSurges(ctx, r.client, r.node) }),
		retryUndo(ctx, func(ctx context.Context) error { return uncordon(ctx, r.client, r.node, r.opts.Owner, true) }),
	)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotUndone, err)
	}
	return nil
}

// retryUndo tries for undoTime, even though ctx has ended.
func retryUndo(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTime)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil || kube.IsUnauthorized(err) {
			return err
		}
		if sleep.For(ctx, firstRetry) != nil {
			return err
		}
	}
}
