// Package drain_test drains simulated nodes on a real control plane, whose
// budgets, ReplicaSets, scheduler and garbage collector do their usual work.
package drain_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

// patience bounds what is expected to happen; it costs nothing when it does.
const patience = 90 * time.Second

var c *cluster.Cluster

func TestDrain(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyDuration(500 * time.Millisecond)
	SetDefaultConsistentlyPollingInterval(50 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "drain", AroundNode(cluster.Bounded))
}

var _ = BeforeSuite(func(ctx context.Context) {
	var err error
	c, err = cluster.Start(ctx, cluster.Options{Uncached: []string{"pods", "poddisruptionbudgets.policy"}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Stop)
})
