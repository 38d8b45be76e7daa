// Package tasks does a task on the node. Every step is safe to repeat.
//
// [Do] is its one entry. A probe only reads, and runs at once. A snapshot, an upgrade
// and a reboot first take the node's lock, so that no two of them overlap.
package tasks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

// Do does a valid task. A task that may not outlive its own success, such as a reboot,
// calls announce to report that success early. A failure after that replaces the report.
func Do(ctx context.Context, machine system.Machine, task host.Task, announce func() error) (report host.Report, err error) {
	if task.Probe != nil {
		report.Facts, err = probe(ctx, machine, *task.Probe)
		return report, err
	}

	lock, err := awaitNodeLock(ctx, machine)
	if err != nil {
		return report, err
	}
	defer lock.Close()

	switch {
	case task.Snapshot != nil:
		report.Snapshot, err = snapshot(ctx, machine, *task.Snapshot)
	case task.Upgrade != nil:
		err = upgrade(ctx, machine, *task.Upgrade)
	case task.Reboot != nil:
		err = reboot(ctx, machine, *task.Reboot, announce)
	}
	return report, err
}

// awaitNodeLock keeps a retry or a reboot from starting while kubeadm is still at work
// for an attempt that the controller has given up on.
func awaitNodeLock(ctx context.Context, machine system.Machine) (*os.File, error) {
	for waited := false; ; waited = true {
		lock, err := system.TryLock(machine.Path(host.StateDirectory, "lock"))
		if lock != nil || err != nil {
			return lock, err
		}
		if !waited {
			machine.Logf("waiting for an earlier task on this node to end")
		}
		if err := machine.Sleep(ctx, time.Second); err != nil {
			return nil, fmt.Errorf("waiting for an earlier task on this node: %w", err)
		}
	}
}

const (
	// leastDelay lets the kubelet report that the pod runs, before the kubelet stops.
	leastDelay = 5 * time.Second
	// notice is the end of the delay, in which the early report reaches the pod.
	notice = time.Second
	// shutdownTimeout is longer than the 90 s that systemd gives a unit to stop.
	shutdownTimeout = 3 * time.Minute
)

func reboot(ctx context.Context, machine system.Machine, spec host.Reboot, announce func() error) error {
	bootID, err := machine.BootID()
	if err != nil {
		return err
	}
	if bootID != spec.BootID {
		machine.Logf("nothing to do: boot %s has already given way to %s", spec.BootID, bootID)
		return nil
	}

	delay := max(spec.Delay.Duration, leastDelay)
	machine.Logf("rebooting in %s", delay)
	if err := machine.Sleep(ctx, delay-notice); err != nil {
		return fmt.Errorf("the reboot was called off: %w", err)
	}
	if err := announce(); err != nil {
		return err
	}
	if err := machine.Sleep(ctx, notice); err != nil {
		return fmt.Errorf("the reboot was called off: %w", err)
	}
	return shutDown(ctx, machine)
}

// shutDown cannot be cancelled: the shutdown itself signals us, and stopping half
// way would leave a node without a kubelet.
func shutDown(ctx context.Context, machine system.Machine) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()

	// A kubelet that outlives the runtime reports its pods as failed, or starts them again.
	_, stopErr := machine.Run(ctx, "systemctl", "stop", "kubelet")
	if stopErr != nil {
		machine.Logf("rebooting though the kubelet did not stop: %v", stopErr)
	}
	machine.Logf("+ systemctl reboot")
	_, err := machine.Query(ctx, "systemctl", "reboot")
	if err == nil {
		return nil
	}
	if stopErr == nil {
		_, startErr := machine.Run(ctx, "systemctl", "start", "kubelet")
		err = errors.Join(err, startErr)
	}
	return fmt.Errorf("the node refused to reboot: %w", err)
}
