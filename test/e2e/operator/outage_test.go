package operator_test

import (
	"context"
	"os"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// breakGlass types the runbook's command.
func breakGlass(ctx context.Context, user *cluster.User, node string) func() error {
	GinkgoHelper()
	runbook, err := os.ReadFile("../../../docs/runbook.md")
	Expect(err).NotTo(HaveOccurred())
	typed := regexp.MustCompile("kubectl (patch node NODE [^`]+)").FindStringSubmatch(string(runbook))
	Expect(typed).NotTo(BeEmpty())
	return func() error {
		kubectl := user.Command(ctx, "kubectl")
		kubectl.Path, kubectl.Args = "/bin/sh", []string{"sh", "-c", `"$0" ` + strings.Replace(typed[1], "NODE", node, 1), kubectl.Path}
		return cluster.Run(kubectl).Err()
	}
}

var _ = Describe("while nodegate is down", func() {
	It("the runbook's break-glass works more than once, and after a containment", func(ctx context.Context) {
		restart(ctx, func() {
			Expect(alice.Nodegate(ctx, "contain", "worker-1", "--reason=smoke")).To(exit(0))
			for range 2 {
				rig.Kubectl(ctx, "uncordon", "worker-1")
				Eventually(breakGlass(ctx, alice, "worker-1")).Should(Succeed())
				Expect(alice.Nodegate(ctx, "drain", "worker-1", "--pod-selector=app=none")).To(exit(0))
			}
			rig.Kubectl(ctx, "uncordon", "worker-1")
		})
	})

	It("a request that has just ended is released, though it still has its finalizer", func(ctx context.Context) {
		ask(ctx, alice, "lifted", "worker-1")
		Eventually(statusOf(ctx, "lifted")).Should(beDrained())
		restart(ctx, func() {
			rig.Kubectl(ctx, "uncordon", "worker-1")
			rig.Kubectl(ctx, "patch", "noderequest", "lifted", "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Ended","reason":"Uncordoned"}}`)
			Expect(alice.Nodegate(ctx, "release", "worker-1")).To(exit(0, "It had ended"))
		})
	})

	It("a run's status says so", func(ctx context.Context) {
		const outage = "nodegate has not reported since"
		proceed := steps.Hold("upgrade worker-1")
		run := rig.Start(ctx, rig.ByJob+"nodes: {matchLabels: {kubernetes.io/hostname: worker-1}}\n")
		steps.Await("upgrade worker-1")
		Expect(c.Nodegate(ctx, "status", string(run)).Output()).NotTo(ContainSubstring(outage))
		var watch *gexec.Session
		restart(ctx, func() {
			rig.Kubectl(ctx, "patch", "configmap", "nodegate-state", "-n", "nodegate", "-p", `{"data":{"publishedAt":"2020-01-01T00:00:00Z"}}`)
			Expect(c.Nodegate(ctx, "status", string(run))).To(exit(0, outage))
			var err error
			watch, err = gexec.Start(c.Command(ctx, "nodegate", "status", "--watch"), nil, nil)
			Expect(err).NotTo(HaveOccurred())
			Eventually(watch.Err).Should(gbytes.Say(outage))
		})
		proceed()
		Eventually(watch).Should(gexec.Exit(0))
	})
})
