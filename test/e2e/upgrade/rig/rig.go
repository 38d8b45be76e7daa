// Package rig holds what the suites of runs share. The work on a node is
// simulated: a handler in this process stands in for each Job's container.
package rig

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

// The versions between which most specs upgrade.
const (
	OldVersion = "v1.33.4"
	NewVersion = "v1.34.3"
)

// Patience bounds what is expected to happen; it costs nothing when it does.
const Patience = 90 * time.Second

// A process runs one suite, and one spec at a time.
var (
	c       *cluster.Cluster
	release *cluster.Release
	steps   *Journal
)

// RunSuite runs the package's specs.
func RunSuite(t *testing.T, name string) {
	t.Helper()
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(Patience)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyDuration(time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, name, AroundNode(cluster.Bounded))
}

// Install starts the suite's cluster, and installs nodegate with the options that it then asks for.
func Install(ctx context.Context, options cluster.Options, install func(*cluster.Cluster) cluster.InstallOptions) (*cluster.Cluster, *cluster.Release) {
	GinkgoHelper()
	var err error
	c, err = cluster.Start(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Stop)
	release, err = c.Install(ctx, install(c))
	Expect(err).NotTo(HaveOccurred())
	return c, release
}

// BeginSpec returns the spec's journal. The spec's runs and nodes are removed when it ends.
func BeginSpec() *Journal {
	steps = &Journal{}
	c.HandleSteps(steps.handle)
	PassEverySmokeCheck()
	logged := len(release.Logs())
	DeferCleanup(func(ctx context.Context) {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Println(c.Kubectl(ctx, "get", "clusterupgrades", "-o", "yaml").Output(), release.Logs()[logged:])
		}
		removeRunsAndNodes(ctx)
	})
	return steps
}

func removeRunsAndNodes(ctx context.Context) {
	Expect(c.Client.DeleteAllOf(ctx, &v1alpha1.ClusterUpgrade{})).To(Succeed())
	var names []string
	for _, node := range Nodes(ctx) {
		names = append(names, node.Name)
	}
	Expect(c.RemoveNodes(ctx, names...)).To(Succeed())
	Eventually(func(g Gomega) {
		var runs v1alpha1.ClusterUpgradeList
		g.Expect(c.Client.List(ctx, &runs)).To(Succeed())
		g.Expect(runs.Items).To(BeEmpty())
	}).Should(Succeed())
}

// PassEverySmokeCheck reports on peer even with no pod to reach, since whether there is one depends on where nodegate's own have landed.
// A run then notes nothing as left out, and an earlier failure of that check is cleared.
func PassEverySmokeCheck() {
	c.HandleSmokeTests(func(context.Context, cluster.Step) cluster.StepResult {
		return cluster.StepResult{Message: `{"dns":"","api":"","peer":""}`}
	})
}
