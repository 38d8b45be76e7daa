package schedule_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

const rebootsEverySecond = everySecond + ", mode: Reboots, template: {reboot: Always, nodes: {matchLabels: {kubernetes.io/hostname: worker-2}}, " + jobSettings + "}"

// addDeadNode adds one that is labelled to be ignored, for the length of the spec.
func addDeadNode(ctx context.Context) {
	GinkgoHelper()
	Expect(c.AddNodes(ctx, cluster.Node{Name: "dead", Version: oldVersion, Labels: map[string]string{gates.IgnoreLabel: "true"}})).To(Succeed())
	DeferCleanup(c.RemoveNodes, "dead")
	Expect(c.SetReady(ctx, "dead", false)).To(Succeed())
}

var _ = Describe("A schedule of reboots", func() {
	var repository *repositoryMock
	BeforeEach(func() { repository = newRepositoryMock(oldVersion, newVersion) })

	reboots := func(ctx context.Context) {
		GinkgoHelper()
		before := nodeInfo(ctx, "worker-2").BootID
		applySchedule(ctx, "reboots", repository, rebootsEverySecond)
		Eventually(nodeInfo).WithArguments(ctx, "worker-2").ShouldNot(HaveField("BootID", before))
	}
	// awaitUpgrade returns the one run of the schedule "patches", once it gives that reason.
	awaitUpgrade := func(ctx context.Context, reason v1alpha1.Reason) string {
		GinkgoHelper()
		var found v1alpha1.ClusterUpgrade
		Eventually(ctx, runs).Should(ContainElement(And(
			HaveField("Labels", HaveKeyWithValue(v1alpha1.ScheduleLabel, "patches")), HaveField("Status.Reason", reason)), &found))
		return found.Name
	}

	It("goes on beside a scheduled upgrade that fails preflight, which is replaced at its next tick", func(ctx SpecContext) {
		applySchedule(ctx, "patches", repository, `schedule: "@every 3s", mode: Patches, template: {kubeadm: {applyFlags: [--force]}, `+jobSettings+"}")
		first := awaitUpgrade(ctx, v1alpha1.ReasonPreflightFailed)
		reboots(ctx)
		// Runs that follow each other with no pause would take every tick.
		Expect(c.Kubectl(ctx, "patch", "upgradeschedule/reboots", "--type=merge", "-p", `{"spec":{"suspend":true}}`).Err()).To(Succeed())
		Eventually(ctx, runs).ShouldNot(ContainElement(HaveField("Name", first)))
		Expect(awaitUpgrade(ctx, v1alpha1.ReasonPreflightFailed)).NotTo(Equal(first))
	})

	It("leaves a node that somebody has cordoned for the next tick, even if they wrote the schedule", func(ctx SpecContext) {
		before := nodeInfo(ctx, "worker-2").BootID
		Expect(c.Kubectl(ctx, "cordon", "worker-2").Stdout).To(ContainSubstring("cordoned"))
		applySchedule(ctx, "reboots", repository, rebootsEverySecond)
		Eventually(ctx, runs).Should(ContainElement(HaveField("Status.Message", "no node is left to reboot; not rebooted, being held by others: worker-2")))
		Expect(nodeInfo(ctx, "worker-2").BootID).To(Equal(before))
		Expect(c.Kubectl(ctx, "uncordon", "worker-2").Err()).To(Succeed())
		Eventually(nodeInfo).WithArguments(ctx, "worker-2").ShouldNot(HaveField("BootID", before))
	})

	It("goes on beside a run that has only a skipped node left", func(ctx SpecContext) {
		alreadyUpgraded(ctx, "worker-2")
		startRun(ctx, "by-hand", "skip: [{node: worker-1}]")
		awaitRun(ctx, "by-hand", v1alpha1.ReasonNodesSkipped)
		reboots(ctx)
		awaitRun(ctx, "by-hand", v1alpha1.ReasonNodesSkipped)
	})

	It("goes on beside an upgrade that meets a dead node which is labelled to be ignored", func(ctx SpecContext) {
		alreadyUpgraded(ctx, "worker-2")
		addDeadNode(ctx)
		startRun(ctx, "by-hand", "")
		Expect(awaitRun(ctx, "by-hand", v1alpha1.ReasonSucceeded).Status.Message).To(ContainSubstring("dead"))
		reboots(ctx)
	})

	It("goes before an upgrade that waits and has touched no host, which a second upgrade does not", func(ctx SpecContext) {
		alreadyUpgraded(ctx, "cp-1")
		startRun(ctx, "by-hand", "pools: [{name: canary, approval: true, selector: {matchLabels: {pool: none}}}]")
		awaitRun(ctx, "by-hand", v1alpha1.ReasonAwaitingApproval)
		applySchedule(ctx, "patches", repository, everySecond+", mode: Patches, "+jobTemplate)
		awaitSchedule(ctx, "patches", v1alpha1.ScheduleRunActive, "by-hand")

		reboots(ctx)
		Expect(nodeInfo(ctx, "worker-1").KubeletVersion).To(Equal(oldVersion))
		Expect(c.Client.DeleteAllOf(ctx, &v1alpha1.UpgradeSchedule{})).To(Succeed())
		Expect(c.Kubectl(ctx, "patch", "clusterupgrade/by-hand", "--type=merge", "--patch", "spec: {approved: [canary/"+newVersion+"]}").Err()).To(Succeed())
		awaitRun(ctx, "by-hand", v1alpha1.ReasonSucceeded)
	})
})
