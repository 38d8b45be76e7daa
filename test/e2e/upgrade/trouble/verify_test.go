package trouble_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// addDaemonSet has one pod, on the node with these labels.
func addDaemonSet(ctx context.Context, namespace, name string, nodes map[string]string) {
	GinkgoHelper()
	app := cluster.Deployment(namespace, name, 1)
	app.Spec.Template.Spec.NodeSelector = nodes
	Expect(c.Create(ctx, &appsv1.DaemonSet{ObjectMeta: app.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: app.Spec.Selector, Template: app.Spec.Template}})).To(Succeed())
	Expect(c.AwaitReady(ctx, namespace, name, 1)).To(HaveLen(1))
}

// changeBootIDOnly plays a reboot after which the kubelet has not yet reported on any pod.
func changeBootIDOnly(ctx context.Context, step cluster.Step) cluster.StepResult {
	if err := c.ChangeBootID(ctx, step.Node); err != nil {
		return cluster.StepResult{ExitCode: 1, Message: err.Error()}
	}
	return cluster.StepResult{}
}

func doNothing(context.Context, cluster.Step) cluster.StepResult { return cluster.StepResult{} }

var _ = Describe("verifying a node", func() {
	DescribeTable("does not believe a DaemonSet pod's status from before the reboot", func(ctx context.Context, spec string) {
		rig.AddWorkers(ctx, 1)
		namespace := rig.NewNamespace(ctx)
		addDaemonSet(ctx, namespace, "network", nil)
		steps.On("reboot", changeBootIDOnly)
		run := rig.Start(ctx, spec)
		run.Says(ctx, namespace+"/network")

		By("waiting on when the pod has restarted and is not Ready")
		rig.Kubectl(ctx, "annotate", "pods", "--all", "-n", namespace, cluster.NeverReady+"=true")
		Expect(c.AwaitReady(ctx, namespace, "network", 0)).To(BeEmpty())
		Expect(c.RestartContainers(ctx, "worker-1")).To(Succeed())
		Consistently(isCordoned, 2*time.Second).WithArguments(ctx, "worker-1").Should(BeTrue())

		rig.Kubectl(ctx, "annotate", "pods", "--all", "-n", namespace, cluster.NeverReady+"-")
		run.Succeeds(ctx)
	},
		Entry("in a run of reboots", rebootByHost),
		Entry("in an upgrade", rig.ByJob+rebootByHost),
	)

	It("does not believe a static pod's status from before the reboot", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		rig.AddStaticPod(ctx, "etcd", "cp-1", "3.6.5-0")
		rig.Kubectl(ctx, "wait", "--for=condition=Ready", "-n", "kube-system", "pod/etcd-cp-1")
		steps.On("reboot cp-1", changeBootIDOnly)
		run := rig.Start(ctx, rebootAllByJob+"timeouts: {verify: 20s}")
		run.Shows(ctx, SatisfyAll(HaveField("Reason", v1alpha1.ReasonVerifying), HaveField("Message", ContainSubstring("etcd"))))
		Expect(isCordoned(ctx, "cp-1")).To(BeTrue())

		Expect(c.RestartContainers(ctx, "cp-1")).To(Succeed())
		run.Succeeds(ctx)
	})

	It("awaits the last of thirty DaemonSets, and of thirty resources", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		namespace := rig.NewNamespace(ctx)
		offer := func(index, count int) {
			Expect(c.Clientset.CoreV1().Nodes().PatchStatus(ctx, "worker-1",
				fmt.Appendf(nil, `{"status":{"allocatable":{"example.com/device-%d":"%d"}}}`, index, count))).Error().NotTo(HaveOccurred())
		}
		for i := 10; i < 40; i++ {
			addDaemonSet(ctx, namespace, fmt.Sprint("agent-", i), nil)
			offer(i, 1)
		}
		run, finish := startHeldIn(ctx, rig.ByJob, "upgrade worker-1")
		rig.Kubectl(ctx, "annotate", "pods", "-l", "app=agent-39", "-n", namespace, cluster.NeverReady+"=true")
		Expect(c.AwaitReady(ctx, namespace, "agent-39", 0)).To(BeEmpty())
		offer(39, 0)
		finish()
		run.Says(ctx, namespace+"/agent-39")
		run.Says(ctx, "example.com/device-39")

		rig.Kubectl(ctx, "annotate", "pods", "-l", "app=agent-39", "-n", namespace, cluster.NeverReady+"-")
		offer(39, 1)
		run.Succeeds(ctx)
	})

	It("does not await a DaemonSet that no longer selects it", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		namespace := rig.NewNamespace(ctx)
		rig.Kubectl(ctx, "label", "node", "worker-1", "kernel=6.1")
		addDaemonSet(ctx, namespace, "driver", map[string]string{"kernel": "6.1"})
		run, finish := startHeldIn(ctx, rebootByJob, "reboot worker-1")
		rig.Kubectl(ctx, "label", "--overwrite", "node", "worker-1", "kernel=6.12")
		Expect(c.AwaitReady(ctx, namespace, "driver", 0)).To(BeEmpty())
		finish()
		run.Succeeds(ctx)
	})
})

