package upgrader

import (
	"context"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/jobs"
)

// hooks makes a step like model for each hook at a point. A lenient model is
// for an undo list, which runs the clean-up hooks alone.
func (t *task) hooks(point v1alpha1.HookPoint, model step) []step {
	steps := []step{{name: string(point), unless: true}}
	for _, spec := range t.run.Spec.Hooks {
		if spec.When != point {
			continue
		}
		h, s := hook(spec), model
		s.name, s.doing, s.reason, s.do = string(point)+"/"+h.Name, "running hook "+h.Name, v1alpha1.ReasonHook, with(h, (*task).runHook)
		s.unless = model.unless || (model.lenient && !h.Always)
		steps = append(steps, s)
	}
	return steps
}

func cleansUp(spec *v1alpha1.ClusterUpgradeSpec) bool {
	return slices.ContainsFunc(spec.Hooks, func(h v1alpha1.Hook) bool { return h.Always && h.When == v1alpha1.AfterRun })
}

type hook v1alpha1.Hook

func (t *task) runHook(ctx context.Context, h hook) (outcome, error) {
	if !h.EachNode {
		return t.runHookOnce(ctx, h)
	}
	nodes := t.unfinished()
	if h.When == v1alpha1.BeforeRun {
		nodes = t.needing(t.finalTarget(), true)
	}
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return skipped(t.run, node.Name) })
	return t.eachNode(ctx, nodes, with(h, (*task).runHookOnce))
}

func (t *task) runHookOnce(ctx context.Context, h hook) (outcome, error) {
	work := t.work(jobs.Hook)
	work.Hook = h.Name
	switch {
	case h.When == v1alpha1.BeforeRun || h.When == v1alpha1.AfterRun:
		work.To = t.finalTarget()
		if t.node == nil {
			work.From = t.run.Status.Plan.From
		}
	case h.When == v1alpha1.AfterNode && work.NewNode != "" && !t.state.Leaving:
		// The node that is back is the replacement.
		work.Node, work.Address = work.NewNode, ""
		if node := t.nodeNamed(work.Node); node != nil {
			work.Address = jobs.Address(node)
		}
	}
	if !h.covers(work.From, work.To, t.state != nil && t.state.Upgrade) {
		return done, nil
	}
	j := t.userJob(work, h.Template)
	j.onNode = h.OnNode
	return t.runJob(ctx, j)
}

// covers reports whether a change is in the hook's ranges. A hook with a range
// is a migration, and runs only where the version really changes.
func (h hook) covers(from, to string, upgrading bool) bool {
	if h.From == "" && h.To == "" {
		return true
	}
	return (upgrading || older(from, to)) && inRange(h.From, from) && inRange(h.To, to)
}

func inRange(constraint, release string) bool {
	if constraint == "" {
		return true
	}
	// A vendor's suffix, as in v1.33.4-eks-1, would count as a pre-release, which no range holds.
	release, _, _ = strings.Cut(release, "-")
	version, err := semver.NewVersion(release)
	within, rangeErr := semver.NewConstraint(constraint)
	return err == nil && rangeErr == nil && within.Check(version)
}
