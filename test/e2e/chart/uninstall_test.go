package chart_test

import (
	"context"
	"strings"
	"time"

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

var eachHelm = []TableEntry{Entry("with Helm 3", false), Entry("with Helm 4", true)}

var _ = Describe("An uninstall", func() {
	It("waits for a run's work on a host, undoes the rest, and names the cordons that stay", func(ctx SpecContext) {
		install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues("gates: []")})
		operator := cluster.Deployment("default", "operator", 2)
		Expect(c.Create(ctx, operator)).To(Succeed())
		DeferCleanup(func(ctx SpecContext) error { return c.Client.Delete(ctx, operator) })
		cordon(ctx, "worker-2")
		DeferCleanup(func(ctx SpecContext) { uncordon(ctx, "worker-2") })
		get := func(object, path string) string { return kubectl(ctx, "get", object, "--output=jsonpath="+path) }

		upgrading := make(chan struct{})
		held, finish := context.WithCancel(ctx) // A hold that outlived a failure would leave a run that no later spec can delete.
		defer finish()
		c.HandleSteps(func(ctx context.Context, step cluster.Step) cluster.StepResult {
			if step.Name != "upgrade" {
				return c.SimulateStep(ctx, step)
			}
			close(upgrading)
			return cluster.Hold(held.Done(), c.SimulateStep)(ctx, step)
		})
		DeferCleanup(func() { c.HandleSteps(nil) })
		DeferCleanup(c.SetKubeletVersion, "cp-1", oldVersion)
		apply(ctx, parkingRun)
		Eventually(upgrading).Should(BeClosed())
		Expect(get("deployment/operator", "{.spec.replicas}")).To(Equal("0"))

		By("refusing to go on while the host is being changed")
		Expect(c.Nodegate(ctx, "wind-down", "--timeout=1s")).To(And(HaveField("ExitCode", 2),
			HaveField("Stdout", "Aborted run under-way.\n"), HaveField("Stderr", ContainSubstring("cp-1 at upgrade"))))
		uninstall, err := gexec.Start(c.Command(ctx, "helm", "uninstall", "nodegate", "--namespace=nodegate"), GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		Eventually(kubectl).WithArguments(ctx, "get", "pods", "--namespace=nodegate").Should(MatchRegexp(`wind-down\S+ +1/1 +Running`))
		Expect(uninstall).NotTo(gexec.Exit())

		finish()
		Eventually(uninstall).Should(gexec.Exit(0))
		Expect(uninstall.Err).To(gbytes.Say(`^Still cordoned: worker-2 \(by kubectl, .*\)\n$`))
		Expect(get("clusterupgrade/under-way", "{.status.phase}{.metadata.finalizers}")).To(Equal("Aborted"))
		Expect(get("deployment/operator", "{.spec.replicas}")).To(Equal("2"))
		Expect(get("nodes", "{.items[?(@.spec.unschedulable)].metadata.name}")).To(Equal("worker-2"))
		Expect(get("nodes", "{.items[*].spec.taints}{.items[*].metadata.annotations}")).NotTo(ContainSubstring("nodegate.dev/"))
		Expect(strings.Fields(kubectl(ctx, "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--output=name"))).To(BeEmpty())
	})

	DescribeTable("aborts a failed run, and leaves its broken node cordoned", func(ctx SpecContext, helm4 bool) {
		install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues("gates: []"), Helm4: helm4})
		c.HandleSteps(func(ctx context.Context, step cluster.Step) cluster.StepResult {
			if step.Name != "upgrade" {
				return c.SimulateStep(ctx, step)
			}
			return cluster.StepResult{ExitCode: 1}
		})
		DeferCleanup(func() { c.HandleSteps(nil) })
		apply(ctx, strings.Replace(parkingRun, "scaleDownDuring", "timeouts: {verify: 3s} #", 1))
		Eventually(kubectl).WithArguments(ctx, "get", "clusterupgrade/under-way", "--output=jsonpath={.status.phase}").Should(Equal("Failed"))
		DeferCleanup(uncordon, "cp-1")
		DeferCleanup(c.SetReady, "cp-1", true)
		Expect(c.SetReady(ctx, "cp-1", false)).To(Succeed())

		Expect(helm(ctx, helm4, "uninstall", "nodegate")).To(And(HaveField("ExitCode", 0),
			HaveField("Output()", MatchRegexp(`(?s)Aborted run under-way.*Still cordoned: cp-1 `))))
		Expect(cordoned(ctx)).To(ConsistOf("cp-1"))
		Expect(kubectl(ctx, "get", "clusterupgrade/under-way", "--output=jsonpath={.status.phase}{.metadata.finalizers}")).To(Equal("Aborted"))
	}, eachHelm)

	It("ends every request, leaves a taken node cordoned, and takes its conditions and marks off", func(ctx SpecContext) {
		install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues("gates: [{name: one, budget: {}}]")})
		DeferCleanup(uncordon, "worker-1")
		for _, node := range []string{"worker-1", "worker-2"} {
			apply(ctx, "{apiVersion: nodegate.dev/v1alpha1, kind: NodeRequest, metadata: {name: "+node+"}, spec: {node: "+node+", reason: new disk}}")
		}
		reasons := func() string {
			return kubectl(ctx, "get", "nodes", "--output=jsonpath={.items[*].status.conditions[*].reason}")
		}
		Eventually(reasons).Should(And(ContainSubstring("NodegateNoPodsLeft"), ContainSubstring("NodegateRequest")))

		Expect(helm(ctx, false, "uninstall", "nodegate")).To(And(HaveField("ExitCode", 0),
			HaveField("Output()", MatchRegexp(`(?s)Ended request worker-1.*Ended request worker-2.*Still cordoned: worker-1 `))))
		Expect(kubectl(ctx, "get", "noderequests", "--output=jsonpath={.items[*].status.reason}{.items[*].metadata.finalizers}")).To(Equal("Uninstalled Uninstalled"))
		Expect(cordoned(ctx)).To(ConsistOf("worker-1"))
		Expect(reasons()).NotTo(ContainSubstring("Nodegate"))
		Expect(kubectl(ctx, "get", "node/worker-1", "--output=jsonpath={.metadata.annotations}")).NotTo(ContainSubstring("nodegate.dev/"))
	})

	It("waits for a schedule's tick that is near, and aborts its run", func(ctx SpecContext) {
		install(ctx, cluster.InstallOptions{Values: shut})
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "delete", "clusterupgrades", "--all") })
		apply(ctx, `{apiVersion: nodegate.dev/v1alpha1, kind: UpgradeSchedule, metadata: {name: soon}, spec: {schedule: "@every 25s", mode: Reboots,
  template: {reboot: Always, executor: {job: {template: {spec: {template: {spec: {containers: [{name: work, image: work}]}}}}}}}}}`)
		Eventually(func() (time.Duration, error) {
			tick, err := time.Parse(time.RFC3339, kubectl(ctx, "get", "upgradeschedule/soon", "--output=jsonpath={.status.nextScheduleTime}"))
			return time.Until(tick), err
		}).Should(BeNumerically("<", 19*time.Second))

		Expect(helm(ctx, false, "uninstall", "nodegate")).To(And(HaveField("ExitCode", 0), HaveField("Output()", ContainSubstring("Aborted run soon-"))))
		Expect(strings.Fields(kubectl(ctx, "get", "clusterupgrades", "--output=jsonpath={.items[*].status.phase}"))).To(HaveEach("Aborted"))
	})

	DescribeTable("removes nothing when its hook gives up, and can be taken back or repeated", func(ctx SpecContext, helm4 bool) {
		release := install(ctx, cluster.InstallOptions{Values: shut, Helm4: helm4})
		const gaveUp, killed = 2, 137
		exits := make(chan int32, 4)
		for _, code := range []int32{gaveUp, gaveUp, killed, 0} {
			exits <- code
		}
		c.HandleSteps(func(context.Context, cluster.Step) cluster.StepResult {
			return cluster.StepResult{ExitCode: <-exits, Log: "the hook's log"}
		})
		DeferCleanup(func() { c.HandleSteps(nil) })

		Expect(helm(ctx, helm4, "uninstall", "nodegate").Err()).To(MatchError(ContainSubstring("the hook's log")))
		Eventually(tryCordon).WithContext(ctx).Should(beRefusedByTheGate())

		By("rolling back to the same revision, after which Helm upgrades again")
		Expect(helm(ctx, helm4, "rollback", "nodegate", "1").Err()).To(Succeed())
		Expect(tryCordon(ctx)).To(beRefusedByTheGate())
		Expect(release.Upgrade(ctx, cluster.PolicyValues("gates: []"))).To(Succeed())
		Eventually(tryCordon).WithContext(ctx).Should(Succeed())

		By("repeating it, though a pod of the hook is killed")
		Expect(helm(ctx, helm4, "uninstall", "nodegate").Err()).To(MatchError(ContainSubstring("the hook's log")))
		Expect(helm(ctx, helm4, "uninstall", "nodegate").Err()).To(Succeed())
		Expect(exits).To(BeEmpty())
	}, eachHelm)

	DescribeTable("whose hook cannot start can be taken back, or finished without it", func(ctx SpecContext, helm4 bool) {
		release := install(ctx, cluster.InstallOptions{Values: shut, Helm4: helm4})
		apply(ctx, `{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: nodegate, name: full}, spec: {hard: {pods: "0"}}}`)

		Expect(helm(ctx, helm4, "uninstall", "nodegate", "--timeout=2s").Err()).To(HaveOccurred())
		Expect(helm(ctx, helm4, "rollback", "nodegate", "1").Err()).To(Succeed())
		kubectl(ctx, "delete", "job", "nodegate-wind-down", "--namespace=nodegate")
		Expect(release.Upgrade(ctx, shut)).To(Succeed())

		Expect(helm(ctx, helm4, "uninstall", "nodegate", "--timeout=2s").Err()).To(HaveOccurred())
		Expect(helm(ctx, helm4, "uninstall", "nodegate", "--no-hooks").Err()).To(Succeed())
		kubectl(ctx, "delete", "job", "nodegate-wind-down", "--namespace=nodegate")
		Eventually(tryCordon).WithContext(ctx).Should(Succeed())
	}, eachHelm)
})
