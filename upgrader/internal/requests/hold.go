package requests

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/baseline"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// hold watches over a node that is its author's.
func (s *scope) hold(ctx context.Context) (time.Duration, error) {
	if !s.node.Spec.Unschedulable {
		return s.endUncordoned(ctx)
	}
	if err := s.keepSlot(ctx); err != nil {
		return 0, err
	}
	return machine.BusyPoll, errors.Join(s.recordBoot(ctx), s.noticeArrivals(ctx))
}

// noticeArrivals takes back the word Drained while a pod has got past the cordon. It evicts none, since it may be the author's own tool.
func (s *scope) noticeArrivals(ctx context.Context) error {
	if s.hasRecentForecast() {
		return nil
	}
	forecast, err := s.forecast(ctx, s.env.Clientset)
	if err != nil {
		return err
	}
	arrived := slices.DeleteFunc(forecast.Remaining(), func(pod drain.Verdict) bool {
		isOurJob := pod.Namespace == s.env.Objects().Namespace && pod.Reason == drain.ReasonRunsToEnd
		return isOurJob || pod.State == drain.Terminating
	})
	if len(arrived) > 0 {
		s.enter(v1alpha1.RequestDrained, v1alpha1.RequestPodsArrived, "%s is no longer empty: it has %s, such as %s/%s",
			s.node.Name, words.Count(len(arrived), "pod"), arrived[0].Namespace, arrived[0].Name)
	} else if s.status.Reason == v1alpha1.RequestPodsArrived {
		s.enter(v1alpha1.RequestDrained, v1alpha1.RequestReason(v1alpha1.RequestDrained), "%s", drainedMessage(s.node, &forecast))
	}
	return nil
}

// recordBoot follows each restart, so that pods' status from before the last one is not believed.
func (s *scope) recordBoot(ctx context.Context) error {
	if s.node.Status.NodeInfo.BootID == s.status.Baseline.Boot.ID {
		return nil
	}
	pods, err := baseline.PodsOn(ctx, s.env.Client, s.node.Name)
	if err == nil {
		s.status.Baseline.Boot = baseline.LatestBoot(s.status.Baseline.Boot, s.node, pods)
	}
	return err
}

func (s *scope) endUncordoned(ctx context.Context) (time.Duration, error) {
	s.removeCordonOwner(ctx)
	return s.end(v1alpha1.RequestUncordoned, "somebody has uncordoned %s, so pods may run on it again", s.node.Name)
}

// removeCordonOwner takes off what kubectl uncordon leaves of our cordon. One that stays does no harm.
func (s *scope) removeCordonOwner(ctx context.Context) {
	_ = drain.Uncordon(ctx, s.env.Clientset, s.node.Name, s.cordonOwner())
}
