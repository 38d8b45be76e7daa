package steps

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/baseline"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// verifyAndSettle is verifyNode, and then a moment's doubt: a new kubelet starts the static
// pods afresh, and their status goes on saying Ready for a while.
func verifyAndSettle(ctx context.Context, s *scope) (machine.Outcome, error) {
	out, err := verifyNode(ctx, s)
	if left := s.left(min(30*time.Second, runstate.VerifyTimeout(s.spec)/10)); out.IsDone() && left > 0 && len(s.record.Components) > 0 {
		return machine.Busy("letting the control plane settle").Within(left), err
	}
	return out, err
}

// verifyNode is done while the node is at the version, and has all that it had before.
func verifyNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	faults, err := faultsOf(ctx, s, s.node, s.view.Target())
	return awaitNone(faults), err
}

// verifyAfterHooks finishes a healthy node even under an abort: putting it back would repeat its clean-up hooks.
func verifyAfterHooks(ctx context.Context, s *scope) (machine.Outcome, error) {
	out, err := verifyNode(ctx, s)
	if (err != nil || !out.IsDone()) && runstate.MustLeave(s.view.Run, s.record) {
		return machine.Leave, nil
	}
	return out, err
}

// verifyAtAnyVersion is for a node that is put back unfinished.
func verifyAtAnyVersion(ctx context.Context, s *scope) (machine.Outcome, error) {
	faults, err := faultsOf(ctx, s, s.node, "")
	if err != nil || len(faults) > 0 || !s.record.Touched || s.record.Replacement != "" || !runstate.RunsSmokeTest(s.spec) {
		return awaitNone(faults), err
	}
	return smokeTest(ctx, s)
}

func awaitNone(faults []string) machine.Outcome {
	if len(faults) > 0 {
		return machine.Busy("%s", strings.Join(faults, "; ")).Within(machine.QuickPoll)
	}
	return machine.Done
}

// faultsOf holds a node, or its replacement, to the active node's baseline. With no target any version will do.
func faultsOf(ctx context.Context, s *scope, node *corev1.Node, target string) ([]string, error) {
	pods, err := baseline.PodsOn(ctx, s.env.Client, node.Name)
	if err != nil {
		return nil, err
	}
	return baseline.Faults(ctx, s.env.Client, &s.record.Baseline, node, pods, target)
}

// recordBaseline notes what works on the node now. Only that is expected back,
// so a DaemonSet that was broken before does not stop the run.
func recordBaseline(ctx context.Context, s *scope) error {
	s.record.BootID = s.node.Status.NodeInfo.BootID
	if s.phase().Committed() {
		// The node is taken up again. What this run broke on it is still expected back.
		return nil
	}
	pods, err := baseline.PodsOn(ctx, s.env.Client, s.node.Name)
	if err != nil {
		return err
	}
	s.record.Baseline = baseline.Of(s.node, pods)
	return nil
}

// recordBoot is repeated before each Job on the host, since any of them may restart it.
func recordBoot(ctx context.Context, s *scope) error {
	pods, err := baseline.PodsOn(ctx, s.env.Client, s.node.Name)
	if err == nil {
		s.record.Boot = baseline.LatestBoot(s.record.Boot, s.node, pods)
	}
	return err
}

// checkActiveNode is done only if a node that failed has recovered.
func checkActiveNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	live, err := readLiveNode(ctx, s, s.record.Name)
	if err != nil {
		return machine.Outcome{}, err
	}
	s.report.Live = map[string]*corev1.Node{s.record.Name: live}
	s.setNode(live)
	if machine.NeedsSlot(s.record) {
		// A refusal or an error here stops nothing. The steps that depend on the slot ask again.
		_, _ = keepSlot(ctx, s)
	}
	if s.action.Repair != "" && !s.isLost() && hasRecovered(ctx, s) {
		return machine.Done, nil
	}
	return machine.Busy("it has been read"), nil
}

// hasRecovered reports whether the cluster now shows what the failed step waited for.
func hasRecovered(ctx context.Context, s *scope) bool {
	var out machine.Outcome
	var err error
	switch s.action.Repair {
	case machine.Upgrade:
		upgraded, err := isUpgraded(ctx, s)
		return err == nil && upgraded && kube.NodeReady(s.node) && !s.record.NeedsRetry
	case machine.Reboot:
		return s.rebooted() && kube.NodeReady(s.node)
	case machine.Verify:
		out, err = verifyNode(ctx, s)
	case machine.VerifyPutBack:
		if out, err = verifyAtAnyVersion(ctx, s); err == nil && out.IsDone() {
			out, err = awaitWorkloadsIfInService(ctx, s)
		}
	case machine.SmokeTest:
		out, err = smokeTest(ctx, s)
	case machine.AwaitWorkloads:
		out, err = awaitWorkloads(ctx, s)
	case machine.JoinReplacement:
		out, err = joinReplacement(ctx, s)
	case machine.VerifyReplacement:
		out, err = verifyReplacement(ctx, s)
	}
	return err == nil && out.IsDone()
}