var _ = Describe("a node that is healthy only after the deadline is noticed", func() {
	BeforeEach(func(ctx context.Context) { rig.AddWorkers(ctx, 2) })

	DescribeTable("after its reboot", func(ctx context.Context, spec string) {
		steps.On("reboot worker-1", doNothing)
		run := rig.Start(ctx, spec+"timeouts: {verify: 3s}")
		steps.Await("reboot worker-1")
		run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded)
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"reboot worker-1", "reboot worker-2"}))
	},
		Entry("by job", rebootByJob),
		Entry("by host", rebootByHost),
	)

	DescribeTable("once it is Ready", func(ctx context.Context, held string) {
		run, finish := startHeldIn(ctx, rig.ByJob, held)
		setReady(ctx, "worker-1", false)
		run.Steer(ctx, impatient)
		finish()
		Expect(run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded).Message).To(ContainSubstring("worker-1"))
		setReady(ctx, "worker-1", true)
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-1", "upgrade worker-2"}))
	},
		Entry("in its verification", "upgrade worker-1"),
		Entry("at the end of the run", "upgrade worker-2"),
	)
})

var _ = Describe("the end of an upgrade", func() {
	It("needs a node to be Ready even if it had the version already", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		rig.AddNodes(ctx, cluster.Node{Name: "current", Version: rig.NewVersion})
		run, finish := startHeldIn(ctx, byHost, "upgrade worker-1")
		setReady(ctx, "current", false)
		finish()
		run.Says(ctx, "current")
		Consistently(run.Status).WithContext(ctx).ShouldNot(HaveField("Phase", v1alpha1.PhaseSucceeded))

		setReady(ctx, "current", true)
		run.Succeeds(ctx)
	})

	It("needs a node to be Ready even if it joined too late to be rebooted", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		run, finish := startHeldIn(ctx, rebootByHost, "reboot worker-1")
		// Times are kept in whole seconds.
		Eventually(time.Now).Should(BeTemporally(">", time.Now().Add(time.Second)))
		rig.AddNodes(ctx, cluster.Node{Name: "late", Version: rig.OldVersion})
		setReady(ctx, "late", false)
		finish()
		run.Says(ctx, "late: the node is not Ready")
		setReady(ctx, "late", true)
		run.Succeeds(ctx)
	})

	It("leaves out a dead node that is labelled to be ignored, and names it", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		setReady(ctx, "worker-1", false)
		rig.Kubectl(ctx, "label", "node", "worker-1", gates.IgnoreLabel+"=true")
		Expect(rig.Start(ctx, byHost).Succeeds(ctx).Message).To(ContainSubstring("worker-1"))
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-2"}))
	})
})

var _ = DescribeTable("a reboot that the host refuses fails at once, with the cause", func(ctx context.Context, spec string) {
	const cause = "Operation inhibited by backup"
	rig.AddWorkers(ctx, 1)
	steps.On("reboot", func(context.Context, cluster.Step) cluster.StepResult {
		return cluster.StepResult{ExitCode: host.ExitFailed, Message: host.Report{Error: cause}.Encode()}
	})
	status := rig.Start(ctx, spec).Rests(ctx, v1alpha1.ReasonStepFailed)
	Expect(status.Message).To(SatisfyAll(ContainSubstring("worker-1"), ContainSubstring(cause)))
},
	Entry("by host", rebootByHost),
	Entry("by ssh", rebootBySSH),
)
