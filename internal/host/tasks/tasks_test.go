package tasks

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
	"github.com/nodegate/nodegate/test/hosttest"
)

func do(ctx context.Context, node *hosttest.Node, task host.Task) (host.Report, error) {
	return Do(ctx, node.Machine, task, func() error { return nil })
}

// cancelWhen gives a context that ends once the node has a file.
func cancelWhen(t *testing.T, node *hosttest.Node, name string) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for !node.Exists(name) {
			if node.Sleep(ctx, time.Second) != nil {
				return
			}
		}
	}()
	return ctx
}

func TestARebootWaitsForAnUpgradeThatIsStillAtWork(t *testing.T) {
	g, node := NewWithT(t), hosttest.AptNode(t)
	earlier, err := system.TryLock(node.Path(host.StateDirectory, "lock"))
	g.Expect(err).NotTo(HaveOccurred())
	waits := 0
	node.Sleep = func(context.Context, time.Duration) error {
		if waits++; waits == 3 {
			g.Expect(node.Calls("systemctl")).To(BeEmpty())
			return earlier.Close()
		}
		return nil
	}

	g.Expect(do(t.Context(), node, host.Task{Reboot: &host.Reboot{BootID: hosttest.BootID}})).Error().To(Succeed())
	g.Expect(waits).To(BeNumerically(">=", 3))
	g.Expect(node.Calls("systemctl reboot")).To(HaveLen(1))
}
