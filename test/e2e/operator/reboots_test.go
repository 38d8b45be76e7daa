package operator_test

import (
	"context"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/rebootmark"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("Pending reboots", func() {
	It("are known under a suspended schedule, of a cordoned node too, and a probe that fails is unknown", func(ctx context.Context) {
		var isBroken atomic.Bool
		firstBoot := rig.Node(ctx, "worker-1").Status.NodeInfo.BootID
		steps.ProbeWith(func(node string, facts *host.Facts) {
			facts.RebootRequired = node == "worker-1" && rig.Node(ctx, node).Status.NodeInfo.BootID == firstBoot
		})
		isBroken.Store(true)
		cordon(ctx, alice, "worker-1")
		steps.On("probe worker-2", func(context.Context, cluster.Step) cluster.StepResult {
			if isBroken.Load() {
				return cluster.StepResult{ExitCode: host.ExitFailed, Message: host.Report{Error: "needs-restarting is missing"}.Encode()}
			}
			return cluster.StepResult{Message: host.Report{Facts: &host.Facts{}}.Encode()}
		})
		Expect(c.Apply(ctx, `{apiVersion: nodegate.dev/v1alpha1, kind: UpgradeSchedule, metadata: {name: nightly},
  spec: {schedule: "@yearly", mode: Reboots, suspend: true, checkEvery: 2s}}`).Err()).To(Succeed())

		Eventually(nodegateStatus(ctx)).Should(And(
			MatchRegexp(`worker-1 +required +\S+ +schedule nightly is suspended`), MatchRegexp(`worker-2 +unknown +\S+ +needs-restarting is missing`),
			say("last looked for pending reboots"), Not(say("worker-3"))))
		rig.Kubectl(ctx, "uncordon", "worker-1")
		Eventually(ownConditions(ctx, "worker-1")).Should(ConsistOf("nodegate.dev/RebootRequired=True"))
		Eventually(ownConditions(ctx, "worker-2")).Should(ConsistOf("nodegate.dev/RebootRequired=Unknown"))
		since := rebootmark.Of(rig.Node(ctx, "worker-1")).RequiredSince
		Expect(release.Replicas[0].Metrics(ctx)).To(say("nodegate_pending_reboots 1",
			`nodegate_node_reboot_required_timestamp_seconds{node="worker-1"}`, `nodegate_node_reboot_unknown_timestamp_seconds{node="worker-2"}`))

		By("keeping the time across looks and a restart")
		restart(ctx, func() { isBroken.Store(false) })
		rig.Kubectl(ctx, "patch", "upgradeschedule/nightly", "--type=merge", "-p", `{"spec":{"suspend":false}}`)
		Eventually(ownConditions(ctx, "worker-2")).Should(BeEmpty())
		Eventually(nodegateStatus(ctx)).Should(say("it waits for the next tick of schedule nightly"))
		Expect(rebootmark.Of(rig.Node(ctx, "worker-1")).RequiredSince).To(Equal(since))
		Expect(steps.Titles()).To(BeEmpty())

		By("forgetting it once anybody has rebooted the node, with no further look")
		rig.Kubectl(ctx, "patch", "upgradeschedule/nightly", "--type=merge", "-p", `{"spec":{"checkEvery":"1h"}}`)
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		Eventually(ownConditions(ctx, "worker-1")).Should(BeEmpty())
		Eventually(rig.Traces).WithContext(ctx).Should(BeEmpty())

		By("leaving nothing on the nodes, or running, once the schedule is deleted")
		Expect(c.SetReady(ctx, "worker-3", false)).To(Succeed())
		rig.Kubectl(ctx, "patch", "upgradeschedule/nightly", "--type=merge", "-p", `{"spec":{"checkEvery":"2s"}}`)
		Eventually(nodegateStatus(ctx)).Should(MatchRegexp(`worker-3 +unknown +\S+ +the node is not Ready`))
		rig.Kubectl(ctx, "delete", "upgradeschedule/nightly")
		Eventually(ownConditions(ctx, "worker-3")).Should(BeEmpty())
		Eventually(rig.Traces).WithContext(ctx).Should(BeEmpty())
		Eventually(rig.Kubectl).WithArguments(ctx, "get", "jobs", "-n", "nodegate", "-l", "nodegate.dev/run=check.nightly").Should(say("No resources"))
	})
})
