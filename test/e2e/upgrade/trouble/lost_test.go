package trouble_test

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

func awaitLoss(ctx context.Context, run rig.Run, node string) v1alpha1.ClusterUpgradeStatus {
	GinkgoHelper()
	status := run.Await(ctx, v1alpha1.PhaseFailed, v1alpha1.ReasonNodeLost)
	Expect(status.Failure.Node).To(Equal(node))
	Expect(status.Message).To(ContainSubstring(node))
	return status
}

func registerAgain(ctx context.Context, node string) {
	GinkgoHelper()
	rig.AddNodes(ctx, cluster.Node{Name: node, ControlPlane: strings.HasPrefix(node, "cp-"), Version: rig.OldVersion, Age: time.Second})
}

var _ = Describe("a worker that is lost", func() {
	DescribeTable("fails the run, and fills the budget for everyone", func(ctx context.Context, spec, step string) {
		rig.AddWorkers(ctx, 2)
		run, _ := startHeldIn(ctx, spec, step)
		lose(ctx, "worker-1")

		Expect(awaitLoss(ctx, run, "worker-1").Active).To(ConsistOf(HaveField("Name", "worker-1")))
		Consistently(cordoning(ctx, "worker-2")).Should(BeFalse())
		Expect(steps.Titles()).To(Equal([]string{step}))
	},
		Entry("in an upgrade by job", rig.ByJob, "upgrade worker-1"),
		Entry("in an upgrade by host", byHost, "upgrade worker-1"),
		Entry("in an upgrade by ssh", bySSH, "upgrade worker-1"),
		Entry("in a reboot by job", rebootByJob, "reboot worker-1"),
		Entry("in a reboot by host", rebootByHost, "reboot worker-1"),
		Entry("in a reboot by ssh", rebootBySSH, "reboot worker-1"),
	)

	It("fails the run in its drain too", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		run, _ := startHeldInDrain(ctx, rig.ByJob, "worker-1")
		lose(ctx, "worker-1")
		awaitLoss(ctx, run, "worker-1")
		Consistently(steps.Titles).Should(BeEmpty())
	})

	It("does not resume a run that had failed on it", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		steps.Fail("upgrade worker-1", "the kubelet does not start")
		run := rig.Start(ctx, rig.ByJob)
		run.Rests(ctx, v1alpha1.ReasonStepFailed)
		lose(ctx, "worker-1")

		awaitLoss(ctx, run, "worker-1")
		Consistently(steps.Titles).Should(HaveLen(1))
	})

	DescribeTable("is finished by a retry only once it has registered again", func(ctx context.Context, spec, step, version string) {
		rig.AddWorkers(ctx, 2)
		run, _ := startHeldIn(ctx, spec, step+" worker-1")
		lose(ctx, "worker-1")
		awaitLoss(ctx, run, "worker-1")
		steps.On(step+" worker-1", nil)

		run.Steer(ctx, `"retries":1`)
		run.Shows(ctx, HaveField("Retries", BeEquivalentTo(1)))
		awaitLoss(ctx, run, "worker-1")
		registerAgain(ctx, "worker-1")
		Consistently(run.Status).WithContext(ctx).Should(HaveField("Reason", v1alpha1.ReasonNodeLost))
		Expect(steps.Titles()).To(HaveLen(1))

		run.Steer(ctx, `"retries":2`)
		Expect(run.Succeeds(ctx).Progress).To(Equal("2/2"))
		Expect(steps.Titles()).To(ContainElement(step + " worker-2"))
		Expect(rig.Node(ctx, "worker-1").Status.NodeInfo.KubeletVersion).To(Equal(version))
		Expect(rig.Traces(ctx)).To(BeEmpty())
	},
		Entry("in an upgrade", rig.ByJob, "upgrade", rig.NewVersion),
		Entry("in a reboot", rebootByHost, "reboot", rig.OldVersion),
	)

	It("is upgraded again if it comes back at the old version", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		run, finish := startHeldIn(ctx, rig.ByJob, "upgrade worker-1")
		setReady(ctx, "worker-1", false)
		finish()
		run.Says(ctx, "the node is not Ready")
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		run.Rests(ctx, v1alpha1.ReasonNodeLost)
		registerAgain(ctx, "worker-1")
		run.Steer(ctx, `"retries":1`)
		run.Succeeds(ctx)
		Expect(rig.Versions(ctx)).To(HaveEach(rig.NewVersion))
	})

	DescribeTable("can be skipped, but then the run does not claim success", func(ctx context.Context, spec, step string) {
		rig.AddWorkers(ctx, 2)
		run, _ := startHeldIn(ctx, spec, step+" worker-1")
		lose(ctx, "worker-1")
		awaitLoss(ctx, run, "worker-1")

		run.Steer(ctx, skip("worker-1"))
		Expect(run.Rests(ctx, v1alpha1.ReasonNodesSkipped).Message).To(ContainSubstring("worker-1"))
		Expect(steps.Titles()).To(Equal([]string{step + " worker-1", step + " worker-2"}))
		Eventually(cordoning(ctx, "worker-2")).Should(BeTrue())
	},
		Entry("in an upgrade", rig.ByJob, "upgrade"),
		Entry("in a reboot", rebootByJob, "reboot"),
	)

	DescribeTable("still fills the budget after an abort", func(ctx context.Context, free func(context.Context, rig.Run)) {
		rig.AddWorkers(ctx, 2)
		run, _ := startHeldIn(ctx, rig.ByJob, "upgrade worker-1")
		lose(ctx, "worker-1")
		awaitLoss(ctx, run, "worker-1")
		aborts(ctx, run)
		Consistently(cordoning(ctx, "worker-2")).Should(BeFalse())

		free(ctx, run)
		Eventually(cordoning(ctx, "worker-2")).Should(BeTrue())
	},
		Entry("and a restart, until it is back", func(ctx context.Context, _ rig.Run) {
			release.Replicas[0].Stop()
			Expect(release.Replicas[0].Start(ctx)).To(Succeed())
			Consistently(cordoning(ctx, "worker-2"), 3*time.Second).Should(BeFalse())
			registerAgain(ctx, "worker-1")
		}),
		Entry("until it is skipped", func(ctx context.Context, run rig.Run) {
			Expect(c.Nodegate(ctx, "skip", string(run), "worker-1", "--reason", "gone for good").Err()).To(Succeed())
		}),
		Entry("until the run is deleted", func(ctx context.Context, run rig.Run) {
			rig.Kubectl(ctx, "delete", "clusterupgrade", string(run))
		}),
	)

	DescribeTable("lets no new Job start on another active node, which is put back", func(ctx context.Context, extra, held string) {
		addLabelledWorkers(ctx, 2, "paired")
		steps.Hold("upgrade worker-1")
		run, finish := startHeldIn(ctx, byHost+"pools: [{name: all, maxUnavailable: 2}]\n"+extra, held)
		steps.Await("upgrade worker-1")
		begun := steps.Titles()
		lose(ctx, "worker-1")
		finish()

		awaitLoss(ctx, run, "worker-1")
		Eventually(isCordoned).WithArguments(ctx, "worker-2").Should(BeFalse())
		Expect(steps.Titles()).To(Equal(begun))
	},
		Entry("before its upgrade", rig.Hooks("name: slow, when: BeforeUpgrade, onNode: true"), "slow worker-2"),
		Entry("between its upgrade and its reboot", rebootByHost, "upgrade worker-2"),
	)

	It("fails the run even if it was finished, once it has been seen not Ready", func(ctx context.Context) {
		rig.AddWorkers(ctx, 3)
		run, finish := startHeldIn(ctx, byHost, "upgrade worker-2")
		setReady(ctx, "worker-1", false)
		wake(ctx, run)
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		finish()
		awaitLoss(ctx, run, "worker-1")
		Consistently(steps.Titles).Should(HaveLen(2))

		run.Steer(ctx, skip("worker-1"))
		steps.Await("upgrade worker-3")
	})
})

