package unit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
func Attach(ctx context.Context, machine system.Machine, in io.Reader, out io.Writer) error {
	data, err := io.ReadAll(in)
	if err != nil {
		return fmt.Errorf("reading the task: %w", err)
	}
	task, err := host.ParseTask(data)
	if err != nil {
		return err
	}
	report, err := attach(ctx, machine, task)
	if err != nil {
		return err
	}
	// The first line break ends whatever a login script has printed.
	_, err = fmt.Fprintf(out, "\n%s\n", report.Encode())
	return err
}

func attach(ctx context.Context, machine system.Machine, task host.Task) (host.Report, error) {
	r := record{machine, task.ID}
	if err := r.start(ctx, task); err != nil {
		if ctx.Err() != nil {
			return host.Report{}, err
		}
		return host.Report{Error: "starting the work on the node: " + err.Error()}, nil
	}
	return r.follow(ctx)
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
func (r record) follow(ctx context.Context) (host.Report, error) {
	log, err := os.Open(r.path(logFile))
	if err != nil {
		return host.Report{}, err
	}
	defer log.Close()
	for {
		state, stateErr := r.state()
		_, copyErr := io.Copy(r.machine.Log, log)
		switch err := errors.Join(stateErr, copyErr); {
		case err != nil:
			return host.Report{}, err
		case state == reported:
			return r.report()
		case state == interrupted:
			return r.complete(host.Report{}, errInterrupted), nil
		}
		if err := r.machine.Sleep(ctx, pollInterval); err != nil {
			return host.Report{}, err
		}
	}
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
