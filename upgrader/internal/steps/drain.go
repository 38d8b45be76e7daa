package steps

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

func takeOutOfService(ctx context.Context, s *scope) (machine.Outcome, error) {
	return firstObjection(ctx, s, stillWanted, confirmSlot, reconsider, noneLost, recordMoving, runUnedited, setCordon)
}

func setCordon(ctx context.Context, s *scope) (machine.Outcome, error) {
	return machine.Done, drain.Cordon(ctx, s.env.Clientset, s.node.Name, s.cordonOwner())
}

func drainNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	if out, err := keepOldNode(ctx, s); err != nil || !out.IsDone() {
		return out, err
	}
	options := drainOptions(s)
	options.Started = s.at.Since.Time
	result, err := drain.Pass(ctx, s.env.Clientset, s.node.Name, options)
	timeout := s.spec.Drain.Deadline()
	switch {
	case errors.Is(err, drain.ErrNotCordoned):
		return backOff(s, "someone uncordoned the node during its drain"), nil
	case err != nil && s.left(timeout) <= 0:
		return backOff(s, fmt.Sprintf("not drained within %s: %v", timeout, err)), nil
	case err != nil:
		return machine.Outcome{}, err
	case result.Done:
		return firstObjection(ctx, s, confirmSlot, reconsider)
	case s.left(timeout) <= 0:
		return backOff(s, fmt.Sprintf("not drained within %s: %s", timeout, result.Summary())), nil
	case len(result.In(drain.Blocked)) > 0 && s.left(runstate.BriefWait(s.spec)) <= 0 && len(s.view.Due()) > 0:
		// Only a person can end that, and other nodes are waiting.
		return backOff(s, "its drain is blocked: "+result.Summary()), nil
	}
	out := machine.Busy("%s", result.Summary())
	// Most drains are over in moments. One that is not will keep.
	longest := machine.BusyPoll
	if len(result.In(drain.Surging)) > 0 {
		// From when the replacement is Ready until our eviction, the PDB has a pod to spare.
		longest = machine.QuickPoll / 2
	}
	out.Wake = max(result.RetryAfter, min(s.now().Sub(s.at.Since.Time)/10+machine.QuickPoll/10, longest))
	return out, nil
}

func backOff(s *scope, why string) machine.Outcome {
	s.report.Backoff = why
	return machine.Leave
}

func drainOptions(s *scope) drain.Options {
	spec := s.spec.Drain
	return drain.Options{
		OnBlocked:          runstate.BlockedActions(spec.OnBlocked),
		Force:              spec.Force,
		DeleteEmptyDirData: spec.DeleteEmptyDirData == nil || *spec.DeleteEmptyDirData,
		WaitForVolumes:     true,
		WaitForJobs:        true,
		Leave:              func(pod *corev1.Pod) bool { return staysOnNode(s, pod) },
	}
}

// staysOnNode is true of the pods of finished Jobs, for the sake of their reports and logs.
func staysOnNode(s *scope, pod *corev1.Pod) bool {
	return pod.Namespace == s.view.Namespace && pod.Labels[v1alpha1.RunLabel] != "" && kube.PodFinished(pod)
}

// uncordon undoes what the run set on the node, and nothing else.
func uncordon(ctx context.Context, s *scope) (machine.Outcome, error) {
	if drain.CordonOwner(s.node) == s.cordonOwner() && !runstate.OrderedOut(s.view.Run, s.record.Name) {
		if holder := otherHolder(s); holder != "" {
			// A rule that only warns has let them in, and they count on the node being empty.
			return machine.Held(v1alpha1.ReasonGatesClosed, "stays cordoned while %s", holder).Within(machine.BusyPoll), nil
		}
	}
	err := editNode(ctx, s, s.node, func(node *corev1.Node) {
		returnToLoadBalancers(node)
		// A node that is put back is still outdated.
		if !s.phase().Leaving() {
			untaint(node)
		}
	})
	if err != nil {
		return machine.Outcome{}, err
	}
	if s.node.Spec.Unschedulable && drain.CordonOwner(s.node) != s.cordonOwner() {
		s.note("%s stays cordoned, because someone else cordoned it", s.node.Name)
	}
	return machine.Done, drain.Uncordon(ctx, s.env.Clientset, s.node.Name, s.cordonOwner())
}

// verifyPutBack lets a node whose host may have changed return to service only if
// it is healthy, at whichever version. A skip or an abort goes on without one that is not.
func verifyPutBack(ctx context.Context, s *scope) (machine.Outcome, error) {
	out, finding := machine.Busy("its Node was deleted"), &s.report.Unverified
	var err error
	if !s.gone {
		out, err = verifyAtAnyVersion(ctx, s)
	}
	if err == nil && out.IsDone() {
		out, err = awaitWorkloadsIfInService(ctx, s)
		finding = &s.report.Unrecovered
	}
	if (err != nil || !out.IsDone()) && runstate.OrderedOut(s.view.Run, s.record.Name) && (s.gone || s.left(runstate.BriefWait(s.spec)) <= 0) {
		if *finding = out.Message; err != nil {
			*finding = err.Error()
		}
		return machine.Done, nil
	}
	return out, err
}

func undoDrain(ctx context.Context, s *scope) (machine.Outcome, error) {
	if err := drain.UndoSurges(ctx, s.env.Clientset, s.node.Name); err != nil {
		return machine.Outcome{}, err
	}
	if s.record.Replacement != "" {
		s.note("%s was not removed, and its replacement %s stays", s.node.Name, s.record.Replacement)
	}
	if left := s.view.Unverified(s.node.Name); left != nil && left.Step.Name != runstate.StepWorkloads {
		// A Node that has registered again has lost our cordon.
		return setCordon(ctx, s)
	}
	return uncordon(ctx, s)
}
