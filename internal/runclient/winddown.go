package runclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	windDownInterval = time.Second / 4
	// removalTime is ample for Helm to remove the controller once the hook has ended.
	removalTime = 20 * time.Second
)

// WindDown aborts every run, tells of each, and waits until none needs the controller. It returns those
// that still do when the time is up. It lists again and again, since a schedule may start a run meanwhile.
func WindDown(ctx context.Context, c client.Client, timeout time.Duration, aborted func(name string)) (Runs, error) {
	runs, err := List(ctx, c)
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	started := time.Now()
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The bound is for a schedule that ticks so often that it leaves no gap.
	for ticks := started.Add(2 * removalTime); ; {
		// Schedules are read first: one stores its next tick only after it has created its run.
		tickNear := time.Now().Before(ticks) && isTickNear(ctx, c)
		// The API server may be what a run is upgrading.
		if latest, err := List(ctx, c); err == nil {
			runs = latest
		}
		open := slices.DeleteFunc(slices.Clone(runs), func(run v1alpha1.ClusterUpgrade) bool {
			// A run that has ended keeps its finalizer until its Jobs are tidied.
			return !runstate.IsOpen(&run) && !slices.Contains(run.Finalizers, v1alpha1.UndoFinalizer)
		})
		if len(open) == 0 && !tickNear {
			return nil, nil
		}
		if slices.ContainsFunc(open, func(run v1alpha1.ClusterUpgrade) bool { return run.CreationTimestamp.Time.Before(started) }) {
			ticks = time.Now().Add(2 * removalTime)
		}
		err := abortAll(ctx, c, open, aborted)
		switch late := sleep.For(waiting, windDownInterval); {
		case ctx.Err() != nil:
			return open, errors.New("interrupted; the runs that were aborted go on undoing their work")
		case late != nil:
			return open, err
		}
	}
}

// isTickNear reports whether a schedule may start a run before the controller is gone, which
// nobody would then undo. Waiting for that run leaves the schedules as their owners wrote them.
func isTickNear(ctx context.Context, c client.Reader) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var schedules v1alpha1.UpgradeScheduleList
	if err := c.List(ctx, &schedules); err != nil {
		return true
	}
	return slices.ContainsFunc(schedules.Items, func(s v1alpha1.UpgradeSchedule) bool {
		return s.Status.NextScheduleTime != nil && time.Until(s.Status.NextScheduleTime.Time).Abs() < removalTime
	})
}

func abortAll(ctx context.Context, c client.Client, runs Runs, aborted func(name string)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, run := range kube.PointersTo(runs) {
		if run.Spec.Abort || !runstate.IsOpen(run) {
			continue
		}
		edited := run.DeepCopy()
		edited.Spec.Abort = true
		if err := c.Patch(ctx, edited, client.MergeFrom(run)); err != nil {
			return fmt.Errorf("aborting run %s: %w", run.Name, err)
		}
		aborted(run.Name)
	}
	return nil
}
