package runstate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/kube"
)

// RequestDrain is how a NodeRequest drains its node.
func RequestDrain(spec *v1alpha1.NodeRequestSpec, node *corev1.Node) drain.Options {
	options := drain.Options{
		OnBlocked: BlockedActions(spec.OnBlocked), Force: spec.Force, DeleteEmptyDirData: spec.DeleteEmptyDirData, WaitForJobs: true, WaitForVolumes: true,
	}
	if !kube.NodeReady(node) {
		// Broken hardware is what requests are for, and a dead node confirms nothing.
		options.WaitForJobs, options.WaitForVolumes, options.SkipTerminatingAfter = false, false, time.Second
	}
	return options
}

// BlockedActions fills in the default of a spec's onBlocked.
func BlockedActions(given []v1alpha1.BlockedAction) []drain.Action {
	if len(given) == 0 {
		return []drain.Action{drain.Surge}
	}
	actions := make([]drain.Action, len(given))
	for i, action := range given {
		actions[i] = drain.Action(action)
	}
	return actions
}

// InLineOrder sorts requests by when they were made.
func InLineOrder(all []*v1alpha1.NodeRequest) []*v1alpha1.NodeRequest {
	return slices.SortedFunc(slices.Values(all), func(a, b *v1alpha1.NodeRequest) int {
		return cmp.Or(a.Spec.Author.Time.Compare(b.Spec.Author.Time.Time), cmp.Compare(a.Name, b.Name))
	})
}
