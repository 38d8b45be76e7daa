// Package compat_test installs each earlier release, uses it, and upgrades to
// the checkout. What it stored, and what its manual shows, must still work.
package compat_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/test/cluster"
)

// releases has a line for each release. Each gets a cluster of its own.
var releases = []release{
	{version: "0.1.0", commit: "347c9d6"},
}

const checkout = "../../.."

func TestCompat(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Compatibility", AroundNode(cluster.Bounded))
}

// The suite imports little of the product. Unless it has listed the product's
// files, go test answers from its cache after they have changed.
var _ = BeforeSuite(func() {
	Expect(fs.WalkDir(os.DirFS(checkout), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && strings.HasPrefix(path, ".") {
			return fs.SkipDir
		}
		return err
	})).To(Succeed())
})

var _ = Describe("after an upgrade", func() {
	for _, r := range releases {
		// The run is finished only after the specs that need it in mid-node.
		Describe("from "+r.version, Ordered, ContinueOnFailure, func() {
			s := &scene{release: r}
			BeforeAll(s.useAndUpgrade)
			AfterEach(s.explainFailure)

			Describe("admission", s.describeAdmission)
			Describe("a schedule", s.describeSchedules)
			Describe("a run in mid-node", s.describeRun)
			Describe("the old manual's programs", s.describePrograms)
			Describe("the old manual", s.describeManual)
		})
	}
})

// scene is a cluster, and what the old release had stored in it when it was stopped.
type scene struct {
	*cluster.Cluster
	release   release
	installed *cluster.Release
	namespace string

	admission storedAdmission
	schedules storedSchedules
	run       storedRun
}

func (s *scene) useAndUpgrade(ctx context.Context) {
	By("building the release while the cluster starts")
	s.release.extract(ctx)
	built := make(chan cluster.Result, 1)
	go func() { built <- s.release.build(ctx) }()
	s.Cluster = must(cluster.Start(ctx, cluster.Options{
		Nodes: append(gatedNodes(), runNodes()...), Prometheus: true, Uncached: []string{"pods", "jobs.batch"},
	}))
	DeferCleanup(s.Stop)
	succeed(<-built)
	// The checkout's binary is built meanwhile. Its first use reports any error.
	go func() { _, _ = s.Path(ctx, "nodegate") }()

	By("installing it")
	s.namespace = must(s.NewNamespace(ctx))
	policy := s.policy()
	values := cluster.PolicyValues(policy) + "webhook: {jobNamespaces: [" + s.namespace + "]}\n"
	s.installed = must(s.Install(ctx, cluster.InstallOptions{
		Chart: s.release.path("charts/nodegate"), Binary: s.release.binary, Values: values, Replicas: 2,
	}))

	By("storing slots, overrides, a run and schedules")
	s.storeAdmission(ctx)
	s.storeRun(ctx)
	s.storeSchedules(ctx)
	s.recordVerdicts(ctx)

	By("trying the policy with the new binary first, as the changelog asks")
	Expect(s.pipe(ctx, policy, "nodegate", "check", "edge-1", "--policy=-").Stdout).To(MatchRegexp(`(?m)^alerts +CLOSED .*DiskFull`))

	By("stopping the old replicas")
	for _, replica := range s.installed.Replicas {
		replica.Stop()
	}
	published := s.publishedVersion(ctx)
	s.run.before = s.runStatus(ctx)
	s.endJobUnseen(ctx)
	s.schedules.repository.publish(laterPatch)

	By("upgrading")
	Expect(s.installed.UpgradeToCheckout(ctx, values)).To(Succeed())
	// Until then, nodegate check would repeat what the old release published.
	Eventually(s.publishedVersion).WithContext(ctx).ShouldNot(Equal(published))
	// The changelog warns that the webhook does not answer at once.
	Eventually(cordon).WithContext(ctx).WithArguments(s.admission.users["bob"], "edge-1", client.DryRunAll).
		Should(MatchError(ContainSubstring("denied the request")))
}

func (s *scene) publishedVersion(ctx context.Context) string {
	return succeed(s.Kubectl(ctx, "get", "configmap", "nodegate-state", "-n", s.installed.Namespace, "-o=jsonpath={.metadata.resourceVersion}"))
}

func (s *scene) explainFailure(ctx context.Context) {
	if CurrentSpecReport().Failed() && s.installed != nil {
		GinkgoWriter.Println(s.Kubectl(ctx, "get", "clusterupgrades,upgradeschedules,nodes").Output(), s.installed.Logs())
	}
}

// oldNodegate runs the release's own command line.
func (s *scene) oldNodegate(ctx context.Context, args ...string) cluster.Result {
	return cluster.Run(s.Command(ctx, s.release.binary, args...))
}

func (s *scene) pipe(ctx context.Context, input, program string, args ...string) cluster.Result {
	cmd := s.Command(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	return cluster.Run(cmd)
}

// succeed is the standard output of a command that must have succeeded.
func succeed(result cluster.Result) string {
	GinkgoHelper()
	Expect(result.Err()).To(Succeed())
	return result.Stdout
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func read(path string) string {
	GinkgoHelper()
	return string(must(os.ReadFile(path)))
}

func write(path, text string) {
	GinkgoHelper()
	Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
}
