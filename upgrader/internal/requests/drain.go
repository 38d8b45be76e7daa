package requests

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// drainTimeout is when a drain that goes on is reported as blocked. Nothing uncordons on a timer.
const drainTimeout = 30 * time.Minute

func (s *scope) drain(ctx context.Context) (time.Duration, error) {
	asAuthor, err := newAuthorRights(s.env, &s.request.Spec.Author).client(s.env.Config)
	if err != nil {
		return 0, err
	}
	if err := s.keepSlot(ctx); err != nil {
		return 0, err
	}
	if !s.status.Cordoned {
		return s.cordon(ctx, asAuthor)
	}
	options := runstate.RequestDrain(&s.request.Spec, s.node)
	options.Started = s.status.Since.Time
	switch result, err := drain.Pass(ctx, asAuthor, s.node.Name, options); {
	case errors.Is(err, drain.ErrNotCordoned):
		return s.endUncordoned(ctx)
	case err != nil:
		return 0, err
	case result.Done:
		return s.handOver(ctx, &result)
	case len(result.In(drain.Blocked)) > 0 || s.age() > drainTimeout:
		s.enter(v1alpha1.RequestDraining, v1alpha1.RequestDrainBlocked, "%s", result.Summary())
		return machine.BusyPoll, nil
	case len(result.In(drain.Surging)) > 0:
		// From when the replacement is Ready until our eviction, the PDB has a pod to spare.
		return s.busy(min(s.poll(), machine.QuickPoll/2), "%s", result.Summary())
	default:
		return s.busy(max(s.poll(), result.RetryAfter), "%s", result.Summary())
	}
}

func (s *scope) cordon(ctx context.Context, asAuthor kubernetes.Interface) (time.Duration, error) {
	switch why, err := s.reconsider(ctx); {
	case err != nil:
		return 0, err
	case why != "":
		return s.putBack(why)
	}
	if err := drain.Cordon(ctx, asAuthor, s.node.Name, s.cordonOwner()); err != nil {
		return 0, err
	}
	s.status.Cordoned = true
	return s.busy(machine.AtOnce, "%s is cordoned", s.node.Name)
}

// handOver asks once more, since Drained is the word to touch the host.
func (s *scope) handOver(ctx context.Context, result *drain.Result) (time.Duration, error) {
	switch why, err := s.reconsider(ctx); {
	case err != nil:
		return 0, err
	case why != "":
		return s.putBack(why)
	}
	return s.begin(v1alpha1.RequestDrained, "%s", drainedMessage(s.node, result))
}

func drainedMessage(node *corev1.Node, result *drain.Result) string {
	staying := slices.DeleteFunc(result.In(drain.Skipped), func(pod drain.Verdict) bool {
		return pod.Reason == drain.ReasonDaemonSet || pod.Reason == drain.ReasonStatic
	})
	overdue := slices.IndexFunc(staying, func(pod drain.Verdict) bool { return pod.Reason == drain.ReasonOverdue })
	message := fmt.Sprintf("%s is drained; give it back with: nodegate release %[1]s", node.Name)
	if len(staying) > 0 {
		message += fmt.Sprintf(". Besides those of DaemonSets, %s left, such as %s", words.Count(len(staying), "pod"), staying[max(overdue, 0)])
	}
	if !kube.NodeReady(node) && overdue >= 0 {
		message += ". Once the machine is off, this lets StatefulSets and volumes move: kubectl taint node " + node.Name + " " + corev1.TaintNodeOutOfService + "=:NoExecute"
	}
	return message
}

// reconsider says why the node must be put back, or is empty. Trouble that the drain may have
// caused does so once: if it returns with the next drain, then the drain is its cause.
func (s *scope) reconsider(ctx context.Context) (string, error) {
	if err := s.env.Admitter.Refresh(ctx); err != nil {
		return "", err
	}
	objections, err := s.objections()
	if err != nil {
		return "", err
	}
	for _, objection := range objections {
		if objection.MayBeOwn {
			trouble := cluster.TroubleOf(s.node, &objection)
			if cluster.NameSet(s.status.PutBackFor).Has(trouble) {
				continue
			}
			s.status.PutBackFor = cluster.NameSet(s.status.PutBackFor).With(trouble)
		}
		return fmt.Sprintf("%s became %s: %s", objection.Name, objection.State, objection.Evidence), nil
	}
	return s.unwellControlPlane(ctx)
}

func (s *scope) putBack(why string) (time.Duration, error) {
	return s.begin(v1alpha1.RequestWithdrawing, "%s is put back untouched, because %s", s.node.Name, why)
}

func (s *scope) withdraw(ctx context.Context) (time.Duration, error) {
	switch holder, err := s.uncordon(ctx); {
	case err != nil:
		return 0, err
	case holder != "":
		return s.busy(machine.BusyPoll, "%s stays cordoned while %s", s.node.Name, holder)
	}
	if err := s.env.Admitter.EndClaim(ctx, s.node.Name, s.holder()); err != nil {
		return 0, err
	}
	s.status.Cordoned = false
	s.enter(v1alpha1.RequestWaiting, v1alpha1.RequestGatesClosed, "%s", s.status.Message)
	return machine.AtOnce, nil
}
