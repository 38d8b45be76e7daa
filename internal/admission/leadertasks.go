package admission

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	taskInterval = 5 * time.Second
	// taskRest keeps a busy cluster from causing a write for each of its changes.
	taskRest    = 100 * time.Millisecond
	taskRetry   = time.Second
	taskTimeout = 15 * time.Second
)

// runLeaderTasks does the leader's tasks until ctx ends. No decision waits for them.
func (a *Admitter) runLeaderTasks(ctx context.Context) error {
	var tasks sync.WaitGroup
	start := func(task func(context.Context) error, pause func() time.Duration) {
		tasks.Go(func() { a.repeat(ctx, a.Subscribe(), pause, task) })
	}
	start(a.guardDeletes, func() time.Duration { return 0 })
	start((&publisher{admitter: a}).publish, a.writePause)
	start(a.Sweep, a.writePause)
	start(a.clearBreakGlass, a.batchPause)
	start(a.clearContainments, a.batchPause)
	tasks.Go(func() { a.followNodes(ctx) })
	tasks.Wait()
	return nil
}

func (a *Admitter) batchPause() time.Duration { return kube.BatchPause(len(a.Collector.Nodes())) }

func (a *Admitter) writePause() time.Duration {
	_, snapshot := a.View(nil)
	return kube.WritePause(len(snapshot.Slots))
}

// repeat runs task after each change, and now and then without one.
func (a *Admitter) repeat(ctx context.Context, changes <-chan struct{}, pause func() time.Duration, task func(context.Context) error) {
	failing := false
	for ctx.Err() == nil {
		started := time.Now()
		err := a.attempt(ctx, task)
		if err != nil && !failing && ctx.Err() == nil {
			a.reporter.log.Error(err, "Will keep trying")
		}
		if failing = err != nil; failing {
			_ = sleep.For(ctx, taskRetry)
			continue
		}
		// Resting as long again keeps a large or slow write from hogging the API server.
		_ = sleep.For(ctx, max(taskRest, time.Since(started), pause()))
		_ = sleep.Until(ctx, changes, taskInterval)
	}
}

func (a *Admitter) attempt(ctx context.Context, task func(context.Context) error) error {
	if !a.synced.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	return task(ctx)
}

// followNodes has the next pass come soon while a drain is under way, since nothing tells us when a pod goes.
func (a *Admitter) followNodes(ctx context.Context) {
	changes := a.subscribe()
	soon := time.AfterFunc(0, changes.Send)
	defer soon.Stop()
	pause := func() time.Duration { return max(a.batchPause(), a.writePause()) }
	a.repeat(ctx, changes, pause, func(ctx context.Context) error {
		isBusy, err := a.follower.Pass(ctx)
		if isBusy {
			soon.Reset(time.Second)
		}
		return err
	})
}

func (a *Admitter) guardDeletes(ctx context.Context) error {
	_, err := a.opts.Configurations.GuardDeletes(ctx, a)
	return err
}

// clearBreakGlass takes the annotation off, so that the same reason can serve twice.
func (a *Admitter) clearBreakGlass(ctx context.Context) error {
	var errs []error
	for _, node := range a.Collector.Nodes() {
		if node.Annotations[kube.BreakGlassAnnotation] == "" {
			continue
		}
		isHeld := a.isHeld(node)
		if node.Spec.Unschedulable && !isHeld {
			// The drain must go on without the annotation, and who broke the glass is not known.
			if _, err := a.Store.BeginDrain(ctx, gates.Request{User: slots.Anybody, Node: gates.NodeOf(node)}); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		// The version has each use reported once, and no later one removed.
		switch err := kube.RemoveAnnotations(ctx, a.client, node.Name, node.ResourceVersion, kube.BreakGlassAnnotation); {
		case err == nil:
			a.reporter.breakGlassUsed(node, gates.Cordoned(node, a.opts.DrainTaints), isHeld)
		case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
			errs = append(errs, fmt.Errorf("removing %s from %s: %w", kube.BreakGlassAnnotation, node.Name, err))
		}
	}
	return errors.Join(errs...)
}

// isHeld is true of a node that is claimed or contained.
func (a *Admitter) isHeld(node *corev1.Node) bool {
	_, snapshot := a.View(nil)
	_, isContained := kube.ContainmentOf(node)
	return isContained || len(snapshot.Slots[node.Name].Claims) > 0
}

// clearContainments removes what kubectl uncordon leaves, so that the node's next cordon is not taken for one.
func (a *Admitter) clearContainments(ctx context.Context) error {
	var errs []error
	for _, node := range a.Collector.Nodes() {
		if node.Annotations[kube.ContainedByAnnotation] == "" || node.Spec.Unschedulable {
			continue
		}
		if err := kube.RemoveAnnotations(ctx, a.client, node.Name, node.ResourceVersion, kube.ContainmentAnnotations...); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("ending the containment of %s: %w", node.Name, err))
		}
	}
	return errors.Join(errs...)
}
