package requests

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/recovery"
	"github.com/nodegate/nodegate/upgrader/internal/baseline"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// verify keeps a released node cordoned until it is well, however long that takes.
func (s *scope) verify(ctx context.Context) (time.Duration, error) {
	switch {
	case !s.node.Spec.Unschedulable && !s.status.Cordoned:
		return s.end(v1alpha1.RequestReleased, "it was withdrawn, and %s was not touched", s.node.Name)
	case !s.node.Spec.Unschedulable:
		if !s.status.Verified {
			s.status.Notes = []string{"somebody uncordoned it before it was verified"}
			s.removeCordonOwner(ctx)
		}
		return s.begin(v1alpha1.RequestRestoring, "it has been uncordoned")
	}
	if err := s.keepSlot(ctx); err != nil {
		return 0, err
	}
	verdict, err := s.check(ctx)
	if err != nil {
		return 0, err
	}
	wasVerified := s.status.Verified
	s.status.Verified = verdict.Awaited == ""
	switch {
	case s.status.Verified && !wasVerified:
		s.status.Notes = verdict.LeftOut
		return s.busy(machine.AtOnce, "%s has passed its checks", s.node.Name)
	case s.status.Verified:
		return s.returnToService(ctx)
	case s.age() > verifyTimeout(s.request):
		s.enter(v1alpha1.RequestVerifying, v1alpha1.RequestVerificationFailed,
			"%s stays cordoned: %s. Mend it, or accept it as it is with: kubectl uncordon %[1]s", s.node.Name, verdict.Awaited)
		return s.poll(), nil
	}
	return s.busy(s.poll(), "%s", verdict.Awaited)
}

func (s *scope) returnToService(ctx context.Context) (time.Duration, error) {
	switch holder, err := s.uncordon(ctx); {
	case err != nil:
		return 0, err
	case holder != "":
		return s.busy(machine.BusyPoll, "%s stays cordoned while %s", s.node.Name, holder)
	}
	return s.begin(v1alpha1.RequestRestoring, "%s has been verified", s.node.Name)
}

// check is that of a run after a reboot.
func (s *scope) check(ctx context.Context) (recovery.Verdict, error) {
	pods, err := baseline.PodsOn(ctx, s.env.Client, s.node.Name)
	if err != nil {
		return recovery.Verdict{}, err
	}
	faults, err := baseline.Faults(ctx, s.env.Client, &s.status.Baseline, s.node, pods, "")
	if err != nil || len(faults) > 0 {
		return recovery.Verdict{Awaited: strings.Join(faults, "; ")}, err
	}
	timeout := verifyTimeout(s.request)
	// A new kubelet starts the static pods afresh, and their status goes on saying Ready for a while.
	if len(s.status.Baseline.Components) > 0 && s.age() < min(30*time.Second, timeout/10) {
		return recovery.Verdict{Awaited: "letting the control plane settle"}, nil
	}
	return s.env.Verify(s.node, recovery.Checks{SmokeTest: true, WorkEnded: s.status.Since.Time, Timeout: min(recovery.DefaultTimeout, timeout/2)}), nil
}

// restore ends the request even if the workloads do not return: its claim would keep the node from being mended.
func (s *scope) restore(context.Context) (time.Duration, error) {
	timeout := verifyTimeout(s.request)
	verdict := s.env.Verify(s.node, recovery.Checks{Workloads: true, StableFor: min(recovery.DefaultStableFor, timeout/20)})
	switch {
	case verdict.Awaited == "":
		s.status.Notes = slices.Concat(s.status.Notes, verdict.LeftOut)
		return s.end(v1alpha1.RequestReleased, "%s", releasedMessage(s.node.Name, s.node.Spec.Unschedulable, s.status.Notes))
	case s.age() > timeout && !verdict.Settling:
		return s.end(v1alpha1.RequestNotRecovered, "%s is in service, but after %s: %s", s.node.Name, timeout, verdict.Awaited)
	}
	return s.busy(min(s.poll(), machine.QuickPoll), "%s", verdict.Awaited)
}

func releasedMessage(node string, cordoned bool, notes []string) string {
	message := node + " is back in service"
	if cordoned {
		message = node + " stays cordoned, because the cordon is not the request's own"
	}
	if len(notes) > 0 {
		message += "; it was not fully checked: " + strings.Join(notes, "; ")
	}
	return message
}

// uncordon undoes what the request did. It does not while another works on the node, and then says who.
func (s *scope) uncordon(ctx context.Context) (holder string, err error) {
	if err := drain.UndoSurges(ctx, s.env.Clientset, s.node.Name); err != nil {
		return "", err
	}
	objections, _ := s.objections() // With nothing to judge by, nothing holds an uncordon.
	i := slices.IndexFunc(objections, func(o gates.Objection) bool { return o.Kind == gates.KindClaim })
	if i >= 0 && drain.CordonOwner(s.node) == s.cordonOwner() {
		return objections[i].Evidence, nil
	}
	return "", drain.Uncordon(ctx, s.env.Clientset, s.node.Name, s.cordonOwner())
}
