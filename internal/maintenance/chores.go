package maintenance

import (
	"context"
	"sync"
	"time"
)

const (
	choreInterval = 5 * time.Second
	// choreRest keeps a busy cluster from causing a write for each of its changes.
	choreRest    = 100 * time.Millisecond
	choreRetry   = time.Second
	choreTimeout = 15 * time.Second
)

// lead does the leader's chores until ctx ends. No decision waits for them.
func (k *Keeper) lead(ctx context.Context) error {
	var chores sync.WaitGroup
	for _, chore := range []func(context.Context) error{(&publisher{keeper: k}).publish, k.sweepLedger, k.sweepGlass, k.guardDeletes} {
		chores.Go(func() { k.repeat(ctx, chore) })
	}
	chores.Wait()
	return nil
}

// repeat runs chore after each change, and now and then without one.
func (k *Keeper) repeat(ctx context.Context, chore func(context.Context) error) {
	changes := k.Subscribe()
	failing := false
	for ctx.Err() == nil {
		started := time.Now()
		err := k.attempt(ctx, chore)
		if err != nil && !failing && ctx.Err() == nil {
			k.reporter.log.Error(err, "Will keep trying")
		}
		if failing = err != nil; failing {
			pause(ctx, choreRetry, nil)
			continue
		}
		// Resting as long again keeps a large or slow write from hogging the API server.
		pause(ctx, max(choreRest, time.Since(started)), nil)
		pause(ctx, choreInterval, changes)
	}
}

func (k *Keeper) attempt(ctx context.Context, chore func(context.Context) error) error {
	if !k.synced.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	return chore(ctx)
}

func pause(ctx context.Context, limit time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(limit):
	}
}

func (k *Keeper) sweepLedger(ctx context.Context) error {
	if !k.ledger.cached().clone().sweep(k.seen, now()) {
		return nil
	}
	return k.ledger.update(ctx, func(l ledger) { l.sweep(k.seen, now()) })
}

func (k *Keeper) guardDeletes(ctx context.Context) error {
	_, err := k.opts.Configurations.GuardDeletes(ctx, k)
	return err
}
