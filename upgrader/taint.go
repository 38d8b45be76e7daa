package upgrader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// outdatedTaint sends evicted pods to nodes that are already upgraded, so that they move once.
var outdatedTaint = corev1.Taint{Key: "nodegate.dev/outdated", Effect: corev1.TaintEffectPreferNoSchedule}

func isOutdatedTaint(taint corev1.Taint) bool { return taint.Key == outdatedTaint.Key }

func untaint(node *corev1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOutdatedTaint)
}

// taintOutdated taints a batch of the nodes that lack the taint, and reports whether there were any.
func (p *pass) taintOutdated(ctx context.Context, waiting []*corev1.Node) (bool, error) {
	const batch = 200
	bare := slices.DeleteFunc(slices.Clone(waiting), func(node *corev1.Node) bool {
		return !p.behind(node, p.target()) || slices.ContainsFunc(node.Spec.Taints, isOutdatedTaint)
	})
	for _, node := range bare[:min(len(bare), batch)] {
		err := p.editNode(ctx, node, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, outdatedTaint) })
		if err != nil {
			return true, err
		}
	}
	return len(bare) > 0, nil
}

// untaintAll lists live, since the cache may not show the newest taints.
func (t *task) untaintAll(ctx context.Context) (outcome, error) {
	var refused error
	err := t.eachLiveNode(ctx, func(node *corev1.Node) {
		// One node that cannot be patched does not keep the taint on the others.
		refused = cmp.Or(t.editNode(ctx, node, untaint), refused)
	})
	return done, cmp.Or(err, refused)
}

func (p *pass) eachLiveNode(ctx context.Context, visit func(*corev1.Node)) error {
	var page corev1.NodeList
	for {
		if err := p.live.List(ctx, &page, client.Limit(200), client.Continue(page.Continue)); err != nil {
			return fmt.Errorf("listing nodes: %w", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if page.Continue == "" {
			return nil
		}
		page = corev1.NodeList{ListMeta: page.ListMeta}
	}
}

// editNode patches what edit changes, if the Node is still as it was read:
// a patch replaces the whole list of taints.
func (p *pass) editNode(ctx context.Context, node *corev1.Node, edit func(*corev1.Node)) error {
	edited := node.DeepCopy()
	if edit(edited); equality.Semantic.DeepEqual(node, edited) {
		return nil
	}
	err := p.live.Patch(ctx, edited, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("patching node %s: %w", node.Name, err)
	}
	return nil
}
