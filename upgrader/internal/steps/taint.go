package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// outdatedTaint sends evicted pods to nodes that are already upgraded, so that they move once.
var outdatedTaint = corev1.Taint{Key: "nodegate.dev/outdated", Effect: corev1.TaintEffectPreferNoSchedule}

func isOutdatedTaint(taint corev1.Taint) bool { return taint.Key == outdatedTaint.Key }

func untaint(node *corev1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOutdatedTaint)
}

// taintOutdated taints a batch of the nodes that lack the taint. It is a help only,
// so something that keeps taking it off holds the run for no more than a minute.
func taintOutdated(ctx context.Context, s *scope) (_ machine.Outcome, err error) {
	const batch = 200
	if s.view.Target() == "" {
		return machine.Done, nil
	}
	bare := slices.DeleteFunc(s.view.Waiting(), func(node *corev1.Node) bool {
		return !s.view.Behind(node, s.view.Target()) || slices.ContainsFunc(node.Spec.Taints, isOutdatedTaint)
	})
	for i := 0; i < min(len(bare), batch) && err == nil; i++ {
		err = editNode(ctx, s, bare[i], func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, outdatedTaint) })
	}
	if len(bare) > 0 && s.left(time.Minute) > 0 {
		return machine.Busy("tainting the nodes that are still to be upgraded").Within(machine.QuickPoll / 10), err
	}
	return machine.Done, nil
}

// untaintAll lists live, since the cache may not show the newest taints.
func untaintAll(ctx context.Context, s *scope) (machine.Outcome, error) {
	var refused error
	err := eachLiveNode(ctx, s, func(node *corev1.Node) {
		// One node that cannot be patched does not keep the taint on the others.
		refused = cmp.Or(editNode(ctx, s, node, untaint), refused)
	})
	return machine.Done, cmp.Or(err, refused)
}

// editNode patches what edit changes, if the Node is still as it was read:
// a patch replaces the whole list of taints.
func editNode(ctx context.Context, s *scope, node *corev1.Node, edit func(*corev1.Node)) error {
	edited := node.DeepCopy()
	if edit(edited); equality.Semantic.DeepEqual(node, edited) {
		return nil
	}
	err := s.env.Client.Patch(ctx, edited, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("patching node %s: %w", node.Name, err)
	}
	return nil
}
