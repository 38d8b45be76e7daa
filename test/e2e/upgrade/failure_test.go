package upgrade_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a step that fails on a node", func() {
	var upgrade rig.Run

	BeforeEach(func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		steps.Fail("upgrade worker-1", "E: Unable to locate package kubeadm")
		upgrade = rig.Start(ctx, rig.ByJob)
		upgrade.Rests(ctx, v1alpha1.ReasonStepFailed)
	})

	It("stops the chain with the tool's output, keeps the node's slot, and goes on after a retry", func(ctx context.Context) {
		Expect(upgrade.Status(ctx)).To(HaveField("Failure", HaveValue(SatisfyAll(
			HaveField("Node", "worker-1"), HaveField("Output", "E: Unable to locate package kubeadm")))))
		Expect(rig.Traces(ctx)).To(ConsistOf("worker-1 is cordoned"))
		Expect(c.Kubectl(ctx, "cordon", "worker-2").Stderr).To(ContainSubstring("one-at-a-time"))
		Consistently(steps.Titles).Should(HaveLen(1))

		steps.On("upgrade worker-1", nil)
		upgrade.Steer(ctx, `"retries":1`)
		upgrade.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-1", "upgrade worker-1", "upgrade worker-2"}))
		Expect(rig.Traces(ctx)).To(BeEmpty())
	})

	It("is over once the node has been finished by hand", func(ctx context.Context) {
		Expect(c.SetKubeletVersion(ctx, "worker-1", rig.NewVersion)).To(Succeed())
		Expect(upgrade.Succeeds(ctx).Notes).To(ConsistOf("worker-1 was finished by hand"))
		Expect(steps.Titles()).To(Equal([]string{"upgrade worker-1", "upgrade worker-2"}))
		Expect(rig.Traces(ctx)).To(BeEmpty())
	})

	It("can be skipped, but then the run does not claim success", func(ctx context.Context) {
		upgrade.Steer(ctx, `"skip":[{"node":"worker-1","reason":"bad disk"}]`)
		steps.Await("upgrade worker-2")
		Expect(upgrade.Rests(ctx, v1alpha1.ReasonNodesSkipped).Message).To(ContainSubstring("skipped and unfinished: worker-1"))
		Expect(rig.Traces(ctx)).To(BeEmpty())

		steps.On("upgrade worker-1", nil)
		upgrade.Steer(ctx, `"skip":null,"retries":1`)
		upgrade.Succeeds(ctx)
		Expect(rig.Versions(ctx)).To(HaveEach(rig.NewVersion))
	})

	It("is undone by deleting the run", func(ctx context.Context) {
		rig.Kubectl(ctx, "delete", "clusterupgrade", string(upgrade))
		Expect(rig.Traces(ctx)).To(BeEmpty())
		Eventually(func() string { return c.Kubectl(ctx, "cordon", "worker-2", "--dry-run=server").Stderr }).Should(BeEmpty())
	})
})

var _ = Describe("an upgrade Job that fails after the kubelet has the version", func() {
	It("stops the chain until a person retries", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.On("upgrade", func(ctx context.Context, step cluster.Step) cluster.StepResult {
			c.SimulateStep(ctx, step)
			return cluster.StepResult{ExitCode: 2, Message: "the smoke test failed"}
		})
		upgrade := rig.Start(ctx, rig.ByJob)
		upgrade.Rests(ctx, v1alpha1.ReasonStepFailed)
		Consistently(upgrade.Status).WithContext(ctx).Should(HaveField("Phase", v1alpha1.PhaseFailed))

		upgrade.Steer(ctx, `"retries":1`)
		upgrade.Succeeds(ctx)
	})
})

