package faults_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

func (t *trial) addWorker(ctx context.Context) (string, bool) {
	name := fmt.Sprint("worker-new-", t.faults)
	Expect(t.AddNodes(ctx, cluster.Node{Name: name, Version: oldVersion})).To(Succeed())
	return name, true
}

// removeWorker prefers one that is cordoned, and leaves two.
func (t *trial) removeWorker(ctx context.Context) (string, bool) {
	workers := slices.DeleteFunc(t.nodes(ctx), func(node corev1.Node) bool { return !isWorker(node) })
	if len(workers) <= 2 {
		return "", false
	}
	if out := cordoned(workers); len(out) > 0 {
		workers = out
	}
	name := pick(t, workers).Name
	t.destroyed = true
	Expect(t.RemoveNodes(ctx, name)).To(Succeed())
	return name, true
}

func cordoned(nodes []corev1.Node) []corev1.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool { return !node.Spec.Unschedulable })
}

func (t *trial) uncordon(ctx context.Context) (string, bool) {
	out := cordoned(t.nodes(ctx))
	if len(out) == 0 {
		return "", false
	}
	node := pick(t, out)
	Expect(t.Client.Patch(ctx, &node, merge(`{"spec":{"unschedulable":null}}`))).To(Succeed())
	return node.Name, true
}

// cordonForAWhile races the run for every node in turn, through the webhook, and
// keeps those that it gets while the run works on.
func cordonForAWhile(ctx context.Context, t *trial) {
	nodes := t.nodes(ctx)
	var ours []*corev1.Node
	for _, i := range t.dice.Perm(len(nodes)) {
		// With the version in the patch, a cordon that succeeds is ours and not the run's.
		node := &nodes[i]
		cordon := merge(`{"metadata":{"resourceVersion":%q},"spec":{"unschedulable":true}}`, node.ResourceVersion)
		if !node.Spec.Unschedulable && t.Client.Patch(ctx, node, cordon) == nil {
			t.log("  cordoned %s", node.Name)
			ours = append(ours, node)
		}
	}
	enough, longest := t.api.writes.Load()+20, time.Now().Add(3*time.Second)
	t.await(func(status v1alpha1.ClusterUpgradeStatus) bool {
		return t.api.writes.Load() >= enough || status.Phase == v1alpha1.PhaseWaiting || time.Now().After(longest)
	})
	for _, node := range ours {
		Expect(t.Client.Get(ctx, client.ObjectKeyFromObject(node), node)).To(Succeed())
		Expect(node.Spec.Unschedulable).To(BeTrue(), "the run lifted someone else's cordon of %s", node.Name)
		Expect(t.Client.Patch(ctx, node, merge(`{"spec":{"unschedulable":null}}`))).To(Succeed())
	}
}

// order merges JSON fields into the run's spec.
func order(fields string) harm {
	return func(t *trial, ctx context.Context) (string, bool) {
		run := &v1alpha1.ClusterUpgrade{}
		run.Name = t.name
		Expect(t.Client.Patch(ctx, run, merge(`{"spec":{%s}}`, fields))).To(Succeed())
		return "", true
	}
}

func resume(ctx context.Context, t *trial) {
	t.await(func(status v1alpha1.ClusterUpgradeStatus) bool { return status.Phase == v1alpha1.PhasePaused })
	order(`"paused":false`)(t, ctx)
}

func (t *trial) skip(ctx context.Context) (string, bool) {
	run := t.run.Load()
	if len(run.Status.Active) == 0 || len(run.Spec.Skip) > 0 {
		return "", false
	}
	name := pick(t, run.Status.Active).Name
	order(fmt.Sprintf(`"skip":[{"node":%q}]`, name))(t, ctx)
	return name, true
}
