// Package upgrade_test runs ClusterUpgrades on a real control plane. The work on
// a node is simulated: a handler in this process stands in for each Job's container.
package upgrade_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

const (
	oldVersion = "v1.33.4"
	newVersion = "v1.34.3"

	// patience bounds what is expected to happen; it costs nothing when it does.
	patience = 90 * time.Second
)

var (
	c       *cluster.Cluster
	release *cluster.Release
	// steps is what the Jobs of the current spec did.
	steps *journal
)

func TestUpgrade(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	SetDefaultConsistentlyDuration(time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "upgrade")
}

// policy gives nodes with certain labels rules of their own, so that no spec has to change it.
func policy() string {
	return `
apiVersion: nodegate.dev/v1alpha1
kind: Policy
action: enforce
gates:
  - {name: alerts, alerts: {prometheus: {url: "` + c.Prometheus.URL + `"}, interval: 1s}}
  - {name: one-at-a-time, budget: {maxUnavailable: 1}}
  - {name: one-rack, budget: {maxUnavailable: 8, topologyKey: rack}}
  - {name: settled, soak: {duration: 3s}}
rules:
  - {name: fleet, match: {nodes: rack}, gates: [one-rack]}
  - {name: soaked, match: {nodes: soaked}, gates: [one-at-a-time, settled]}
  - {name: everyone, gates: [alerts, one-at-a-time]}
`
}

var _ = BeforeSuite(func(ctx context.Context) {
	var err error
	c, err = cluster.Start(ctx, cluster.Options{Prometheus: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Stop)
	release, err = c.Install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues(policy()) + "upgrader: {snapshotNamespaces: [kube-system]}"})
	Expect(err).NotTo(HaveOccurred())
})

var _ = BeforeEach(func() {
	steps = &journal{}
	c.HandleSteps(steps.handle)
	logged := len(release.Logs())
	DeferCleanup(func(ctx context.Context) {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Println(c.Kubectl(ctx, "get", "clusterupgrades", "-o", "yaml").Output(), release.Logs()[logged:])
		}
		removeRunsAndNodes(ctx)
	})
})

func removeRunsAndNodes(ctx context.Context) {
	Expect(c.Client.DeleteAllOf(ctx, &v1alpha1.ClusterUpgrade{})).To(Succeed())
	var names []string
	for _, node := range nodes(ctx) {
		names = append(names, node.Name)
	}
	Expect(c.RemoveNodes(ctx, names...)).To(Succeed())
	Eventually(func(g Gomega) {
		var runs v1alpha1.ClusterUpgradeList
		g.Expect(c.Client.List(ctx, &runs)).To(Succeed())
		g.Expect(runs.Items).To(BeEmpty())
	}).Should(Succeed())
}

func addNodes(ctx context.Context, nodes ...cluster.Node) {
	GinkgoHelper()
	Expect(c.AddNodes(ctx, nodes...)).To(Succeed())
}

// addWorkers adds old workers to a control plane that needs no upgrade.
func addWorkers(ctx context.Context, count int) {
	GinkgoHelper()
	addNodes(ctx, append(cluster.Nodes(1, 0, newVersion), cluster.Nodes(0, count, oldVersion)...)...)
}

func nodes(ctx context.Context) []corev1.Node {
	GinkgoHelper()
	list, err := c.Clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	Expect(err).NotTo(HaveOccurred())
	return list.Items
}

func node(ctx context.Context, name string) *corev1.Node {
	GinkgoHelper()
	node, err := c.Clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	Expect(err).NotTo(HaveOccurred())
	return node
}

func kubectl(ctx context.Context, args ...string) string {
	GinkgoHelper()
	result := c.Kubectl(ctx, args...)
	Expect(result.Err()).NotTo(HaveOccurred())
	return result.Output()
}

// newNamespace is emptied when the spec ends, so that its pods do not land on the next spec's nodes.
func newNamespace(ctx context.Context) string {
	GinkgoHelper()
	namespace, err := c.NewNamespace(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func(ctx context.Context) {
		kubectl(ctx, "delete", "deployments,daemonsets,pdb,pods", "--all", "--wait=false", "-n", namespace)
	})
	return namespace
}
