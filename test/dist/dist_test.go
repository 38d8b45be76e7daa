//go:build dist

// Package dist_test uses what make dist wrote, and the last commit, as someone without the checkout would.
package dist_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

const module = "github.com/nodegate/nodegate"

var (
	c         *cluster.Cluster
	downloads string
)

func TestDist(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Distribution")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	downloads = GinkgoT().TempDir()
	Expect(os.CopyFS(downloads, os.DirFS("../../dist"))).To(Succeed())
	var err error
	binary := filepath.Join(downloads, "nodegate-"+runtime.GOOS+"-"+runtime.GOARCH)
	c, err = cluster.Start(ctx, cluster.Options{Nodes: cluster.Nodes(1, 3, ""), Binary: binary})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Stop)
})

// run fails the spec unless the command succeeds, and returns its output.
func run(dir, program string, args ...string) string {
	GinkgoHelper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	result := cluster.Run(cmd)
	Expect(result.Err()).To(Succeed(), cmd.String())
	return strings.TrimSpace(result.Stdout)
}

// deployOn runs a one-replica app on the node, and returns its namespace.
func deployOn(ctx SpecContext, node string) string {
	GinkgoHelper()
	namespace, err := c.NewNamespace(ctx)
	Expect(err).NotTo(HaveOccurred())
	app := cluster.Deployment(namespace, "web", 1)
	cluster.Prefer(&app.Spec.Template.Spec, node)
	Expect(c.Create(ctx, app)).To(Succeed())
	Expect(c.AwaitReady(ctx, namespace, "web", 1)).To(ConsistOf(HaveField("Spec.NodeName", node)))
	return namespace
}

func expectMovedOff(ctx SpecContext, namespace, node string) {
	GinkgoHelper()
	Expect(c.AwaitReady(ctx, namespace, "web", 1)).To(ConsistOf(HaveField("Spec.NodeName", Not(Equal(node)))))
	Expect(c.Kubectl(ctx, "uncordon", node).Err()).To(Succeed())
}

var _ = Describe("The files in dist", func() {
	It("each have their checksum", func() {
		files, err := filepath.Glob(filepath.Join(downloads, "nodegate-*"))
		Expect(err).NotTo(HaveOccurred())
		Expect(files).To(ContainElement(HaveSuffix("nodegate-image.tar")))
		for _, file := range files {
			content, err := os.ReadFile(file)
			Expect(err).NotTo(HaveOccurred())
			Expect(os.ReadFile(filepath.Join(downloads, "SHA256SUMS"))).To(ContainSubstring("%x  %s\n", sha256.Sum256(content), filepath.Base(file)))
		}
	})

	It("refuse a cordon during a freeze, and drain the node after it", func(ctx SpecContext) {
		GinkgoT().Chdir(downloads)
		version := strings.Fields(c.Nodegate(ctx, "version").Stdout)[1]
		release, err := c.Install(ctx, cluster.InstallOptions{Chart: fmt.Sprintf("./nodegate-%s.tgz", version), Values: "policy: {action: enforce}"})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(release.Uninstall)
		Expect(c.Kubectl(ctx, "get", "deployments", "--namespace=nodegate", "--output=wide").Stdout).To(ContainSubstring(" nodegate:%s ", version))
		namespace := deployOn(ctx, "worker-1")

		Expect(c.Nodegate(ctx, "freeze", "--for=1h", "--reason=stocktaking").Err()).To(Succeed())
		Eventually(func() string { return c.Kubectl(ctx, "cordon", "worker-1", "--dry-run=server").Stderr }).Should(ContainSubstring("stocktaking"))
		Expect(c.Nodegate(ctx, "drain", "worker-1").ExitCode).To(Equal(2))

		Expect(c.Kubectl(ctx, "delete", "gateoverrides", "--all").Err()).To(Succeed())
		Expect(c.Nodegate(ctx, "check", "worker-1", "--wait=1m").Err()).To(Succeed())
		Expect(c.Nodegate(ctx, "drain", "worker-1").Err()).To(Succeed())
		expectMovedOff(ctx, namespace, "worker-1")
	})
})

var _ = Describe("The last commit, fetched from a git URL", func() {
	var commit, elsewhere string

	BeforeEach(func() {
		commit, elsewhere = run(c.Root, "git", "rev-parse", "HEAD"), GinkgoT().TempDir()
		origin := GinkgoT().TempDir()
		run(origin, "git", "init", "--quiet", "--bare", "--initial-branch=main")
		run(origin, "git", "fetch", "--quiet", "--update-shallow", c.Root, "HEAD:refs/heads/main")
		for name, value := range map[string]string{
			"GOPRIVATE": module, "GONOPROXY": module, "GOBIN": elsewhere, "GIT_ALLOW_PROTOCOL": "file",
			"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		} {
			GinkgoT().Setenv(name, value)
		}
	})

	It("installs with go install", func() {
		run(elsewhere, "go", "install", module+"/cmd/nodegate@"+commit)
		Expect(run(elsewhere, "./nodegate", "version")).To(ContainSubstring(commit[:12]))
	})

	It("lends drain to another module, without controller-runtime", func(ctx SpecContext) {
		Expect(os.CopyFS(elsewhere, os.DirFS("testdata"))).To(Succeed())
		run(elsewhere, "go", "mod", "init", "example.com/importer")
		run(elsewhere, "go", "get", module+"/drain@"+commit)
		run(elsewhere, "go", "build", "-mod=mod", ".")
		Expect(os.ReadFile(filepath.Join(elsewhere, "go.mod"))).NotTo(ContainSubstring("controller-runtime"))

		namespace := deployOn(ctx, "worker-2")
		Expect(cluster.Run(c.Command(ctx, filepath.Join(elsewhere, "importer"), "worker-2")).Err()).To(Succeed())
		expectMovedOff(ctx, namespace, "worker-2")
	})
})