var _ = Describe("deadlines", func() {
	BeforeEach(func(ctx context.Context) { rig.AddWorkers(ctx, 1) })

	It("fail a Job whose pod stays Pending, say why, and keep it from starting late", func(ctx context.Context) {
		status := rig.Start(ctx, `
version: `+rig.NewVersion+`
timeouts: {pending: 3s}
executor: {job: {template: {spec: {template: {spec: {nodeSelector: {gpu: none}, containers: [{name: work, image: example.com/work}]}}}}}}
`).Rests(ctx, v1alpha1.ReasonDeadlineExceeded)

		Expect(status.Message).To(ContainSubstring("is pending"))
		Expect(c.Kubectl(ctx, "get", "job", "-n", release.Namespace, status.Failure.Job).Stderr).To(ContainSubstring("NotFound"))
	})

	It("stop the pod that a deleted Job has left, so that a retry cannot run beside it", func(ctx context.Context) {
		steps.Hold("upgrade")
		upgrade := rig.Start(ctx, rig.ByJob)
		pod := steps.Await("upgrade worker-1").Pod
		rig.Kubectl(ctx, "delete", "job", "-n", pod.Namespace, pod.Labels["job-name"], "--cascade=orphan")
		upgrade.Says(ctx, "still runs")
		upgrade.Steer(ctx, `"timeouts":{"job":"1s"}`)

		Expect(upgrade.Rests(ctx, v1alpha1.ReasonDeadlineExceeded).Notes).To(BeEmpty())
		Expect(rig.Kubectl(ctx, "get", "pods", "-n", pod.Namespace, "--field-selector=status.phase=Running", "-o", "name")).NotTo(ContainSubstring(pod.Name))
	})

	It("fail a Job that succeeds and upgrades nothing", func(ctx context.Context) {
		steps.On("upgrade", func(context.Context, cluster.Step) cluster.StepResult { return cluster.StepResult{} })
		status := rig.Start(ctx, rig.ByJob+"timeouts: {verify: 2s}").Rests(ctx, v1alpha1.ReasonDeadlineExceeded)
		Expect(status.Message).To(ContainSubstring("has succeeded, but the node is not at " + rig.NewVersion))
	})

	It("put back a node that cannot be drained, and try again", func(ctx context.Context) {
		namespace := rig.NewNamespace(ctx)
		app := cluster.Deployment(namespace, "db", 1)
		app.Spec.Template.Annotations[cluster.NeverReady] = "true"
		Expect(c.Create(ctx, app, cluster.MinAvailable(namespace, "db", "1"))).To(Succeed())
		Eventually(c.Pods).WithArguments(ctx, namespace, "db").Should(ConsistOf(HaveField("Status.Phase", BeEquivalentTo("Running"))))

		upgrade := rig.Start(ctx, rig.ByJob+"drain: {timeout: 1s}")
		status := upgrade.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonDrainBlocked)
		Expect(status.Message).To(SatisfyAll(HavePrefix("worker-1: put back"), ContainSubstring(namespace+"/db-")))
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeFalse())
		Expect(steps.Titles()).To(BeEmpty())

		Expect(c.Client.Delete(ctx, cluster.MinAvailable(namespace, "db", "1"))).To(Succeed())
		upgrade.Steer(ctx, `"retries":1,"drain":{"timeout":"5m"}`)
		upgrade.Succeeds(ctx)
	})
})

var _ = Describe("verifying a node", func() {
	It("waits for its DaemonSet pods and its GPUs to come back", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		offerGPUs := func(count string) {
			rig.Kubectl(ctx, "patch", "node", "worker-1", "--subresource=status", "-p", `{"status":{"allocatable":{"example.com/gpu":"`+count+`"}}}`)
		}
		offerGPUs("2")
		namespace := rig.NewNamespace(ctx)
		deployment := cluster.Deployment(namespace, "driver", 1)
		Expect(c.Create(ctx, &appsv1.DaemonSet{
			ObjectMeta: deployment.ObjectMeta,
			Spec:       appsv1.DaemonSetSpec{Selector: deployment.Spec.Selector, Template: deployment.Spec.Template},
		})).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "driver", 1)).To(HaveLen(1))

		finish := steps.Hold("upgrade")
		upgrade := rig.Start(ctx, rig.ByJob)
		steps.Await("upgrade worker-1")
		offerGPUs("0")
		rig.Kubectl(ctx, "annotate", "pods", "--all", "-n", namespace, cluster.NeverReady+"=true")
		finish()
		upgrade.Says(ctx, "it offers 0 of example.com/gpu, and offered 2 before; no Ready pod of DaemonSet "+namespace+"/driver")
		Expect(rig.Node(ctx, "worker-1").Spec.Unschedulable).To(BeTrue())

		offerGPUs("2")
		rig.Kubectl(ctx, "annotate", "pods", "--all", "-n", namespace, cluster.NeverReady+"-")
		upgrade.Succeeds(ctx)
	})
})
