package faults_test

import (
	"context"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func cordoned(nodes []corev1.Node) []corev1.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool { return !node.Spec.Unschedulable })
}

func (t *trial) uncordon(ctx context.Context) (string, bool) {
	out := cordoned(t.nodes(ctx))
	if len(out) == 0 {
		return "", false
	}
	node := pick(t, out)
	Expect(t.liftCordon(ctx, node.Name)).To(Succeed())
	return node.Name, true
}

func (t *trial) liftCordon(ctx context.Context, name string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return client.IgnoreNotFound(t.Client.Patch(ctx, node, merge(`{"spec":{"unschedulable":null}}`)))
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
		// One that is NotReady is out already, and its cordon would take nothing from the budget.
		if !node.Spec.Unschedulable && !t.machines.isDown(node.Name) && t.Client.Patch(ctx, node, cordon) == nil {
			t.log("  cordoned %s", node.Name)
			ours = append(ours, node)
		}
	}
	enough, longest := t.api.writes.Load()+20, time.Now().Add(3*time.Second)
	t.await(func(status v1alpha1.ClusterUpgradeStatus) bool {
		return t.api.writes.Load() >= enough || status.Phase == v1alpha1.PhaseWaiting || time.Now().After(longest)
	})
	for _, node := range ours {
		err := t.Client.Get(ctx, client.ObjectKeyFromObject(node), node)
		if apierrors.IsNotFound(err) {
			continue // The run has replaced it.
		}
		Expect(err).NotTo(HaveOccurred())
		if _, lifted := t.vouchedFor.Load(node.UID); !lifted {
			Expect(node.Spec.Unschedulable).To(BeTrue(), "the run lifted someone else's cordon of %s", node.Name)
		}
		Expect(t.liftCordon(ctx, node.Name)).To(Succeed())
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
	run := t.stored(ctx)
	if len(run.Status.Active) == 0 || len(run.Spec.Skip) > 0 {
		return "", false
	}
	name := pick(t, run.Status.Active).Name
	return name, t.tryEdit(ctx, run, skipping(name))
}

func skipping(node string) func(*v1alpha1.ClusterUpgradeSpec) {
	return func(spec *v1alpha1.ClusterUpgradeSpec) {
		spec.Skip = append(spec.Skip, v1alpha1.SkippedNode{Node: node})
	}
}
