package slots

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// Decision is a verdict, and whether it changed what is stored. A repeated request changes nothing.
type Decision struct {
	gates.Verdict
	Stored bool
}

// evaluator is all that a decision rests on besides the ledger. Its methods make no request.
type evaluator struct {
	policy   *gates.Policy
	snapshot gates.Snapshot
	observed *observations
	// labelsOf, if set, replaces a slot's labels with those of its node.
	labelsOf func(node string) map[string]string
	runUser  string
	now      time.Time
}

// snapshotFor is what a request about node is judged on, but for an unseen cordon. Node may be nil.
func (e *evaluator) snapshotFor(l ledger, node *corev1.Node) *gates.Snapshot {
	snapshot := e.snapshot
	snapshot.Slots = make(map[string]gates.Slot, len(l.Slots))
	for name, stored := range l.Slots {
		if state := e.observed.assess(stored, nil, e.now); state.alive {
			if e.labelsOf != nil {
				state.current.Labels = labels.Merge(stored.Labels, e.labelsOf(name))
			}
			snapshot.Slots[name] = state.current
		}
	}
	if node != nil {
		snapshot.Slots[node.Name] = e.observed.assess(l.Slots[node.Name], node, e.now).current
	}
	return &snapshot
}

// decide judges a request against one version of the ledger. Record, if not nil, makes the
// change to that version which must be stored before the verdict is given.
func (e *evaluator) decide(l ledger, request gates.Request, holder Holder) (verdict gates.Verdict, record func(ledger)) {
	node := objectOf(request.Node)
	cordonedBy := runUserOf(node, e.runUser)
	if holder.key.Kind == programKind && kube.CordonOwner(node) == holder.key.ID {
		cordonedBy = request.User
	}
	verdict = gates.Decide(e.policy, withUnseenCordon(e.snapshotFor(l, node), node, cordonedBy), request, e.now)
	switch {
	case node == nil || holder == Holder{}:
	case verdict.Slot != nil:
		record = e.admission(l, node, holder, verdict.Slot)
	case !verdict.Allowed && holder.key.Kind == cordonKind:
		old, stands := l.refusalOf(node.Name, request.User, e.observed, e.now)
		if !stands || old.NodeUID != node.UID || !within(renewRefusalAfter, old.At, e.now) {
			record = func(l ledger) { l.refuse(request.User, node, e.now) }
		}
	}
	return verdict, record
}

// admission adds the granted claim to the node's slot, and drops its actor's refusals. It is nil if both are done.
func (e *evaluator) admission(l ledger, node *corev1.Node, holder Holder, granted *gates.Slot) func(ledger) {
	stored := l.Slots[node.Name]
	state := e.observed.assess(stored, node, e.now)
	next := slot{Labels: granted.Labels, NodeUID: node.UID, Since: stored.Since, Claims: state.lasting}
	if stored.NodeUID != node.UID || !state.alive {
		next.Since = e.now
	}
	if holder.key.Kind == programKind {
		// The budgets of other policies may read other labels.
		next.Labels = node.Labels
	}
	admitted := claim{holderKey: holder.key, Claim: granted.Claims[0], At: e.now, Until: holder.until}
	// Two users may cordon one version of a node.
	switch i := slices.IndexFunc(next.Claims, func(old claim) bool { return old.holderKey == holder.key && old.Is(&admitted.Actor) }); {
	case i < 0:
		next.Claims = append(next.Claims, admitted)
	case admitted.Cleared && !next.Claims[i].Cleared, !admitted.Until.Equal(next.Claims[i].Until):
		next.Claims[i] = admitted
	}
	isActors := func(r refusal) bool { return admitted.Is(&gates.Actor{User: r.User}) }
	if reflect.DeepEqual(next, stored) && !slices.ContainsFunc(l.Refusals[node.Name], isActors) {
		return nil
	}
	return func(l ledger) {
		l.Slots[node.Name] = next
		l.dropRefusals(node.Name, isActors)
	}
}

func objectOf(node *gates.Node) *corev1.Node {
	if node == nil {
		return nil
	}
	return node.Object
}

// WithUnseenCordon returns a snapshot in which a cordon of the node has a claim, though no slot records it: one of a
// run's, one from before the install, of a node that was not Ready, or of an exempt user. [Store.View] applies it.
func WithUnseenCordon(snapshot *gates.Snapshot, node *corev1.Node, runUser string) *gates.Snapshot {
	return withUnseenCordon(snapshot, node, runUserOf(node, runUser))
}

// runUserOf is empty unless a run has cordoned the node.
func runUserOf(node *corev1.Node, runUser string) string {
	if node == nil || !strings.HasPrefix(kube.CordonOwner(node), RunCordonOwner("")) {
		return ""
	}
	return runUser
}

func withUnseenCordon(snapshot *gates.Snapshot, node *corev1.Node, user string) *gates.Snapshot {
	if node == nil || !gates.Cordoned(node, snapshot.DrainTaints) {
		return snapshot
	}
	slot := snapshot.Slots[node.Name]
	if slices.ContainsFunc(slot.Claims, func(c gates.Claim) bool { return c.HoldsCordon }) {
		return snapshot
	}
	unseen := gates.Claim{Actor: gates.Actor{User: user}, Operation: gates.OperationCordon, Unconfirmed: true, Since: cordonTime(node, time.Time{})}
	// An autoscaler's taint may be followed by the cordon of whoever drains the machine for it.
	unseen.HoldsCordon = node.Spec.Unschedulable || !gates.MarkedForRemoval(node)
	for _, o := range snapshot.Overrides {
		if !o.Created.IsZero() && o.Created.Before(unseen.Since) {
			unseen.Handovers = append(unseen.Handovers, o.Name)
		}
	}
	slot.Claims = append(slices.Clone(slot.Claims), unseen)
	changed := *snapshot
	changed.Slots = map[string]gates.Slot{}
	maps.Copy(changed.Slots, snapshot.Slots)
	changed.Slots[node.Name] = slot
	return &changed
}
