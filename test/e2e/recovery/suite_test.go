// Package recovery_test covers the gates workloadsRecovered and smokeTest, and a run's own use of both checks.
package recovery_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/noderecord"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

const stableFor = time.Second

// values ask neither gate of a run, which must make both checks all the same.
const values = `
policy:
  action: enforce
  gates:
    - {name: recovered, workloadsRecovered: {stableFor: 1s, ignoreNamespaces: [nodegate, ci]}}
    - {name: smoke, smokeTest: {timeout: 5s}}
    - {name: three-at-a-time, budget: {maxUnavailable: 3}}
  rules:
    - {name: runs, match: {operations: [upgrade, reboot]}, gates: [three-at-a-time]}
    - {name: everyone}
`

var (
	c         *cluster.Cluster
	release   *cluster.Release
	steps     *rig.Journal
	namespace string
)

func TestRecovery(t *testing.T) { rig.RunSuite(t, "recovery") }

var _ = BeforeSuite(func(ctx context.Context) {
	c, release = rig.Install(ctx, cluster.Options{}, func(*cluster.Cluster) cluster.InstallOptions {
		return cluster.InstallOptions{Values: values, Replicas: 2}
	})
})

var _ = BeforeEach(func(ctx context.Context) {
	steps = rig.BeginSpec()
	c.HandleSmokeTests(nil)
	rig.AddWorkers(ctx, 3)
	namespace = rig.NewNamespace(ctx)
	awaitRecord(ctx)
})

// awaitRecord waits until nothing is owed: the nodes have the names of the last spec's.
func awaitRecord(ctx context.Context) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		stored, err := c.Clientset.CoreV1().ConfigMaps("nodegate").Get(ctx, noderecord.Name, metav1.GetOptions{})
		g.Expect(err).NotTo(HaveOccurred())
		record, err := noderecord.Read(stored)
		for _, node := range rig.Nodes(ctx) {
			g.Expect(record.Boots, err).To(HaveKeyWithValue(node.Name, noderecord.BootOf(&node)))
			g.Expect(record.Taken).NotTo(HaveKey(node.Name))
		}
	}).Should(Succeed())
	Eventually(func() error { return c.Nodegate(ctx, "check").Err() }).Should(Succeed())
}

// gate polls what nodegate check says of one gate for a node.
func gate(ctx context.Context, name, node string) func() (gates.Result, error) {
	return func() (gates.Result, error) {
		var verdict gates.Verdict
		err := json.Unmarshal([]byte(c.Nodegate(ctx, "check", node, "-o", "json").Stdout), &verdict)
		for _, result := range verdict.Gates {
			if result.Name == name {
				return result, nil
			}
		}
		return gates.Result{}, err
	}
}

func beOpen(fragments ...string) OmegaMatcher   { return be(gates.Open, fragments) }
func beClosed(fragments ...string) OmegaMatcher { return be(gates.Closed, fragments) }

func be(state gates.State, fragments []string) OmegaMatcher {
	matchers := []OmegaMatcher{HaveField("State", state)}
	for _, fragment := range fragments {
		matchers = append(matchers, HaveField("Evidence", ContainSubstring("%s", fragment)))
	}
	return And(matchers...)
}

// cordon is a dry run, which the webhook answers as it would the real one.
func cordon(ctx context.Context, node string) func() error {
	return func() error {
		return c.Kubectl(ctx, "patch", "node", node, "--dry-run=server", "-p", `{"spec":{"unschedulable":true}}`).Err()
	}
}

func drain(ctx context.Context, node string) {
	GinkgoHelper()
	Expect(rig.Kubectl(ctx, "drain", node, "--ignore-daemonsets", "--pod-selector=app")).To(ContainSubstring(node + " cordoned"))
}

// pinned runs one pod that needs a label which only worker-1 has.
func pinned(ctx context.Context, in, name string) *appsv1.Deployment {
	GinkgoHelper()
	giveDevice(ctx)
	app := cluster.Deployment(in, name, 1)
	app.Spec.Template.Spec.NodeSelector = map[string]string{"device": "there"}
	Expect(c.Create(ctx, app)).To(Succeed())
	Expect(c.AwaitReady(ctx, in, name, 1)).To(HaveLen(1))
	return app
}

func giveDevice(ctx context.Context) {
	rig.Kubectl(ctx, "label", "node", "worker-1", "device=there", "--overwrite")
}

// loseDevice is a maintenance of worker-1 after which what is pinned to it cannot run.
func loseDevice(ctx context.Context, meanwhile ...func()) {
	GinkgoHelper()
	drain(ctx, "worker-1")
	rig.Kubectl(ctx, "label", "node", "worker-1", "device-")
	for _, do := range meanwhile {
		do()
	}
	rig.Kubectl(ctx, "uncordon", "worker-1")
}

// killLeader leaves one replica, which has yet to take over. The other is started again when the spec ends.
func killLeader(ctx context.Context) {
	GinkgoHelper()
	leads := func(replica *cluster.Replica) bool {
		metrics, err := replica.Metrics(ctx)
		return err == nil && cluster.SumSeries(metrics, "leader_election_master_status") == 1
	}
	leader := slices.IndexFunc(release.Replicas, leads)
	Expect(leader).NotTo(Equal(-1))
	release.RouteTo(release.Replicas[1-leader])
	release.Replicas[leader].Kill()
	DeferCleanup(func(ctx context.Context) {
		Expect(release.Replicas[leader].Start(ctx)).To(Succeed())
		release.RouteTo(release.Replicas...)
	})
}

// restart stops every replica, and starts them again after something has been done.
func restart(ctx context.Context, meanwhile func()) {
	GinkgoHelper()
	for _, replica := range release.Replicas {
		replica.Stop()
	}
	meanwhile()
	for _, replica := range release.Replicas {
		Expect(replica.Start(ctx)).To(Succeed())
	}
}

// failsOn plays the smoke tests of some nodes, or of all, with this report.
func failsOn(report string, nodes ...string) {
	c.HandleSmokeTests(func(_ context.Context, step cluster.Step) cluster.StepResult {
		if len(nodes) == 0 || slices.Contains(nodes, step.Pod.Spec.NodeName) {
			return cluster.StepResult{Message: report}
		}
		return cluster.StepResult{Message: `{"dns":"","api":"","peer":""}`}
	})
}

const noForwarding = `{"dns":"","api":"","peer":"cannot reach pod web/a on worker-2 at 10.244.0.9:80: no answer in time"}`
