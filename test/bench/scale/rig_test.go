// Package scale_test measures nodegate on local clusters of up to 5,000
// simulated nodes. See docs/scale.md.
package scale_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/test/cluster"
)

const (
	largeCluster = 5000
	rackSize     = 50
	oldVersion   = "v1.33.4"
	alertName    = "DiskFull"
	mebibyte     = 1 << 20
)

// policy has a gate of each kind that reads nodes. Its soak is over before the next node asks.
const policy = `
apiVersion: nodegate.dev/v1alpha1
kind: Policy
action: enforce
gates:
  - {name: alerts, alerts: {prometheus: {url: %q}}}
  - {name: nodes, nodesReady: {maxNotReady: 0}}
  - {name: fifty, budget: {maxUnavailable: 50}}
  - {name: settled, soak: {duration: 1ms}}
  - {name: recovered, workloadsRecovered: {stableFor: 5s, ignoreNamespaces: [nodegate]}}
  - {name: smoke, smokeTest: {}}
rules:
  - {name: runs, match: {operations: [upgrade, reboot]}, gates: [alerts, nodes, fifty]}
  - {name: everyone}
`

// rig is a cluster with one control-plane node and one replica of nodegate.
type rig struct {
	*testing.B
	cluster *cluster.Cluster
	release *cluster.Release
	replica *cluster.Replica
}

func newRig(b *testing.B, workers int, uncached ...string) rig {
	b.Helper()
	r := rig{B: b}
	var err error
	r.cluster, err = cluster.Start(b.Context(), cluster.Options{Prometheus: true, Nodes: cluster.Nodes(1, 0, ""), Uncached: uncached})
	r.check(err)
	b.Cleanup(func() { _ = r.cluster.Stop() })
	r.addWorkers(workers)
	r.release, err = r.cluster.Install(b.Context(), cluster.InstallOptions{Values: cluster.PolicyValues(fmt.Sprintf(policy, r.cluster.Prometheus.URL))})
	r.check(err)
	r.replica = r.release.Replicas[0]
	return r
}

// measure runs a benchmark whose result is its metrics alone.
func (r rig) measure(name string, measure func(rig)) {
	r.Run(name, func(b *testing.B) {
		r.B = b
		measure(r)
		b.ReportMetric(0, "ns/op")
	})
}

func worker(i int) string { return fmt.Sprintf("worker-%04d", i) }

func (r rig) addWorkers(count int) {
	var nodes []cluster.Node
	for i := range count {
		nodes = append(nodes, cluster.Node{Name: worker(i), Version: oldVersion, Labels: map[string]string{"rack": fmt.Sprint("r", i/rackSize)}, Edit: flesh})
	}
	r.check(r.cluster.AddNodes(r.Context(), nodes...))
}

// flesh gives a Node the bulk of one that has been at work: some 7 KB as JSON.
func flesh(node *corev1.Node) {
	node.Annotations = map[string]string{}
	for i := range 8 {
		node.Labels[fmt.Sprint("example.com/label-", i)] = "some-value"
		node.Annotations[fmt.Sprint("example.com/annotation-", i)] = "a longer value, of " + node.Name
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable} {
		condition := node.Status.Conditions[0]
		condition.Type, condition.Status, condition.Message = kind, corev1.ConditionFalse, "the kubelet has all that it needs"
		node.Status.Conditions = append(node.Status.Conditions, condition)
	}
	for i := range 25 {
		image := fmt.Sprint("example.com/team/image-", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{image + ":v1.2.3", fmt.Sprintf("%s@sha256:%064x", image, i)}, SizeBytes: 100 * mebibyte})
	}
}

// addPods starts so many pods, each on a worker of its own, and returns their namespace.
func (r rig) addPods(count int) string {
	namespace, err := r.cluster.NewNamespace(r.Context())
	r.check(err)
	r.inParallel(count, func(ctx context.Context, i int) error {
		template := cluster.PodTemplate("app")
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name, pod.Spec.NodeName = namespace, worker(i), worker(i)
		return r.cluster.Create(ctx, pod)
	})
	_, err = r.cluster.AwaitReady(r.Context(), namespace, "app", count)
	r.check(err)
	return namespace
}

func (r rig) inParallel(count int, do func(context.Context, int) error) {
	group, ctx := errgroup.WithContext(r.Context())
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	r.check(group.Wait())
}

func (r rig) setCordon(node string, on bool, dryRun ...string) error {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
	_, err := r.cluster.Clientset.CoreV1().Nodes().Patch(r.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	return err
}

// setAlert fires or resolves an alert, and waits until nodegate knows.
func (r rig) setAlert(firing bool) {
	if firing {
		r.check(r.cluster.Prometheus.Fire(r.Context(), alertName, nil))
		r.awaitGate("alerts", "closed")
	} else {
		r.check(r.cluster.Prometheus.Resolve(r.Context(), alertName))
		r.awaitGate("alerts", "open")
	}
}

func (r rig) awaitGate(gate, state string) {
	r.await("gate "+gate+" to be "+state, func() bool {
		return r.metric("nodegate_gate_state", `gate="`+gate+`"`, `state="`+state+`"`) == 1
	})
}

func (r rig) await(what string, holds func() bool) {
	r.Helper()
	r.check(cluster.Poll(r.Context(), what, func(context.Context) error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	}))
}

func (r rig) metric(name string, labels ...string) float64 {
	metrics, err := r.replica.Metrics(r.Context())
	r.check(err)
	return cluster.SumSeries(metrics, name, labels...)
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}
