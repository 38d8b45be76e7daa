//go:build dist

// Package dist_test releases the last commit to loopback, and uses it as someone without the checkout would.
package dist_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/hack/programs"
	"github.com/nodegate/nodegate/test/cluster"
)

const (
	module = "github.com/nodegate/nodegate"
	// version is not the checkout's, so whatever reports it has it from the release.
	version      = "0.99.0"
	chartArchive = "nodegate-" + version + ".tgz"
)

var (
	systems = strings.Fields(cmp.Or(os.Getenv("SYSTEMS"), "linux"))
	arches  = []string{"amd64", "arm64"}
	crane   = programs.Crane.Path("crane")

	c   *cluster.Cluster
	hub *forge
	// origin is a bare repository with the last commit, and downloads holds the release's files.
	origin, downloads string
)

func TestDist(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Distribution")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	Expect(programs.Fetch(ctx, os.Stderr, programs.GoReleaser, programs.Syft, programs.Crane, programs.Krew, programs.Helm3, programs.Helm4)).To(Succeed())
	// Go then records the tag in the binaries, as it does in the workflow, and syft reads it there.
	GinkgoT().Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -buildvcs=true")
	root, err := programs.Root()
	Expect(err).NotTo(HaveOccurred())
	origin, downloads = GinkgoT().TempDir(), GinkgoT().TempDir()
	run(origin, "git", "init", "--quiet", "--bare", "--initial-branch=main")
	run(origin, "git", "fetch", "--quiet", "--no-tags", "--update-shallow", root, "HEAD:refs/heads/main")
	hub = startForge(downloads)

	By("releasing a tagged clone")
	clone := cloneAt(version)
	run(clone, "git", "tag", "v"+version)
	Expect(makeRelease(clone, hub.registry(), version).Err()).To(Succeed())
	Expect(os.CopyFS(downloads, os.DirFS(filepath.Join(clone, "dist")))).To(Succeed())
	Expect(os.RemoveAll(clone)).To(Succeed())

	c, err = cluster.Start(ctx, cluster.Options{Nodes: cluster.Nodes(1, 3, "v1.33.4"), Binary: unpack(runtime.GOOS, runtime.GOARCH)})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Stop)
})

// cloneAt clones the last commit, and commits a version to its chart.
func cloneAt(chartVersion string) string {
	GinkgoHelper()
	clone := GinkgoT().TempDir()
	run(clone, "git", "clone", "--quiet", "--config=user.name=Rehearsal", "--config=user.email=rehearsal@example.com",
		"--config=commit.gpgSign=false", "--config=tag.gpgSign=false", origin, ".")
	run(clone, "sed", "-i", "-E", `s/^(version|appVersion): .*/\1: `+chartVersion+"/", "charts/nodegate/Chart.yaml")
	run(clone, "git", "commit", "--quiet", "--all", "--message=Release "+chartVersion)
	return clone
}

// makeRelease is the workflow's step, with the forge on loopback.
func makeRelease(clone, registry, tagged string) cluster.Result {
	return cluster.Run(exec.Command("make", "-C", clone, "release",
		"VERSION="+tagged, "REGISTRY="+registry, "HOMEPAGE="+hub.homepage(), "SYSTEMS="+strings.Join(systems, " ")))
}

func archiveName(system, arch string) string {
	return "nodegate-" + version + "-" + system + "-" + arch + ".tar.gz"
}

// unpack returns the path of a platform's released binary.
func unpack(system, arch string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	run(dir, "tar", "-xzf", filepath.Join(downloads, archiveName(system, arch)))
	return filepath.Join(dir, "nodegate")
}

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
