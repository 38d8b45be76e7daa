package upgrader

import (
	"context"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// reconsider puts a node back whose host is untouched, if a freeze, another's claim or new trouble has come since it was admitted.
//
// Trouble that the drain may have caused does so once. If it went when the node was back,
// and has returned with the next drain, then the drain is its cause.
func (t *task) reconsider(context.Context) (outcome, error) {
	if t.state.Touched || t.gone {
		return done, nil
	}
	objections, err := t.keeper.Reconsider(t.claim(t.node), t.hasMoved)
	status, out := &t.run.Status, done
	for _, objection := range objections {
		// The evidence begins with the alert's or the pod's name.
		subject, _, _ := strings.Cut(strings.ReplaceAll(objection.Evidence, "{", " "), " ")
		trial := string(t.node.UID) + "/" + objection.Name + "/" + subject
		if objection.MayBeOwn && nameSet(status.PutBackFor).has(trial) {
			t.note("%s went ahead although %s is %s, as after its last drain: %s", t.node.Name, objection.Name, objection.State, objection.Evidence)
			continue
		}
		if objection.MayBeOwn {
			status.PutBackFor = nameSet(status.PutBackFor).with(trial)
		}
		t.note("%s was put back untouched, because %s became %s: %s", t.node.Name, objection.Name, objection.State, objection.Evidence)
		out = leave
	}
	return out, err
}

// recordMoving notes the namespaces and workloads that the node's drain is about to disturb.
func (t *task) recordMoving(ctx context.Context) (outcome, error) {
	pods, err := t.podsOn(ctx, t.node.Name)
	for _, pod := range pods {
		if daemonSetOf(pod) == "" && !isControlPlanePod(pod) {
			t.state.Moved = nameSet(t.state.Moved).with(pod.Namespace)
			t.state.Moved = nameSet(t.state.Moved).with(gates.WorkloadOf(pod.Namespace, pod.Name))
		}
	}
	return done, err
}

func (f *fleet) hasMoved(name string) bool {
	return slices.ContainsFunc(f.run.Status.Active, func(node v1alpha1.ActiveNode) bool { return nameSet(node.Moved).has(name) })
}

// otherHolder says who else has claimed the node, or is empty.
func (t *task) otherHolder() string {
	objections, _ := t.keeper.Reconsider(t.claim(t.node), t.hasMoved) // With nothing to judge by, nothing holds an uncordon.
	if i := slices.IndexFunc(objections, func(o gates.Objection) bool { return o.Kind == gates.KindClaim }); i >= 0 {
		return objections[i].Evidence
	}
	return ""
}
