package gates

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/internal/kube"
)

// troubledCluster summarizes, for the full example policy, a cluster in which a
// tenth of the nodes and their pods are down and every alert blocks.
func troubledCluster(t testing.TB, nodeCount, alertCount int) (*Policy, *Snapshot) {
	t.Helper()
	text, err := os.ReadFile("../examples/policy-full.yaml")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	policy, w := mustParse(t, string(text)), world{nodes: fleet(nodeCount, nodeCount/10), slots: []string{"n0001"}}
	for _, n := range w.nodes {
		if w.pods = append(w.pods, pod("cni-"+n.Name, n.Name)); !kube.NodeReady(n) {
			unready(w.pods[len(w.pods)-1])
		}
	}
	snapshot, gate := w.snapshot(t, policy), *conditionOf[*Alerts](policy)
	gate.TargetLabels = []string{"node"}
	storm := alerting("DiskFull severity=critical")
	for i := range alertCount {
		storm = storm.firing(fmt.Sprintf("node=n%04d disk=%d", i%nodeCount, i))
	}
	put(snapshot, &policy.Gates[0], serving(storm).poll(t, gate))
	return policy, snapshot
}

func TestTheSnapshotAndTheRefusalOfALargeClusterAreSmall(t *testing.T) {
	g := NewWithT(t)
	policy, snapshot := troubledCluster(t, 5000, 10_000)
	data, err := json.Marshal(snapshot)
	g.Expect(len(data), err).To(BeNumerically("<", 40<<10))
	message := Decide(policy, snapshot, cordon("n0499"), noon).Message
	g.Expect(message).To(HavePrefix("5 of 5 gates not open"))
	g.Expect(len(message)).To(BeNumerically("<", 1024))
}

// BenchmarkDecide reports a refusal's cost as a ratio to that at 500 nodes and
// 100 alerts. The two take turns, so that the machine's load falls on both.
func BenchmarkDecide(b *testing.B) {
	timer := func(nodeCount, alertCount int) func() time.Duration {
		policy, snapshot := troubledCluster(b, nodeCount, alertCount)
		return func() time.Duration {
			began := time.Now()
			Decide(policy, snapshot, cordon("n0499"), noon)
			return time.Since(began)
		}
	}
	baseline := timer(500, 100)
	for _, size := range [][2]int{{5000, 100}, {500, 10_000}, {5000, 10_000}} {
		b.Run(fmt.Sprintf("nodes=%d/alerts=%d", size[0], size[1]), func(b *testing.B) {
			measured := timer(size[0], size[1])
			var small, large []time.Duration
			for b.Loop() {
				small, large = append(small, baseline()), append(large, measured())
			}
			b.ReportMetric(median(large), "ns/op")
			b.ReportMetric(median(large)/median(small), "x-baseline")
		})
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}
