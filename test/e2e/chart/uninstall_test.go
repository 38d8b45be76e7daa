package chart_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/nodegate/nodegate/test/cluster"
)

// parkingRun begins with the control plane, for which it scales the Deployment operator down.
const parkingRun = `apiVersion: nodegate.dev/v1alpha1
kind: ClusterUpgrade
metadata: {name: under-way}
spec:
  version: ` + cluster.Version + `
  snapshot: {skip: true}
  scaleDownDuring: [{kind: Deployment, namespace: default, name: operator}]
  executor: {job: {template: {spec: {template: {spec: {containers: [{name: work, image: work}]}}}}}}`

var _ = Describe("An uninstall", func() {
	It("waits for a run's work on a host, undoes the rest, and names the cordons that stay", func(ctx SpecContext) {
		install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues("gates: []")})
		operator := cluster.Deployment("default", "operator", 2)
		Expect(c.Create(ctx, operator)).To(Succeed())
		DeferCleanup(func(ctx SpecContext) error { return c.Client.Delete(ctx, operator) })
		Eventually(func() string { return c.Kubectl(ctx, "cordon", "worker-2").Output() }).Should(ContainSubstring("worker-2 cordoned"))
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "uncordon", "worker-2") })
		get := func(object, path string) string { return kubectl(ctx, "get", object, "--output=jsonpath="+path) }

		upgrading, fail, specEnded := make(chan struct{}), make(chan struct{}), ctx.Done()
		c.HandleSteps(func(ctx context.Context, step cluster.Step) cluster.StepResult {
			if step.Name != "upgrade" {
				return c.SimulateStep(ctx, step)
			}
			close(upgrading)
			select {
			case <-fail:
			case <-specEnded: // Or a failure here would leave a run that no later spec can delete.
			}
			return cluster.StepResult{ExitCode: 1}
		})
		DeferCleanup(func() { c.HandleSteps(nil) })
		apply(ctx, parkingRun)
		Eventually(upgrading).Should(BeClosed())
		Expect(get("deployment/operator", "{.spec.replicas}")).To(Equal("0"))

		By("refusing to go on while the host is being changed")
		Expect(c.Nodegate(ctx, "wind-down", "--timeout=1s")).To(And(HaveField("ExitCode", 2),
			HaveField("Stdout", HavePrefix("Aborted run under-way.\nLook at node cp-1")), HaveField("Stderr", ContainSubstring("cp-1 at upgrade"))))
		helm, err := gexec.Start(c.Command(ctx, "helm", "uninstall", "nodegate", "--namespace=nodegate"), GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		Eventually(kubectl).WithArguments(ctx, "get", "pods", "--namespace=nodegate").Should(MatchRegexp(`wind-down\S+ +1/1 +Running`))
		Expect(helm).NotTo(gexec.Exit())

		close(fail)
		Eventually(helm).Should(gexec.Exit(0))
		Expect(helm.Err).To(gbytes.Say(`^Still cordoned: worker-2 \(by kubectl, .*\)\n$`))
		Expect(get("clusterupgrade/under-way", "{.status.phase}{.metadata.finalizers}")).To(Equal("Aborted"))
		Expect(get("deployment/operator", "{.spec.replicas}")).To(Equal("2"))
		Expect(get("nodes", "{.items[?(@.spec.unschedulable)].metadata.name}")).To(Equal("worker-2"))
		Expect(get("nodes", "{.items[*].spec.taints}{.items[*].metadata.annotations}")).NotTo(ContainSubstring("nodegate.dev/"))
		Expect(strings.Fields(kubectl(ctx, "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--output=name"))).To(BeEmpty())
	})

	It("does not return a node to service on which a step has failed", func(ctx SpecContext) {
		install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues("gates: []")})
		c.HandleSteps(func(context.Context, cluster.Step) cluster.StepResult { return cluster.StepResult{ExitCode: 1} })
		DeferCleanup(func() { c.HandleSteps(nil) })
		apply(ctx, strings.Replace(parkingRun, "scaleDownDuring", "#", 1))
		Eventually(kubectl).WithArguments(ctx, "get", "clusterupgrade/under-way", "--output=jsonpath={.status.phase}").Should(Equal("Failed"))

		Expect(c.Nodegate(ctx, "wind-down")).To(And(HaveField("ExitCode", 2), HaveField("Stderr", ContainSubstring("has failed on cp-1"))))
		Expect(kubectl(ctx, "get", "clusterupgrade/under-way", "--output=jsonpath={.spec.abort}")).To(BeEmpty())
	})

	It("removes nothing when its hook gives up, can be repeated, and outlasts a hook pod that is killed", func(ctx SpecContext) {
		install(ctx, cluster.InstallOptions{Values: shut})
		const gaveUp, killed = 2, 137
		exits := make(chan int32, 3)
		for _, code := range []int32{gaveUp, killed, 0} {
			exits <- code
		}
		c.HandleSteps(func(context.Context, cluster.Step) cluster.StepResult {
			return cluster.StepResult{ExitCode: <-exits, Log: "the hook's log"}
		})
		DeferCleanup(func() { c.HandleSteps(nil) })

		Expect(c.Helm(ctx, "uninstall", "nodegate", "--namespace=nodegate").Err()).To(MatchError(ContainSubstring("the hook's log")))
		Eventually(tryCordon).WithContext(ctx).Should(beRefusedByTheGate())
		Expect(c.Helm(ctx, "uninstall", "nodegate", "--namespace=nodegate").Err()).To(Succeed())
		Expect(exits).To(BeEmpty())
	})
})
