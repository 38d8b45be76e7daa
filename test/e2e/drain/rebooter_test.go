package drain_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

const rebooterPolicy = `
apiVersion: nodegate.dev/v1alpha1
kind: Policy
gates:
  - {name: backups, noPods: {namespace: %s, selector: app=backup}}
`

var _ = It("a program in another module reboots a node with only the libraries", func(ctx context.Context) {
	s, dir := newScene(ctx), GinkgoT().TempDir()
	binary, policy, sentinel := filepath.Join(dir, "rebooter"), filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "reboot-required")
	module := filepath.Join(c.Root, "examples", "rebooter")
	Expect(cluster.Run(exec.CommandContext(ctx, "go", "build", "-C", module, "-ldflags=-s -w", "-o", binary)).Err()).To(Succeed(),
		"after a change of dependencies, run go mod tidy in examples/rebooter")
	Expect(os.ReadFile(filepath.Join(module, "go.mod"))).NotTo(ContainSubstring("controller-runtime"))
	Expect(os.WriteFile(policy, fmt.Appendf(nil, rebooterPolicy, s.namespace), 0o600)).To(Succeed())
	Expect(os.WriteFile(sentinel, nil, 0o600)).To(Succeed())

	backup := s.barePod("backup")
	s.start(ctx, "backup", 1, backup)
	s.startSingle(ctx, s.deployment("web", 1))
	spare := s.addNode(ctx)
	// All that the program sees of a reboot is that the sentinel goes.
	args := []string{"-node", s.node, "-namespace", s.namespace, "-policy", policy, "-sentinel", sentinel, "rm", sentinel}

	By("waiting for its gate")
	session := must(gexec.Start(c.Command(ctx, binary, args...), GinkgoWriter, GinkgoWriter))
	Eventually(session.Err).Should(gbytes.Say(s.namespace + "/backup"))
	Expect(s.cordoned(ctx)).To(BeFalse())

	By("draining and rebooting")
	Expect(c.Client.Delete(ctx, backup)).To(Succeed())
	Eventually(session).Should(gexec.Exit(0))
	Expect(sentinel).NotTo(BeAnExistingFile())
	Expect(s.pods(ctx, "web")).To(ConsistOf(HaveField("Spec.NodeName", spare)))
	Expect(drain.CordonOwner(s.liveNode(ctx))).To(Equal("rebooter"))

	By("uncordoning at the next boot")
	Expect(cluster.Run(c.Command(ctx, binary, args...)).Err()).To(Succeed())
	Expect(s.cordoned(ctx)).To(BeFalse())
})
