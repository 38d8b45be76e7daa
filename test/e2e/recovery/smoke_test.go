package recovery_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

func smokePods(ctx context.Context) func() string {
	return func() string {
		return c.Kubectl(ctx, "get", "pods", "-n", "nodegate", "-l", "nodegate.dev/smoke-test", "-o", "name").Stdout
	}
}

var _ = Describe("smokeTest", func() {
	It("holds the others until one restricted pod has passed on the new boot", func(ctx context.Context) {
		rig.Kubectl(ctx, "label", "namespace", "nodegate", "pod-security.kubernetes.io/enforce=restricted", "--overwrite")
		DeferCleanup(func(ctx context.Context) {
			rig.Kubectl(ctx, "label", "namespace", "nodegate", "pod-security.kubernetes.io/enforce-")
		})
		rig.Kubectl(ctx, "taint", "node", "worker-1", "gpu=true:NoExecute")
		proceed := make(chan struct{})
		c.HandleSmokeTests(cluster.Hold(proceed, cluster.PassSmokeTest))
		rig.AddNodes(ctx, cluster.Node{Name: "only-joins"})
		awaitRecord(ctx)
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		Eventually(cordon(ctx, "worker-2")).Should(MatchError(ContainSubstring("worker-1: its smoke test")))
		Eventually(smokePods(ctx)).Should(MatchRegexp(`^pod/nodegate-smoke-\w+\n$`))
		Expect(cordon(ctx, "worker-1")()).To(Succeed())
		close(proceed)
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
		Eventually(smokePods(ctx)).Should(BeEmpty())
	})

	It("says which check failed from where to where, and opens after the repair", func(ctx context.Context) {
		failsOn(noForwarding, "worker-1", "worker-3")
		Expect(c.SetKubeletVersion(ctx, "worker-1", rig.NewVersion)).To(Succeed())
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beClosed("worker-1: the check peer failed: cannot reach pod web/a on worker-2", "on cp-1 it passes"))

		By("holding neither of two damaged nodes")
		Expect(c.Reboot(ctx, "worker-3")).To(Succeed())
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beClosed("1 more node"))
		Expect(cordon(ctx, "worker-1")()).To(Succeed())
		Expect(cordon(ctx, "worker-3")()).To(Succeed())

		rig.PassEverySmokeCheck()
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
	})

	It("tests a machine that joins again under its name, and compares across architectures", func(ctx context.Context) {
		failsOn(noForwarding, "worker-1")
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		Consistently(cordon(ctx, "worker-2")).Should(Succeed())
		rig.AddNodes(ctx, cluster.Node{Name: "worker-1", Edit: func(node *corev1.Node) { node.Status.NodeInfo.Architecture = "arm64" }})
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beClosed("worker-1: the check peer failed", "it passes"))
	})

	It("takes an exit code of zero for no proof", func(ctx context.Context) {
		failsOn("", "worker-1")
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beClosed("the check start failed: it ended with code 0 and no report"))
	})

	DescribeTable("reports and leaves out what fails on untouched nodes too", func(ctx context.Context, report, check string) {
		failsOn(report)
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beOpen("on worker-1, dns is left out", check+" is left out, as it fails on cp-1 too"))
	},
		Entry("with no cluster DNS", `{"dns":"cannot resolve","api":"","peer":""}`, "dns"),
		Entry("under a default-deny NetworkPolicy", `{"dns":"no answer","api":"no answer","peer":"no answer"}`, "peer"),
	)

	It("does not hold a cluster of one node", func(ctx context.Context) {
		Expect(c.RemoveNodes(ctx, "worker-1", "worker-2", "worker-3")).To(Succeed())
		Expect(c.Reboot(ctx, "cp-1")).To(Succeed())
		Eventually(func() string { return c.Nodegate(ctx, "check").Stdout }).Should(And(ContainSubstring("on cp-1, peer is left out"), ContainSubstring("all gates are open")))
	})

	It("is made under a quota that demands limits", func(ctx context.Context) {
		rig.Kubectl(ctx, "create", "quota", "some", "-n", "nodegate", "--hard=limits.memory=10Gi,requests.cpu=10")
		DeferCleanup(func(ctx context.Context) { rig.Kubectl(ctx, "delete", "quota", "some", "-n", "nodegate") })
		Eventually(func() string {
			return rig.Kubectl(ctx, "get", "quota", "some", "-n", "nodegate", "-o", "jsonpath={.status.used}")
		}).ShouldNot(BeEmpty())
		failsOn(noForwarding, "worker-1")
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beClosed("the check peer failed"))
	})

	It("reports a quota that refuses its pod", func(ctx context.Context) {
		rig.Kubectl(ctx, "create", "quota", "none", "-n", "nodegate", "--hard=pods=0")
		DeferCleanup(func(ctx context.Context) { rig.Kubectl(ctx, "delete", "quota", "none", "-n", "nodegate") })
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beOpen("on worker-1, no check was made, as its pod was refused", "quota"))
	})

	DescribeTable("reports a node on which its image cannot run", func(ctx context.Context, system, architecture string) {
		rig.AddNodes(ctx, cluster.Node{Name: "other", Edit: func(node *corev1.Node) {
			node.Status.NodeInfo.OperatingSystem, node.Status.NodeInfo.Architecture = system, architecture
		}})
		awaitRecord(ctx)
		Expect(c.Reboot(ctx, "other")).To(Succeed())
		Eventually(gate(ctx, "smoke", "worker-2")).Should(beOpen("on other, no check was made", system+"/"+architecture))
	}, Entry("Windows", "windows", "amd64"), Entry("another architecture", "linux", "riscv64"))
})
