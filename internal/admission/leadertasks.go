package admission

import (
	"context"
	"sync"
	"time"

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
	for _, task := range []func(context.Context) error{(&publisher{admitter: a}).publish, a.Sweep, a.clearBreakGlass, a.guardDeletes} {
		tasks.Go(func() { a.repeat(ctx, task) })
	}
	tasks.Wait()
	return nil
}

// repeat runs task after each change, and now and then without one.
func (a *Admitter) repeat(ctx context.Context, task func(context.Context) error) {
	changes := a.Subscribe()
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
		_ = sleep.For(ctx, max(taskRest, time.Since(started)))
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

func (a *Admitter) guardDeletes(ctx context.Context) error {
	_, err := a.opts.Configurations.GuardDeletes(ctx, a)
	return err
}
