package trouble_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a slot that is deleted during a hook", func() {
	deleteSlots := func(ctx context.Context) {
		rig.Kubectl(ctx, "delete", "configmap", "-n", release.Namespace, "nodegate-slots")
	}

	It("is asked for again before the cordon, and someone else may have been quicker", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(3, 0, rig.OldVersion)...)
		run, finish := startHeldIn(ctx, rig.ByJob+rig.Hooks("name: slow, when: BeforeDrain"), "slow cp-1")
		release.Replicas[0].Stop()
		deleteSlots(ctx)
		rig.Kubectl(ctx, "patch", "node", "cp-2", "-p", `{"metadata":{"annotations":{"nodegate.dev/break-glass":"test"}},"spec":{"unschedulable":true}}`)
		taken := false
		seen := rig.Observe(ctx, "nodes", "", &corev1.Node{}, func(nodes map[string]*corev1.Node) {
			taken = taken || (nodes["cp-1"] != nil && nodes["cp-1"].Spec.Unschedulable)
		})
		Expect(release.Replicas[0].Start(ctx)).To(Succeed())
		finish()

		run.Shows(ctx, HaveField("Active", Not(ContainElement(HaveField("Name", "cp-1")))))
		seen.Read(func() { Expect(taken).To(BeFalse(), "cp-1 was cordoned beside cp-2") })
		Expect(steps.Titles()).NotTo(ContainElement("upgrade cp-1"))

		rig.Kubectl(ctx, "uncordon", "cp-2")
		run.Succeeds(ctx)
	})

	DescribeTable("is back before a Job on the host", func(ctx context.Context, spec, step string) {
		rig.AddWorkers(ctx, 2)
		steps.Hold(step)
		_, finish := startHeldIn(ctx, spec, "slow worker-1")
		deleteSlots(ctx)
		finish()

		steps.Await(step)
		Expect(rig.Kubectl(ctx, "get", "configmap", "-n", release.Namespace, "nodegate-slots", "-o", "yaml")).To(ContainSubstring("worker-1"))
	},
		Entry("that upgrades", byHost+rig.Hooks("name: slow, when: BeforeUpgrade, onNode: true"), "upgrade worker-1"),
		Entry("that reboots", rebootByHost+rig.Hooks("name: slow, when: BeforeReboot, onNode: true"), "reboot worker-1"),
	)
})
