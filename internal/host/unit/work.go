package unit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

// Doer does a task. It may call announce to report success before it returns.
type Doer func(ctx context.Context, machine system.Machine, task host.Task, announce func() error) (host.Report, error)

// Work is the body of the unit: it does the task that [Attach] stored, at most
// once, and stores the report. It returns an error only if it cannot do the latter.
func Work(ctx context.Context, machine system.Machine, id string, do Doer) error {
	r := record{machine, id}
	task, err := r.task()
	if err != nil {
		return err
	}
	lock, err := r.awaitLock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	log, err := os.OpenFile(r.path(logFile), os.O_CREATE|os.O_EXCL|os.O_WRONLY|os.O_APPEND, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer log.Close()

	r.machine.Log = log
	report, failure := r.perform(ctx, task, do)
	return errors.Join(log.Sync(), r.finish(report, failure))
}

func (r record) perform(ctx context.Context, task host.Task, do Doer) (host.Report, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit(task), fmt.Errorf("timed out after %s", timeLimit(task)))
	defer cancel()

	r.machine.Logf("starting %s %s", task.Kind(), task.ID)
	if err := pruneRecords(r.machine, task.Kind()); err != nil {
		r.machine.Logf("could not prune old logs: %v", err)
	}
	report, err := do(ctx, r.machine, task, func() error { return r.finish(host.Report{}, nil) })
	if err != nil {
		r.machine.Logf("failed: %v", err)
	} else {
		r.machine.Logf("done")
	}
	return report, err
}

// awaitLock waits out the instant for which a follower takes the lock to test it.
func (r record) awaitLock(ctx context.Context) (*os.File, error) {
	for {
		if lock, err := system.TryLock(r.path(lockFile)); lock != nil || err != nil {
			return lock, err
		}
		if err := r.machine.Sleep(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}

// timeLimit adds a reboot's delay, which must not use up the time for the reboot.
func timeLimit(task host.Task) time.Duration {
	if task.Reboot != nil {
		return task.Timeout.Duration + max(0, task.Reboot.Delay.Duration)
	}
	return task.Timeout.Duration
}
