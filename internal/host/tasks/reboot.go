package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/packages"
	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	// leastDelay lets the kubelet report that the pod runs, before the kubelet stops.
	leastDelay = 5 * time.Second
	// notice is the end of the delay, in which the early report reaches the pod.
	notice = time.Second
	// objectionPoll is how often a reboot looks whether it still has to wait.
	objectionPoll = 2 * time.Second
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
	// Holding the package managers' locks keeps them from starting anew.
	locks, err := awaitNoObjection(ctx, machine)
	if err != nil {
		return err
	}
	defer closeAll(locks)
	if err := announce(); err != nil {
		return err
	}
	if err := machine.Sleep(ctx, notice); err != nil {
		return fmt.Errorf("the reboot was called off: %w", err)
	}
	for {
		// From version 257 systemd refuses even root, if an inhibitor has come in the last second.
		refusal := shutDown(ctx, machine)
		if refusal == nil {
			// An inhibitor may delay the shutdown, so the locks are kept until it ends this process.
			_ = machine.Sleep(ctx, shutdownTimeout)
			return nil
		}
		if blockingInhibitor(ctx, machine) == "" || machine.Sleep(ctx, objectionPoll) != nil {
			return refusal
		}
		if err := await(ctx, machine, func() string { return blockingInhibitor(ctx, machine) }); err != nil {
			return err
		}
	}
}

func awaitNoObjection(ctx context.Context, machine system.Machine) (locks []*os.File, err error) {
	err = await(ctx, machine, func() (objection string) {
		if inhibited := blockingInhibitor(ctx, machine); inhibited != "" {
			return inhibited
		}
		locks, objection = lockPackageManagers(machine)
		return objection
	})
	return locks, err
}

// await returns once there is no objection, and logs each new one.
func await(ctx context.Context, machine system.Machine, objection func() string) error {
	for last := ""; ; {
		current := objection()
		if current == "" && ctx.Err() == nil {
			return nil
		}
		if current != last && current != "" {
			machine.Logf("waiting, as %s", current)
			last = current
		}
		if err := machine.Sleep(ctx, objectionPoll); err != nil {
			return fmt.Errorf("not rebooted, as %s: %w", cmp.Or(last, "it was called off"), err)
		}
	}
}

// packageLocks are held for the length of a transaction.
var packageLocks = []string{packages.DpkgFrontendLock, "/var/lib/dpkg/lock", "/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock"}

// lockPackageManagers takes all the locks that the node has, or none.
func lockPackageManagers(machine system.Machine) (locks []*os.File, objection string) {
	for _, name := range packageLocks {
		switch lock, err := system.TryRecordLock(machine.Path(name)); {
		case lock != nil:
			locks = append(locks, lock)
		case err == nil:
			closeAll(locks)
			return nil, "a package manager holds " + name
		}
	}
	return locks, ""
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // Nothing was written.
	}
}

// inhibitor is a program's lock on a shutdown. See https://systemd.io/INHIBITOR_LOCKS/.
type inhibitor struct{ who, why, mode string }

// inhibitors is empty on a node with no logind, which is who keeps them.
func inhibitors(ctx context.Context, machine system.Machine) (found []inhibitor) {
	output, err := machine.Query(ctx, "busctl", "--json=short", "call", "org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager", "ListInhibitors")
	// Each is what, who, why and mode, and then two numbers.
	var reply struct {
		Data [1][][4]string `json:"data"`
	}
	if err = cmp.Or(err, json.Unmarshal([]byte(output), &reply)); err != nil {
		machine.Logf("cannot list the inhibitors: %v", err)
	}
	for _, entry := range reply.Data[0] {
		if slices.Contains(strings.Split(entry[0], ":"), "shutdown") {
			found = append(found, inhibitor{who: entry[1], why: entry[2], mode: entry[3]})
		}
	}
	return found
}

// blockingInhibitor says who forbids a shutdown, or is empty.
func blockingInhibitor(ctx context.Context, machine system.Machine) string {
	for _, i := range inhibitors(ctx, machine) {
		if i.mode != "delay" {
			return fmt.Sprintf("%s inhibits a shutdown (%s)", i.who, i.why)
		}
	}
	return ""
}

// shutDown cannot be cancelled: the shutdown itself signals us, and stopping half
// way would leave a node without a kubelet.
func shutDown(ctx context.Context, machine system.Machine) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()

	stopped := stopKubelet(ctx, machine)
	machine.Logf("+ systemctl reboot")
	_, err := machine.Query(ctx, "systemctl", "reboot")
	if err == nil {
		return nil
	}
	if stopped {
		_, startErr := machine.Run(ctx, "systemctl", "start", "kubelet")
		err = errors.Join(err, startErr)
	}
	return fmt.Errorf("the node refused to reboot: %w", err)
}

// stopKubelet keeps it from outliving the runtime, and then reporting its pods as failed or starting them again.
// One with a shutdownGracePeriod is left to end its pods itself, for which it delays the shutdown.
func stopKubelet(ctx context.Context, machine system.Machine) bool {
	if slices.ContainsFunc(inhibitors(ctx, machine), func(i inhibitor) bool { return i.who == "kubelet" }) {
		machine.Logf("leaving the kubelet to shut its pods down")
		return false
	}
	_, err := machine.Run(ctx, "systemctl", "stop", "kubelet")
	if err != nil {
		machine.Logf("rebooting though the kubelet did not stop: %v", err)
	}
	return err == nil
}
