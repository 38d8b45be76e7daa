package trouble_test

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("etcd is saved again", func() {
	// kinds lists the steps that have begun, without their nodes.
	kinds := func() []string {
		titles := steps.Titles()
		for i := range titles {
			titles[i], _, _ = strings.Cut(titles[i], " ")
		}
		return titles
	}

	BeforeEach(func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(2, 0, rig.OldVersion)...)
		steps.On("snapshot", func(context.Context, cluster.Step) cluster.StepResult {
			return cluster.StepResult{Message: host.Report{Snapshot: &host.SnapshotFile{Path: "/backup/etcd.db", Bytes: 42}}.Encode()}
		})
	})

	It("when the first node is taken up again after a pause", func(ctx context.Context) {
		run, finish := startHeldInDrain(ctx, byHost, "cp-1")
		run.Steer(ctx, `"paused":true`)
		run.Await(ctx, v1alpha1.PhasePaused, v1alpha1.ReasonPaused)
		finish()
		run.Steer(ctx, `"paused":false`)
		run.Succeeds(ctx)
		Expect(kinds()).To(Equal([]string{"snapshot", "snapshot", "upgrade", "upgrade"}))
	})

	It("when the drain has taken over an hour", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(0, 1, rig.OldVersion)...) // for the CronJob's pod
		run, finish := startHeldInDrain(ctx, rig.WithBackup(ctx, release.Namespace), "cp-1")
		backdate(ctx, run, "snapshot/time", 2*time.Hour)
		finish()
		Expect(run.Succeeds(ctx).Snapshot.Time.Time).To(BeTemporally("~", time.Now(), time.Hour))
		Expect(kinds()).To(Equal([]string{"snapshot", "snapshot", "upgrade", "upgrade", "upgrade"}))
	})

	It("when the second node's turn comes over an hour later", func(ctx context.Context) {
		run, finish := startHeldIn(ctx, byHost, "upgrade cp-1")
		backdate(ctx, run, "snapshot/time", 2*time.Hour)
		finish()
		run.Succeeds(ctx)
		Expect(kinds()).To(Equal([]string{"snapshot", "upgrade", "snapshot", "upgrade"}))
	})
})
