package cluster_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/test/cluster"
)

const readyPath = `{.status.conditions[?(@.type=="Ready")].status}`

func stepJob(step string, env ...corev1.EnvVar) *batchv1.Job {
	job := cluster.Job(namespace, step)
	job.Spec.BackoffLimit = new(int32(0))
	job.Spec.Template.Labels["nodegate.dev/step"] = step
	job.Spec.Template.Spec.Containers[0].Env = env
	return job
}

var _ = Describe("Simulated kubelets", func() {
	It("adopt a Node that anyone creates", func(ctx SpecContext) {
		Expect(c.Apply(ctx, "{apiVersion: v1, kind: Node, metadata: {name: stranger}}").Err()).To(Succeed())
		DeferCleanup(c.RemoveNodes, "stranger")
		Eventually(get(ctx, "node/stranger", readyPath+" {.status.nodeInfo.kubeletVersion} {.spec.taints}")).Should(Equal("True " + cluster.Version + " "))
	})

	It("run pods on the preferred node, and lose and regain them with it", func(ctx SpecContext) {
		app := cluster.Deployment(namespace, "web", 6)
		cluster.Prefer(&app.Spec.Template.Spec, "worker-2")
		Expect(c.Create(ctx, app, cluster.MinAvailable(namespace, "web", "1"))).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "web", 6)).To(HaveEach(HaveField("Spec.NodeName", "worker-2")))

		Expect(c.SetReady(ctx, "worker-2", false)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "web", 0)).To(BeEmpty())
		Consistently(get(ctx, "node/worker-2", readyPath), time.Second).Should(Equal("False"))

		Expect(c.SetReady(ctx, "worker-2", true)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "web", 6)).To(HaveLen(6))
	})

	It("restart the containers of a node that reboots, and keep the count while it is away", func(ctx SpecContext) {
		node := cluster.Node{Name: "rebooted"}
		Expect(c.AddNodes(ctx, node)).To(Succeed())
		DeferCleanup(c.RemoveNodes, node.Name)
		static := &corev1.Pod{ObjectMeta: cluster.PodTemplate("static").ObjectMeta, Spec: cluster.PodTemplate("static").Spec}
		static.Namespace, static.Name, static.Spec.NodeName = namespace, "static", node.Name
		static.Annotations[corev1.MirrorPodAnnotationKey] = "hash"
		Expect(c.Create(ctx, static)).To(Succeed())
		state := get(ctx, "pod/static", "{..restartCount} "+readyPath)
		Eventually(state).Should(Equal("0 True"))

		Expect(c.ChangeBootID(ctx, node.Name)).To(Succeed())
		Consistently(state, time.Second).Should(Equal("0 True"))
		Expect(c.Reboot(ctx, node.Name)).To(Succeed())
		Eventually(state).Should(Equal("1 True"))

		Expect(c.SetReady(ctx, node.Name, false)).To(Succeed())
		Eventually(state).Should(Equal("1 False"))
		Expect(c.Reboot(ctx, node.Name)).To(Succeed())
		Expect(c.SetReady(ctx, node.Name, true)).To(Succeed())
		Eventually(state).Should(Equal("2 True"))
	})

	It("delay a pod's readiness and its end as its annotations ask", func(ctx SpecContext) {
		app := cluster.Deployment(namespace, "slow", 1)
		app.Spec.Template.Annotations = map[string]string{cluster.ReadyAfter: "2s", cluster.TerminateAfter: "2s"}
		start := time.Now()
		Expect(c.Create(ctx, app)).To(Succeed())
		pods, err := c.AwaitReady(ctx, namespace, "slow", 1)
		Expect(err).NotTo(HaveOccurred())
		Expect(time.Since(start)).To(BeNumerically(">=", 2*time.Second))

		start = time.Now()
		Expect(c.Client.Delete(ctx, &pods[0])).To(Succeed())
		Eventually(get(ctx, "pod/"+pods[0].Name, "{.kind}")).Should(ContainSubstring("not found"))
		Expect(time.Since(start)).To(BeNumerically(">=", 2*time.Second))
	})

	DescribeTable("hold a Job's pod until its annotation is taken off", func(ctx SpecContext, annotation, ready string) {
		job := cluster.Job(namespace, "held")
		job.Spec.Template.Annotations[annotation] = "true"
		Expect(c.Create(ctx, job)).To(Succeed())
		state := get(ctx, "pods", "{.items[*].status.phase} {.items[*].status.containerStatuses[0].ready}")
		Eventually(state).Should(Equal("Running " + ready))
		Consistently(state, time.Second).Should(Equal("Running " + ready))

		Expect(c.Kubectl(ctx, "annotate", "pods", "--all", "--namespace", namespace, annotation+"-").Err()).To(Succeed())
		Eventually(get(ctx, "job/held", "{.status.succeeded}")).Should(Equal("1"))
	},
		Entry("never ready", cluster.NeverReady, "false"),
		Entry("never ends", cluster.NeverEnds, "true"),
	)

	It("play an upgrade step by changing the node's version", func(ctx SpecContext) {
		job := stepJob("upgrade", corev1.EnvVar{Name: "NODEGATE_NODE", Value: "worker-1"}, corev1.EnvVar{Name: "NODEGATE_TO_VERSION", Value: "v1.34.1"})
		Expect(c.Create(ctx, job)).To(Succeed())
		Eventually(get(ctx, "job/upgrade", "{.status.succeeded}")).Should(Equal("1"))
		Expect(get(ctx, "node/worker-1", "{.status.nodeInfo.kubeletVersion}")()).To(Equal("v1.34.1"))
	})

	It("report a handler's exit code, message and log", func(ctx SpecContext) {
		c.HandleSteps(func(context.Context, cluster.Step) cluster.StepResult {
			return cluster.StepResult{ExitCode: 7, Message: "disk full", Log: "writing\n"}
		})
		DeferCleanup(func() { c.HandleSteps(nil) })
		Expect(c.Create(ctx, stepJob("hook"))).To(Succeed())
		Eventually(get(ctx, "job/hook", "{.status.failed}")).Should(Equal("1"))
		Expect(get(ctx, "pods", "{..terminated.exitCode} {..terminated.message}")()).To(Equal("7 disk full"))
		Expect(c.Kubectl(ctx, "logs", "job/hook", "--namespace", namespace).Output()).To(Equal("writing\n"))
	})

	It("cancel the handler of a deleted pod, and fail its Job", func(ctx SpecContext) {
		contexts := make(chan context.Context, 1)
		c.HandleSteps(func(ctx context.Context, _ cluster.Step) cluster.StepResult {
			contexts <- ctx
			<-ctx.Done()
			return cluster.StepResult{}
		})
		DeferCleanup(func() { c.HandleSteps(nil) })
		job := stepJob("hook")
		job.Spec.PodReplacementPolicy = new(batchv1.Failed)
		Expect(c.Create(ctx, job)).To(Succeed())
		var playing context.Context
		Eventually(contexts).Should(Receive(&playing))

		Expect(c.Kubectl(ctx, "delete", "pods", "--all", "--namespace", namespace).Err()).To(Succeed())
		Eventually(playing.Done()).Should(BeClosed())
		Eventually(get(ctx, "job/hook", "{.status.failed}")).Should(Equal("1"))
	})
})
