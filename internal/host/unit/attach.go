package unit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	pollInterval = 100 * time.Millisecond
	startTimeout = time.Minute
	// stopTimeout lets a worker that has been told to stop end its program and restore apt's holds.
	stopTimeout = 5 * time.Minute
)

var errInterrupted = errors.New("the work was interrupted, by a reboot or a kill, and may be half done; it is safe to retry")

// Attach reads a task, starts it unless the node has done so before, copies its log
// to the machine's, and writes its report. An error means that the outcome is not known.
//
// An early report is written as soon as it exists, since a reboot may cut this process
// off. The last report written is the one that counts.
func Attach(ctx context.Context, machine system.Machine, in io.Reader, out io.Writer) error {
	data, err := io.ReadAll(in)
	if err != nil {
		return fmt.Errorf("reading the task: %w", err)
	}
	task, err := host.ParseTask(data)
	if err != nil {
		return err
	}
	write := func(report host.Report) error {
		// The first line break ends whatever a login script has printed.
		_, err := fmt.Fprintf(out, "\n%s\n", report.Encode())
		return err
	}
	report, err := attach(ctx, machine, task, write)
	if err == nil && report.Error != "" && task.Reboot != nil {
		report, err = ignoreFailureInShutdown(ctx, machine, *task.Reboot, report)
	}
	if err != nil {
		return err
	}
	return write(report)
}

func attach(ctx context.Context, machine system.Machine, task host.Task, early func(host.Report) error) (host.Report, error) {
	r := record{machine, task.ID}
	if err := r.start(ctx, task); err != nil {
		if ctx.Err() != nil {
			return host.Report{}, err
		}
		return host.Report{Error: "starting the work on the node: " + err.Error()}, nil
	}
	return r.follow(ctx, early)
}

// ignoreFailureInShutdown takes back the failure of a reboot if the node goes down all the same.
// A shutdown, ours or anyone's, stops the unit, breaks systemctl's connection and refuses new units.
func ignoreFailureInShutdown(ctx context.Context, machine system.Machine, spec host.Reboot, failure host.Report) (host.Report, error) {
	bootID, err := machine.BootID()
	if err != nil {
		return host.Report{}, err
	}
	state, err := machine.Query(ctx, "systemctl", "is-system-running")
	switch {
	case bootID != spec.BootID || strings.TrimSpace(state) == "stopping":
		return host.Report{Log: failure.Log}, nil
	case err != nil && system.ExitCode(err) < 0: // It was killed. Any state but "running" exits 1.
		return host.Report{}, fmt.Errorf("asking whether the node is shutting down: %w", err)
	}
	return failure, nil
}

func (r record) start(ctx context.Context, task host.Task) error {
	if !r.machine.Exists("/run/systemd/system") {
		return errors.New("the node does not run systemd")
	}
	if err := r.create(task); err != nil || r.has(logFile) {
		return err
	}
	if err := installSelf(r.machine); err != nil {
		return fmt.Errorf("installing %s: %w", host.Binary, err)
	}
	if _, err := r.machine.Query(ctx, "systemd-run", r.unitArguments(task)...); err != nil {
		// A pod that was killed a moment ago may have got there first.
		if _, absent := r.machine.Query(ctx, "systemctl", "is-active", r.unitName()); absent != nil && !r.has(logFile) {
			return err
		}
	}
	for waited := time.Duration(0); !r.has(logFile); waited += pollInterval {
		if waited > startTimeout {
			return fmt.Errorf("the unit did not start; see journalctl -u %s", r.unitName())
		}
		if err := r.machine.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

func (r record) unitName() string { return "nodegate-" + r.id + ".service" }

func (r record) unitArguments(task host.Task) []string {
	return []string{
		"--quiet", "--collect", "--unit=" + r.unitName(), "--description=nodegate " + task.Kind(),
		// The proxy that an administrator's own apt and kubeadm would use.
		"--property=EnvironmentFile=-/etc/environment",
		// Only the worker gets SIGTERM, so that it can still run programs to clean up.
		"--property=KillMode=mixed",
		fmt.Sprintf("--property=TimeoutStopSec=%.0f", stopTimeout.Seconds()),
		// The worker keeps its own deadline; this is for one that hangs.
		fmt.Sprintf("--property=RuntimeMaxSec=%.0f", (timeLimit(task) + stopTimeout).Seconds()),
		// SELinux does not let systemd itself execute a file under /var/lib.
		"/usr/bin/env", r.machine.Path(host.Binary), "host", "work", r.id,
	}
}

// follow copies the log until the task has ended.
func (r record) follow(ctx context.Context, early func(host.Report) error) (host.Report, error) {
	log, err := os.Open(r.path(logFile))
	if err != nil {
		return host.Report{}, err
	}
	defer log.Close()
	for told := false; ; {
		state, stateErr := r.state()
		_, copyErr := io.Copy(r.machine.Log, log)
		switch err := errors.Join(stateErr, copyErr); {
		case err != nil:
			return host.Report{}, err
		case state == reported:
			return r.report()
		case state == interrupted:
			return r.complete(host.Report{}, errInterrupted), nil
		case state == announced && !told:
			told = true
			if err := r.tellEarly(early); err != nil {
				return host.Report{}, err
			}
		}
		if err := r.machine.Sleep(ctx, pollInterval); err != nil {
			return host.Report{}, err
		}
	}
}

// tellEarly passes on a success alone: a failure is final, and comes when the worker ends.
func (r record) tellEarly(early func(host.Report) error) error {
	report, err := r.report()
	if err != nil || report.Error != "" {
		return err
	}
	return early(report)
}

// installSelf puts this program on the node. A unit that runs an older copy keeps it.
func installSelf(machine system.Machine) error {
	wanted, err := system.SHA256(system.Self)
	if err != nil {
		return err
	}
	if present, err := system.SHA256(machine.Path(host.Binary)); err == nil && present == wanted {
		return nil
	}
	program, err := os.Open(system.Self)
	if err != nil {
		return err
	}
	defer program.Close()
	return system.WriteFrom(machine.Path(host.Binary), program, 0o700)
}
