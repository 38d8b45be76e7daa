package steps

import (
	"context"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// reconsider puts a node back whose host is untouched, if a freeze, another's claim or new trouble has come since it was admitted.
//
// Trouble that the drain may have caused does so once. If it went when the node was back,
// and has returned with the next drain, then the drain is its cause.
func reconsider(_ context.Context, s *scope) (machine.Outcome, error) {
	if s.phase() == runstate.Changing || s.gone {
		return machine.Done, nil
	}
	objections, err := s.view.Objections(s.node, s.now())
	status, out := &s.view.Run.Status, machine.Done
	for _, objection := range objections {
		// The evidence begins with the alert's or the pod's name.
		subject, _, _ := strings.Cut(strings.ReplaceAll(objection.Evidence, "{", " "), " ")
		trouble := string(s.node.UID) + "/" + objection.Name + "/" + subject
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

// recordMoving notes the namespaces and workloads that the node's drain is about to disturb.
func recordMoving(ctx context.Context, s *scope) (machine.Outcome, error) {
	pods, err := podsOn(ctx, s, s.node.Name)
	for _, pod := range pods {
		if daemonSetOf(pod) == "" && !cluster.IsControlPlanePod(pod) {
			s.record.Moved = cluster.NameSet(s.record.Moved).With(pod.Namespace)
			s.record.Moved = cluster.NameSet(s.record.Moved).With(gates.WorkloadOf(pod.Namespace, pod.Name))
		}
	}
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
