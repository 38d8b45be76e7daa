package trouble_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a finished node that dies is lost", func() {
	It("even if an autoscaler taints it before its deletion", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		run, _ := startHeldIn(ctx, byHost, "upgrade worker-2")
		setReady(ctx, "worker-1", false)
		run.Shows(ctx, HaveField("Unwell", ConsistOf("worker-1")))
		rig.Kubectl(ctx, "taint", "node", "worker-1", "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
		wake(ctx, run)
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		awaitLoss(ctx, run, "worker-1")
	})

	It("even if it was finished in the hop before", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, "v1.32.3")...)
		run, finish := startHeldIn(ctx, byHost+"snapshot: {skip: true}\nvia: ["+rig.OldVersion+"]", "upgrade worker-1")
		steps.Hold("upgrade cp-1")
		finish()
		Eventually(steps.Titles).Should(HaveLen(3))
		setReady(ctx, "worker-1", false)
		run.Shows(ctx, HaveField("Unwell", ConsistOf("worker-1")))
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		awaitLoss(ctx, run, "worker-1")
	})

	It("even if it is a replacement, and the old node is skipped", func(ctx context.Context) {
		steps.On("create worker-1", rig.JoinAs("fresh"))
		rig.AddWorkers(ctx, 1)
		run, finish := startHeldIn(ctx, rig.ByReplacement, "remove worker-1")
		setReady(ctx, "fresh", false)
		run.Steer(ctx, impatient)
		finish()
		run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded)
		Expect(c.RemoveNodes(ctx, "fresh")).To(Succeed())
		run.Steer(ctx, skip("worker-1"))
		awaitLoss(ctx, run, "fresh")
	})
})
