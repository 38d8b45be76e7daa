package steps

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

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
		faults, err := faultsOf(ctx, s, s.node, "")
		return err == nil && len(faults) == 0
	case machine.JoinReplacement:
		out, err = joinReplacement(ctx, s)
	case machine.VerifyReplacement:
		out, err = verifyReplacement(ctx, s)
	}
	return err == nil && out.IsDone()
}
