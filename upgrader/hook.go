package upgrader

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/jobs"
	"github.com/nodegate/nodegate/internal/release"
)

// cleanUpAfterAbort bounds a clean-up hook once the run is aborted. Other hooks are stopped at once.
const cleanUpAfterAbort = 5 * time.Minute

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
		s.atomic, s.lenient = h.Always, model.lenient || (h.Always && aborting(t.run))
		steps = append(steps, s)
	}
	return steps
}

func hasHooks(spec *v1alpha1.ClusterUpgradeSpec, point v1alpha1.HookPoint) bool {
	return slices.ContainsFunc(spec.Hooks, func(h v1alpha1.Hook) bool { return h.When == point })
}

func cleansUp(spec *v1alpha1.ClusterUpgradeSpec) bool {
	return slices.ContainsFunc(spec.Hooks, func(h v1alpha1.Hook) bool { return h.Always && h.When == v1alpha1.AfterRun })
}

type hook v1alpha1.Hook

func (t *task) runHook(ctx context.Context, h hook) (outcome, error) {
	switch {
	case h.EachNode:
	case h.When == v1alpha1.AfterControlPlane && t.controlPlaneIsPastHop():
		// The hop is for a worker that lags. The hook would take the cluster's add-ons back.
		return done, nil
	default:
		return t.runHookOnce(ctx, h)
	}
	nodes := t.unfinished()
	if h.When == v1alpha1.BeforeRun {
		nodes = t.needing(t.finalTarget(), true)
	}
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return skipped(t.run, node.Name) })
	return t.eachNode(ctx, nodes, with(h, (*task).runHookOnce))
}

func (f *fleet) controlPlaneIsPastHop() bool {
	return f.target() != "" && slices.ContainsFunc(f.nodes, func(node *corev1.Node) bool {
		return gates.IsControlPlane(node) && minorOf(node) > release.Minor(f.target())
	})
}

func (t *task) runHookOnce(ctx context.Context, h hook) (outcome, error) {
	work := t.hookWork(h)
	switch {
	case !h.covers(work.From, work.To, t.state != nil && t.state.Upgrade):
		if t.node == nil && work.To != "" && !release.Behind(work.From, work.To) && inRange(h.To, work.To) {
			t.note("hook %s did not run: it is for a change of version, and the cluster was at %s already", h.Name, work.To)
		}
		return done, nil
	case h.OnNode && t.gone && work.Node == t.node.Name:
		return failed(v1alpha1.ReasonStepFailed, "hook %s did not run: it runs on its node, whose Node was deleted", h.Name), nil
	}
	j := t.userJob(work, h.Template)
	j.onNode = h.OnNode
	switch h.When {
	case v1alpha1.BeforeReboot:
		// A restart before the hook has ended is not the reboot that follows it.
		t.state.BootID = t.node.Status.NodeInfo.BootID
		return t.runDisruptiveJob(ctx, j)
	case v1alpha1.BeforeUpgrade:
		return t.runDisruptiveJob(ctx, j)
	}
	out, err := t.runJob(ctx, j)
	if out.result == resultBusy && aborting(t.run) {
		out = bound(out, slices.MaxFunc([]time.Time{t.at.Since.Time, t.run.Status.AbortTime.Time}, time.Time.Compare), cleanUpAfterAbort)
	}
	if err == nil && out.result == resultFailed && j.job != nil && !jobs.Finished(j.job) {
		// No later step stops a clean-up hook that was given up on.
		err = t.deleteJob(ctx, j.job)
	}
	return out, err
}

func (t *task) hookWork(h hook) jobs.Work {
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
	return work
}

// covers reports whether a change is in the hook's ranges. A hook with a range
// is a migration, and runs only where the version really changes.
func (h hook) covers(from, to string, upgrading bool) bool {
	if h.From == "" && h.To == "" {
		return true
	}
	return (upgrading || release.Behind(from, to)) && inRange(h.From, from) && inRange(h.To, to)
}

func inRange(constraint, text string) bool {
	if constraint == "" {
		return true
	}
	// A vendor's suffix, as in v1.33.4-eks-1, would count as a pre-release, which no range holds.
	text, _, _ = strings.Cut(text, "-")
	version, err := semver.NewVersion(text)
	within, rangeErr := semver.NewConstraint(constraint)
	return err == nil && rangeErr == nil && within.Check(version)
}
