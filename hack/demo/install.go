package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/test/cluster"
)

const (
	policyHeader = "apiVersion: nodegate.dev/v1alpha1\nkind: Policy\n"
	policy       = `action: enforce
gates:
  - {name: alerts, alerts: {prometheus: {url: %q}, interval: 1s}}
  - {name: nodes, nodesReady: {maxNotReady: 0}}
  - {name: one-at-a-time, budget: {maxUnavailable: 1}}
  - {name: recovered, workloadsRecovered: {stableFor: 1s}}
  - {name: smoke, smokeTest: {}}
`
	// device is the label of the one node on which zigbee can run.
	device = "zigbee-stick"
)

func (d *demo) install(ctx context.Context) {
	d.heading("nodegate on a local cluster")
	d.say("Real: etcd, the API server, the controller manager, the scheduler, Prometheus, kubectl, Helm, and nodegate under the chart's service account. " +
		"Simulated: the four nodes. No container runs on them, so upgrading one only changes the version that it reports.")
	d.say("The chart is installed with this policy:")
	text := fmt.Sprintf(policy, d.Prometheus.URL)
	d.quote("\n" + text + "\n")
	d.do(func() (err error) {
		d.release, err = d.Install(ctx, cluster.InstallOptions{Values: cluster.PolicyValues(policyHeader + text)})
		return err
	})
	shop, zigbee := cluster.Deployment("default", "shop", 1), cluster.Deployment("default", "zigbee", 1)
	cluster.Prefer(&shop.Spec.Template.Spec, target)
	shop.Spec.Template.Annotations[cluster.ReadyAfter] = "1s"
	zigbee.Spec.Template.Spec.NodeSelector = map[string]string{device: "true"}
	d.must(ctx, "kubectl label node "+target+" "+device+"=true")
	d.do(func() error { return d.Create(ctx, shop, zigbee, cluster.MinAvailable("default", "shop", "1")) })
	d.claim(d.readyPod(ctx, "shop").Spec.NodeName == target && d.readyPod(ctx, "zigbee").Spec.NodeName == target,
		"Two apps run on %s: shop, and zigbee, which needs a device that only this node has.", target)
}

func (d *demo) readyPod(ctx context.Context, app string) (pod corev1.Pod) {
	d.do(func() error {
		pods, err := d.AwaitReady(ctx, "default", app, 1)
		if err == nil {
			pod = pods[0]
		}
		return err
	})
	return pod
}
