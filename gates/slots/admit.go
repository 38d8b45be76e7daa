package slots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// Admit judges a request, and stores its claim, or the refusal of a cordon, before it answers. The
// request's Node must come from [gates.NodeOf] or the collector. Closed gates are a verdict, not an
// error. With an error, the verdict is still the one to give: under enforcement it refuses.
func (s *Store) Admit(ctx context.Context, request gates.Request, holder Holder) (Decision, error) {
	node := objectOf(request.Node)
	if node == nil && request.Node != nil && !request.Node.Missing {
		err := fmt.Errorf("the request lacks the Node %s itself", request.Node.Name)
		return Decision{Verdict: gates.Undecided(err.Error())}, err
	}
	// Only a Store that watches can trust its memory.
	verdict, record := s.evaluator().decide(s.ledger.cached(), request, holder)
	if record == nil && (node == nil || s.observed.watching.Load()) {
		return Decision{Verdict: verdict}, nil
	}
	var final Decision
	err := s.ledger.update(ctx, func(l ledger) {
		verdict, record := s.evaluator().decide(l, request, holder)
		if final = (Decision{Verdict: verdict, Stored: record != nil}); final.Stored {
			record(l)
		}
	})
	if err == nil {
		return final, nil
	}
	// One replica can still keep two promises: no enforced admission without a slot, and no eviction after a refused cordon.
	if verdict.Allowed && (verdict.Action == gates.Enforce && verdict.Basis == gates.BasisGates || request.Operation.IsOwnWork()) {
		verdict.Allowed, verdict.State = false, gates.Unknown
		verdict.Message = fmt.Sprintf("the gates are open, but the slot of %s could not be recorded: %v. Try again.", node.Name, err)
	}
	if !verdict.Allowed && holder.key.Kind == cordonKind {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unstored.Refusals.add(request.User, node, now())
	}
	return Decision{Verdict: verdict}, fmt.Errorf("taking the slot of %s: %w", node.Name, err)
}

// View returns what Admit would go by for a request about node, which may be nil. It answers from
// memory. Give the two to [gates.Decide] for a verdict that stores nothing.
func (s *Store) View(node *gates.Node) (*gates.Policy, *gates.Snapshot) {
	e, object := s.evaluator(), objectOf(node)
	return e.policy, WithUnseenCordon(e.snapshotFor(s.ledger.cached(), object), object, e.runUser)
}

func (s *Store) evaluator() *evaluator {
	policy, snapshot := s.collector.Current()
	e := &evaluator{policy: policy, snapshot: *snapshot, observed: s.observed, runUser: s.opts.RunUser, now: now()}
	if s.opts.Complete != nil {
		s.opts.Complete(&e.snapshot)
	}
	if !s.observed.watching.Load() {
		// The server stores only the labels that its own budgets read.
		e.labelsOf = func(name string) map[string]string {
			node, _ := s.collector.Node(name)
			return cmp.Or(node, &gates.Node{}).Labels
		}
	}
	return e
}

// Restore stores a claim that was admitted before, and asks no gate. It is for a
// node that is out of service already, which the budget must count in any case.
func (s *Store) Restore(ctx context.Context, request gates.Request, holder Holder) error {
	if objectOf(request.Node) == nil {
		return errors.New("restoring a slot: the request has no Node")
	}
	if err := s.ledger.update(ctx, func(l ledger) { l.restore(&request, holder.key, now()) }); err != nil {
		return fmt.Errorf("restoring the slot of %s: %w", request.Node.Name, err)
	}
	return nil
}

// EndClaim ends the holder's claim on a node, if it has one. The slot may last without it.
func (s *Store) EndClaim(ctx context.Context, node string, holder Holder) error {
	if err := s.ledger.update(ctx, func(l ledger) { l.endClaim(node, holder.key) }); err != nil {
		return fmt.Errorf("releasing the slot of %s: %w", node, err)
	}
	return nil
}

// ClaimedBy gives the UID of each node, by name, on which the holder has a claim. It answers from memory.
func (s *Store) ClaimedBy(holder Holder) map[string]types.UID {
	nodes := map[string]types.UID{}
	for node, stored := range s.ledger.cached().Slots {
		if stored.claimedBy(holder.key) {
			nodes[node] = stored.NodeUID
		}
	}
	return nodes
}

// RefusedCordons tells when user was refused a cordon of each node that has not
// been admitted for them or cordoned since. It answers from memory: see Refresh.
func (s *Store) RefusedCordons(user string) map[string]time.Time {
	refused := map[string]time.Time{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range []ledger{s.unstored, s.ledger.cached()} {
		for node := range l.Refusals {
			if r, stands := l.refusalOf(node, user, s.observed, now()); stands {
				refused[node] = r.At
			}
		}
	}
	return refused
}

// RefusedUsers lists, in order, those who have a stored refusal. Sweep removes those that have ended.
func (s *Store) RefusedUsers() []string {
	users := sets.New[string]()
	for _, refusals := range s.ledger.cached().Refusals {
		for _, r := range refusals {
			users.Insert(r.User)
		}
	}
	return sets.List(users)
}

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
	snapshot, cordonedBy := e.snapshotFor(l, node), runUserOf(node, e.runUser)
	if holder.key.Kind == programKind && node != nil {
		if kube.CordonOwner(node) == holder.key.ID {
			cordonedBy = request.User
		}
		// What another policy admitted is no pass under the program's.
		for i := range snapshot.Slots[node.Name].Claims {
			snapshot.Slots[node.Name].Claims[i].Unconfirmed = true
		}
	}
	verdict = gates.Decide(e.policy, withUnseenCordon(snapshot, node, cordonedBy), request, e.now)
	switch {
	case node == nil || holder == Holder{}:
	case verdict.Slot != nil:
		record = e.admission(l, node, holder, verdict.Slot)
	case !verdict.Allowed && holder.key.Kind == cordonKind:
		old, stands := l.refusalOf(node.Name, request.User, e.observed, e.now)
		if !stands || old.NodeUID != node.UID || !within(renewRefusalAfter, old.At, e.now) {
			record = func(l ledger) { l.Refusals.add(request.User, node, e.now) }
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
	isActors := func(r answer) bool { return admitted.Is(&gates.Actor{User: r.User}) }
	if reflect.DeepEqual(next, stored) && !slices.ContainsFunc(l.Refusals[node.Name], isActors) {
		return nil
	}
	return func(l ledger) {
		l.Slots[node.Name] = next
		l.Refusals.drop(node.Name, isActors)
	}
}

func objectOf(node *gates.Node) *corev1.Node {
	if node == nil {
		return nil
	}
	return node.Object
}
