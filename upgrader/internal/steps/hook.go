package steps

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// cleanUpAfterAbort bounds a clean-up hook once the run is aborted. Other hooks are stopped at once.
const cleanUpAfterAbort = 5 * time.Minute

func runHook(ctx context.Context, s *scope) (machine.Outcome, error) {
	h := s.action.Hook
	switch {
	case h.EachNode:
	case h.When == v1alpha1.AfterControlPlane && controlPlaneIsPastHop(s):
		// The hop is for a worker that lags. The hook would take the cluster's add-ons back.
		return machine.Done, nil
	default:
		return runHookOnce(ctx, s)
	}
	nodes := s.view.Unfinished()
	if h.When == v1alpha1.BeforeRun {
		nodes = s.view.Needing(s.view.FinalTarget(), true)
	}
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return runstate.Skipped(s.view.Run, node.Name) })
	return eachNode(ctx, s, nodes, runHookOnce)
}

func controlPlaneIsPastHop(s *scope) bool {
	return s.view.Target() != "" && slices.ContainsFunc(s.view.Nodes, func(node *corev1.Node) bool {
		return gates.IsControlPlane(node) && cluster.MinorOf(node) > release.Minor(s.view.Target())
	})
}

func runHookOnce(ctx context.Context, s *scope) (machine.Outcome, error) {
	h, work := s.action.Hook, hookWork(s)
	switch {
	case !hookCovers(h, work.From, work.To, s.record != nil && s.record.Upgrade):
		if s.node == nil && work.To != "" && !release.Behind(work.From, work.To) && inRange(h.To, work.To) {
			s.note("hook %s did not run: it is for a change of version, and the cluster was at %s already", h.Name, work.To)
		}
		return machine.Done, nil
	case h.OnNode && s.gone && work.Node == s.node.Name:
		return machine.Failed(v1alpha1.ReasonStepFailed, "hook %s did not run: it runs on its node, whose Node was deleted", h.Name), nil
	}
	j := userJob(s, work, h.Template)
	j.onNode = h.OnNode
	switch h.When {
	case v1alpha1.BeforeReboot:
		// A restart before the hook has ended is not the reboot that follows it.
		s.record.BootID = s.node.Status.NodeInfo.BootID
		return runDisruptiveJob(ctx, s, j)
	case v1alpha1.BeforeUpgrade:
		return runDisruptiveJob(ctx, s, j)
	}
	out, err := runJob(ctx, s, j)
	if out.Result == machine.ResultBusy && runstate.Aborting(s.view.Run) {
		out = out.Limited(cleanUpAfterAbort, slices.MaxFunc([]time.Time{s.at.Since.Time, s.view.Run.Status.AbortTime.Time}, time.Time.Compare), s.now())
	}
	if err == nil && out.Result == machine.ResultFailed && j.job != nil && !kube.JobFinished(j.job) {
		// No later step stops a clean-up hook that was given up on.
		err = deleteJob(ctx, s, j.job)
	}
	return out, err
}

func hookWork(s *scope) jobs.Work {
	h, work := s.action.Hook, workOf(s, jobs.Hook)
	work.Hook = h.Name
	switch {
	case h.When == v1alpha1.BeforeRun || h.When == v1alpha1.AfterRun:
		work.To = s.view.FinalTarget()
		if s.node == nil {
			work.From = s.view.Run.Status.Plan.From
		}
	case h.When == v1alpha1.AfterNode && work.NewNode != "" && !s.phase().Leaving():
		// The node that is back is the replacement.
		work.Node, work.Address = work.NewNode, ""
		if node := s.view.NodeNamed(work.Node); node != nil {
			work.Address = kube.NodeAddress(node)
		}
	}
	return work
}

// hookCovers reports whether a change is in the hook's ranges. A hook with a range
// is a migration, and runs only where the version really changes.
func hookCovers(h *v1alpha1.Hook, from, to string, upgrading bool) bool {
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

// fanOut is how many nodes a step over every node visits at once.
const fanOut = 5

// eachNode visits nodes, which are in order of name, a few at a time. The status
// holds only the last name before which every visit is done, so a visit may be
// repeated until those before it are.
func eachNode(ctx context.Context, s *scope, nodes []*corev1.Node, visit step) (machine.Outcome, error) {
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return node.Name <= s.at.After })
	var open []machine.Outcome
	for _, node := range nodes[:min(len(nodes), fanOut)] {
		// The visits' Jobs are not the step's.
		one := s.on(node)
		one.at = s.at.DeepCopy()
		out, err := visit(ctx, one)
		out.Node = node.Name
		switch {
		case err != nil || out.Result == machine.ResultFailed:
			return out, err
		case !out.IsDone():
			open = append(open, out)
		case len(open) == 0:
			s.at.After = node.Name
		}
	}
	switch {
	case len(nodes) > fanOut && s.at.After >= nodes[0].Name:
		return machine.Busy("done up to %s", s.at.After).Within(machine.AtOnce), nil
	case len(open) > 0:
		return open[0], nil
	}
	return machine.Done, nil
}
