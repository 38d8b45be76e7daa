package upgrader

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/preflight"
	"github.com/nodegate/nodegate/internal/release"
)

func minorOf(node *corev1.Node) int { return release.Minor(node.Status.NodeInfo.KubeletVersion) }

// skippingAMinor picks the nodes for which the current hop is too far: they joined after the hop before it.
func (f *fleet) skippingAMinor(nodes []*corev1.Node) []*corev1.Node {
	previous := release.Minor(f.target()) - 1
	minors := map[string]int{}
	return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		version := node.Status.NodeInfo.KubeletVersion
		if _, known := minors[version]; !known {
			minors[version] = minorOf(node)
		}
		return minors[version] == 0 || minors[version] >= previous
	})
}

// catchUp takes the run back to the hop that follows the oldest node's minor.
// A minor's packages and hooks migrate what the next minor can no longer read.
func (t *task) catchUp(ctx context.Context) (outcome, error) {
	late := t.skippingAMinor(t.waiting())
	if len(late) == 0 {
		return jump(stepControlPlane), nil
	}
	status := &t.run.Status
	oldest := slices.MinFunc(late, func(a, b *corev1.Node) int { return cmp.Compare(minorOf(a), minorOf(b)) })
	version := oldest.Status.NodeInfo.KubeletVersion
	hops := preflight.CatchUp(status.Plan.Hops, version, t.run.Spec.Via)
	if len(preflight.Unresolved(hops)) > 0 && t.run.Spec.Executor.BuiltIn() {
		facts, out, err := (&task{pass: t.pass, at: t.at, node: oldest}).probe(ctx, hops)
		if out.node = oldest.Name; err != nil || out.result != resultDone {
			return out, err
		}
		hops = preflight.Resolve(hops, facts)
	}
	if unresolved := preflight.Unresolved(hops); len(unresolved) > 0 {
		out := failed(v1alpha1.ReasonStepFailed, "it joined at %s: %s", version, unresolved[0].Message)
		out.node = oldest.Name
		return out, nil
	}
	if release.Behind(version, status.Plan.From) {
		status.Plan.From = version
	}
	status.Plan.Hops, status.LastPool = hops, ""
	status.Hop = count(hops[:slices.IndexFunc(hops, func(hop string) bool { return release.Minor(hop) > minorOf(oldest) })])
	t.note("%s joined at %s, so the run went back to %s", oldest.Name, version, t.target())
	return jump(stepControlPlane), nil
}
