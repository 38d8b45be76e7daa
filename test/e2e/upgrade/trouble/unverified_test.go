package trouble_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a node that is left after work on its host began", func() {
	unverified := func(ctx context.Context, run rig.Run) string {
		return rig.Kubectl(ctx, "get", "clusterupgrade", string(run), "-o", "jsonpath={.status.unverified}")
	}
	staysCordoned := func(ctx context.Context, run rig.Run, status v1alpha1.ClusterUpgradeStatus) {
		GinkgoHelper()
		Expect(rig.Traces(ctx)).To(ConsistOf("worker-1 is cordoned"))
		Expect(unverified(ctx, run)).To(ContainSubstring("worker-1"))
		Expect(status.Message).To(ContainSubstring("worker-1"))
	}
	BeforeEach(func(ctx context.Context) { rig.AddWorkers(ctx, 1) })

	It("stays cordoned if it is dead after its reboot", func(ctx context.Context) {
		steps.On("reboot", doNothing)
		run := rig.Start(ctx, rebootByJob)
		run.Says(ctx, "waiting for a new boot ID")
		setReady(ctx, "worker-1", false)
		run.Steer(ctx, impatient)
		staysCordoned(ctx, run, aborts(ctx, run))
	})

	DescribeTable("stays cordoned if it lacks a DaemonSet's pod after a failed step", func(ctx context.Context, order string, phase v1alpha1.Phase, reason v1alpha1.Reason) {
		namespace := rig.NewNamespace(ctx)
		addDaemonSet(ctx, namespace, "network", nil)
		steps.Fail("upgrade", "dpkg was interrupted")
		run := rig.Start(ctx, rig.ByJob)
		run.Rests(ctx, v1alpha1.ReasonStepFailed)
		rig.Kubectl(ctx, "annotate", "pods", "--all", "-n", namespace, cluster.NeverReady+"=true")
		Expect(c.AwaitReady(ctx, namespace, "network", 0)).To(BeEmpty())

		run.Steer(ctx, impatient+","+order)
		staysCordoned(ctx, run, run.Await(ctx, phase, reason))
	},
		Entry("on an abort", `"abort":true`, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted),
		Entry("on a skip", skip("worker-1"), v1alpha1.PhaseFailed, v1alpha1.ReasonNodesSkipped),
	)

	It("is uncordoned if it turns healthy while the abort waits for it", func(ctx context.Context) {
		run, finish := startHeldIn(ctx, rig.ByJob, "upgrade worker-1")
		setReady(ctx, "worker-1", false)
		finish()
		run.Says(ctx, "not Ready")
		run.Steer(ctx, `"abort":true`)
		Consistently(isCordoned, 2*time.Second).WithArguments(ctx, "worker-1").Should(BeTrue())

		setReady(ctx, "worker-1", true)
		run.Await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted)
		Expect(rig.Traces(ctx)).To(BeEmpty())
		Expect(unverified(ctx, run)).To(BeEmpty())
	})
})
