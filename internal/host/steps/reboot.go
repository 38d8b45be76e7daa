package steps

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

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
