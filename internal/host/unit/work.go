// Package unit runs a task as a systemd unit of its own, which outlives the pod or
// the SSH session that asked for it, the kubelet and the API server.
//
// [Attach] and [Work] are different processes. They share only a directory for each
// task, and a lock in it that the kernel frees when the worker dies.
package unit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	tasksDirectory = host.StateDirectory + "/tasks"
	// recordsKept is for each kind of task, lest daily probes push out an upgrade's log.
	recordsKept = 10

	taskFile = "task.json"
	// logFile is created once, by the one worker that does the task.
	logFile = "log"
	// lockFile is held by the worker from before the log exists until after the report does.
	lockFile   = "lock"
	reportFile = "report.json"
)

// record is a task's directory on the node.
type record struct {
	machine system.Machine
	id      string
}

type state int

const (
	unstarted state = iota
	running
	// announced is running, with a report that stands unless the worker lives to replace it.
	announced
	reported
	interrupted
)

func (r record) path(name string) string { return r.machine.Path(tasksDirectory, r.id, name) }
func (r record) has(name string) bool    { return r.machine.Exists(path.Join(tasksDirectory, r.id, name)) }

func (r record) state() (state, error) {
	// Each look comes after the one whose answer it could overturn.
	started := r.has(logFile)
	lock, err := system.TryLock(r.path(lockFile))
	if lock != nil {
		defer lock.Close()
	}
	switch {
	case err != nil:
		return 0, err
	case r.has(reportFile) && lock == nil:
		return announced, nil
	case r.has(reportFile):
		return reported, nil
	case !started:
		return unstarted, nil
	case lock == nil:
		return running, nil
	}
	return interrupted, nil
}

func (r record) task() (host.Task, error) {
	data, err := os.ReadFile(r.path(taskFile))
	if err != nil {
		return host.Task{}, err
	}
	return host.ParseTask(data)
}

// create stores the task, unless it is there already.
func (r record) create(task host.Task) error {
	stored, err := r.task()
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(r.path(""), 0o700); err != nil {
			return err
		}
		return system.WriteFile(r.path(taskFile), []byte(task.Encode()), 0o600)
	}
	if err != nil {
		return err
	}
	stored.SSH, stored.Timeout = task.SSH, task.Timeout
	if stored.Encode() != task.Encode() {
		return fmt.Errorf("this node has had different work under the ID %s", r.id)
	}
	return nil
}

func (r record) report() (host.Report, error) {
	data, err := os.ReadFile(r.path(reportFile))
	if err != nil {
		return host.Report{}, err
	}
	return host.ParseReport(string(data))
}

// finish stores how the task ended.
func (r record) finish(report host.Report, failure error) error {
	return system.WriteFile(r.path(reportFile), []byte(r.complete(report, failure).Encode()), 0o600)
}

func (r record) complete(report host.Report, failure error) host.Report {
	report.Log = path.Join(tasksDirectory, r.id, logFile)
	if failure != nil {
		report.Error, report.Output = failure.Error(), r.tail()
	}
	return report
}

// tail is the end of the log, as far as it can be read.
func (r record) tail() string {
	log, err := os.Open(r.path(logFile))
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(-host.MaxReportBytes, io.SeekEnd) // Fails if the log is shorter, and all is read.
	data, _ := io.ReadAll(log)
	return strings.ToValidUTF8(strings.TrimSpace(string(data)), "")
}

// pruneRecords removes the oldest records of one kind, but none that is at work.
func pruneRecords(machine system.Machine, kind string) error {
	directories, err := system.NewestFirst(machine.Path(tasksDirectory))
	problems, seen := []error{err}, 0
	for _, directory := range directories {
		old := record{machine, filepath.Base(directory)}
		if task, err := old.task(); err != nil || task.Kind() != kind {
			continue
		}
		seen++
		if seen <= recordsKept {
			continue
		}
		if state, err := old.state(); err == nil && state != running && state != announced {
			problems = append(problems, os.RemoveAll(directory))
		}
	}
	return errors.Join(problems...)
}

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