var _ = Describe("a worker that is removed on purpose loses nothing", func() {
	BeforeEach(func(ctx context.Context) { rig.AddWorkers(ctx, 2) })

	DescribeTable("while the run is on another", func(ctx context.Context, held, removed string) {
		run, finish := startHeldIn(ctx, byHost, held)
		Expect(c.RemoveNodes(ctx, removed)).To(Succeed())
		finish()
		run.Succeeds(ctx)
	},
		Entry("if it is waiting", "upgrade worker-1", "worker-2"),
		Entry("if it is finished and Ready", "upgrade worker-2", "worker-1"),
	)

	It("if an autoscaler takes it during its drain", func(ctx context.Context) {
		run, _ := startHeldInDrain(ctx, rig.ByJob, "worker-1")
		rig.Kubectl(ctx, "taint", "node", "worker-1", "ToBeDeletedByClusterAutoscaler=1700000000:NoSchedule")
		wake(ctx, run)
		lose(ctx, "worker-1")
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-2"}))
	})

	It("if an autoscaler takes it once it is drained", func(ctx context.Context) {
		run, _ := startHeldIn(ctx, byHost+rig.Hooks("name: slow, when: BeforeUpgrade"), "slow worker-1")
		rig.Kubectl(ctx, "taint", "node", "worker-1", "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
		run.Shows(ctx, HaveField("Active", Not(ContainElement(HaveField("Name", "worker-1")))))
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		run.Succeeds(ctx)
		Expect(steps.Titles()).NotTo(ContainElement("upgrade worker-1"))
	})

	It("if a finalizer holds its deletion during its drain", func(ctx context.Context) {
		run, _ := startHeldInDrain(ctx, rig.ByJob, "worker-1")
		rig.Kubectl(ctx, "patch", "node", "worker-1", "--type=merge", "--patch", `{"metadata":{"finalizers":["example.com/termination"]}}`)
		rig.Kubectl(ctx, "delete", "node", "worker-1", "--wait=false")
		wake(ctx, run)
		rig.Kubectl(ctx, "patch", "node", "worker-1", "--type=merge", "--patch", `{"metadata":{"finalizers":null}}`)
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-2"}))
	})
})
