package steps

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/baseline"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// runDisruptiveJob is runJob for work that cannot be undone.
func runDisruptiveJob(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	if err := findJob(ctx, s, j); err != nil {
		return machine.Outcome{}, err
	}
	if !j.started() {
		return disrupt(ctx, s, j)
	}
	if yieldsToAutoscaler(s) {
		return machine.Outcome{Result: machine.ResultYield}, nil
	}
	return followJob(ctx, s, j)
}

// disrupt starts the Job of a step that may take the node down. What allowed
// that may be days old by now, so it looks at all of it again.
func disrupt(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	// A unit on the host outlives a deleted Job, so it is followed to its end whatever else is asked.
	if j.builtIn && s.at.Job != "" {
		return startJob(ctx, s, j)
	}
	checks := []step{stillWanted, drainNamesake, stillCordoned, confirmSlot, reconsider, controlPlaneCanSpare, keepOldNode}
	if j.work.Step == jobs.Upgrade || j.work.Step == jobs.Remove {
		checks = append(checks, stillSaved)
	}
	if j.work.Step == jobs.Remove {
		// A failure or a freeze since the replacement was created has scaled the workloads back up.
		checks = append(checks, scaleDown)
	}
	if out, err := firstObjection(ctx, s, checks...); err != nil || !out.IsDone() {
		return out, err
	}
	if err := recordBoot(ctx, s); err != nil {
		return machine.Outcome{}, err
	}
	// Last, so that the least time lies between these looks and the Job.
	if out, err := firstObjection(ctx, s, noneLost, runUnedited); err != nil || !out.IsDone() {
		return out, err
	}
	return startJob(ctx, s, j)
}

// runUnedited is for an abort, a pause or a skip that has come since the pass read the run, which may be many nodes ago.
func runUnedited(ctx context.Context, s *scope) (machine.Outcome, error) {
	current := &metav1.PartialObjectMetadata{}
	current.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("ClusterUpgrade"))
	if err := s.env.Client.Get(ctx, client.ObjectKeyFromObject(s.view.Run), current); err != nil {
		return machine.Outcome{}, fmt.Errorf("reading the run again: %w", err)
	}
	if current.Generation != s.view.Run.Generation {
		return machine.Busy("the run has been edited").Within(machine.AtOnce), nil
	}
	return machine.Done, nil
}

func stillWanted(_ context.Context, s *scope) (machine.Outcome, error) {
	failure := s.view.Run.Status.Failure
	loss := (failure != nil && failure.Reason == v1alpha1.ReasonNodeLost) || len(s.view.GoneMembers()) > 0
	switch {
	case runstate.MustLeave(s.view.Run, s.record) || loss:
		return machine.Leave, nil
	case yieldsToAutoscaler(s):
		return machine.Outcome{Result: machine.ResultYield}, nil
	}
	return machine.Done, nil
}

// yieldsToAutoscaler is true of a drained node that is being removed while it is still as the run found it.
func yieldsToAutoscaler(s *scope) bool {
	unchanged := kube.NodeReady(s.node) && !s.rebooted() && s.node.Status.NodeInfo.KubeletVersion == s.record.FromVersion
	return cluster.BeingRemoved(s.node) && unchanged && s.spec.Executor.Replace == nil
}

func stillCordoned(_ context.Context, s *scope) (machine.Outcome, error) {
	if !s.gone && !s.node.Spec.Unschedulable {
		// Someone has uncordoned the node, and pods may have returned.
		return machine.Outcome{Result: machine.ResultUncordoned}, nil
	}
	return machine.Done, nil
}

// reconsider puts a node back whose host is untouched, if a freeze, another's claim or new trouble has come since it was admitted.
//
// Trouble that the drain may have caused does so once. If it went when the node was back,
// and has returned with the next drain, then the drain is its cause.
func reconsider(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.phase() == runstate.Changing {
		return machine.Done, nil
	}
	if s.gone {
		// Its machine may still run, and cannot be put back: no later pass would find it, to remove it.
		return awaitFreezes(ctx, s)
	}
	objections, err := s.view.Objections(s.node, s.now())
	status, out := &s.view.Run.Status, machine.Done
	for _, objection := range objections {
		trouble := cluster.TroubleOf(s.node, &objection)
		if objection.MayBeOwn && cluster.NameSet(status.PutBackFor).Has(trouble) {
			s.note("%s went ahead although %s is %s, as after its last drain: %s", s.node.Name, objection.Name, objection.State, objection.Evidence)
			continue
		}
		if objection.MayBeOwn {
			s.report.PutBackFor = append(s.report.PutBackFor, trouble)
		}
		s.note("%s was put back untouched, because %s became %s: %s", s.node.Name, objection.Name, objection.State, objection.Evidence)
		out = machine.Leave
	}
	return out, err
}

// awaitFreezes holds a replacement where it is. Other trouble does not, since a Job that failed may have caused it, and mend it.
func awaitFreezes(ctx context.Context, s *scope) (machine.Outcome, error) {
	objections, err := s.view.Objections(s.node, s.now())
	i := slices.IndexFunc(objections, func(o gates.Objection) bool { return o.Override != "" })
	if i < 0 {
		return machine.Done, err
	}
	s.postponeDeadline()
	// A freeze may last for weeks.
	_, err = scaleUp(ctx, s)
	return machine.Held(v1alpha1.ReasonWindowOrSoak, "its replacement waits, being %s", objections[i].Evidence).Within(machine.BusyPoll), err
}

// recordMoving notes the namespaces and workloads that the node's drain is about to disturb.
func recordMoving(ctx context.Context, s *scope) (machine.Outcome, error) {
	pods, err := baseline.PodsOn(ctx, s.env.Client, s.node.Name)
	s.record.Moved = baseline.WithMoved(s.record.Moved, pods)
	return machine.Done, err
}

// otherHolder says who else has claimed the node, or is empty.
func otherHolder(s *scope) string {
	objections, _ := s.view.Objections(s.node, s.now()) // With nothing to judge by, nothing holds an uncordon.
	if i := slices.IndexFunc(objections, func(o gates.Objection) bool { return o.Kind == gates.KindClaim }); i >= 0 {
		return objections[i].Evidence
	}
	return ""
}

// controlPlaneCanSpare looks at the rest of the control plane again just before this node
// goes down. Its drain, or the wait for a retry, may have taken hours.
func controlPlaneCanSpare(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.record.Role == v1alpha1.RoleWorker {
		return machine.Done, nil
	}
	if err := rereadControlPlane(ctx, s); err != nil {
		return machine.Outcome{}, err
	}
	unwell := s.view.Unwell(s.node.Name)
	if len(unwell) == 0 {
		return machine.Done, nil
	}
	s.postponeDeadline()
	return machine.AwaitControlPlane(unwell), nil
}
