package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/test/cluster"
)

const (
	manifest = `apiVersion: nodegate.dev/v1alpha1
kind: ClusterUpgrade
metadata: {name: demo}
spec:
  version: ` + cluster.Version + `
  snapshot: {skip: true}
  executor:
    job:
      template:
        spec: {template: {spec: {containers: [{name: upgrade, image: example.com/ansible}]}}}
`
	getRun = "kubectl get clusterupgrade demo --output=jsonpath={.status.phase}:{.status.message}"
)

func (d *demo) upgrade(ctx context.Context) {
	d.heading("3. A whole upgrade, under the same gates")
	d.say("kubectl drain could never evict shop, but a run can move it. The run's Jobs are simulated.")
	d.quote("\n" + manifest)
	shop := d.readyPod(ctx, "shop")
	outage := d.watchForOutage(ctx, "shop")
	work := d.holdUpgradeSteps()
	d.do(func() error { return d.Apply(ctx, manifest).Err() })

	d.quote("\n")
	d.upgradeNode(ctx, work, "cp-1", func() {})
	d.upgradeNode(ctx, work, "worker-1", func() { d.fire(ctx) })
	d.say("%s fired meanwhile. The node in hand is finished, and the next one waits.", alert)
	d.await(ctx, getRun, alert)
	status := d.show(ctx, "nodegate status")
	d.claim(hasAll(status.Stdout, "Waiting", alert) && len(d.cordoned(ctx)) == 0, "The run waits, with no node cordoned.")

	d.say("The alert ends, and nobody touches the run.")
	d.do(func() error { return d.Prometheus.Resolve(ctx, alert) })
	d.upgradeNode(ctx, work, "worker-2", func() {
		d.release.Replicas[0].Kill()
		d.quote("The controller is killed with SIGKILL in the middle of worker-2, and started again.")
		d.do(func() error { return d.release.Replicas[0].Start(ctx) })
	})
	d.upgradeNode(ctx, work, "worker-3", func() {})
	d.await(ctx, getRun, "Succeeded:")

	nodes := d.show(ctx, "kubectl get nodes")
	d.claim(strings.Count(nodes.Stdout, cluster.Version) == 4 && len(d.cordoned(ctx)) == 0, "The run succeeded: every node is at %s, and none is cordoned.", cluster.Version)
	d.claim(len(work) == 0, "No node was upgraded twice.")
	d.claim(d.readyPod(ctx, "shop").UID != shop.UID && !outage.Load(), "shop was moved, and had a Ready pod at every moment.")
}

// heldStep is an upgrade Job that runs until it is released.
type heldStep struct {
	node    string
	release chan struct{}
}

func (d *demo) holdUpgradeSteps() chan heldStep {
	work := make(chan heldStep, 16)
	d.HandleSteps(func(ctx context.Context, step cluster.Step) cluster.StepResult {
		if step.Name == "upgrade" {
			held := heldStep{node: step.Node, release: make(chan struct{})}
			work <- held
			<-held.release
		}
		return d.SimulateStep(ctx, step)
	})
	return work
}

// upgradeNode expects the node to be next and alone, and lets its Job end after meanwhile.
func (d *demo) upgradeNode(ctx context.Context, work <-chan heldStep, node string, meanwhile func()) {
	var step heldStep
	d.do(func() error {
		return cluster.Poll(ctx, "the upgrade of "+node, func(ctx context.Context) error {
			select {
			case step = <-work:
				return nil
			default:
				return fmt.Errorf("the run is at %s", d.run(ctx, getRun).Output())
			}
		})
	})
	d.claim(step.node == node && slices.Equal(d.cordoned(ctx), []string{node}), "%s is being upgraded, and is the only node cordoned.", node)
	d.do(func() error {
		meanwhile()
		close(step.release)
		return d.err
	})
}

func (d *demo) cordoned(ctx context.Context) []string {
	result := d.run(ctx, "kubectl get nodes --field-selector=spec.unschedulable=true --output=jsonpath={.items[*].metadata.name}")
	d.do(result.Err)
	return strings.Fields(result.Stdout)
}

// watchForOutage follows every change to the app's pods. A watch that breaks
// counts as an outage, since it proves nothing.
func (d *demo) watchForOutage(ctx context.Context, app string) *atomic.Bool {
	var outage atomic.Bool
	d.do(func() error {
		changes, err := d.Clientset.CoreV1().Pods("default").Watch(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		go func() {
			defer outage.Store(true)
			ready := map[types.UID]bool{}
			for change := range changes.ResultChan() {
				pod, ok := change.Object.(*corev1.Pod)
				if !ok {
					return
				}
				ready[pod.UID] = cluster.IsReady(pod)
				if !slices.Contains(slices.Collect(maps.Values(ready)), true) {
					return
				}
			}
		}()
		return nil
	})
	return &outage
}
