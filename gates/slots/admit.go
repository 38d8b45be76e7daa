package slots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/gates"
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
		s.unstored.refuse(request.User, node, now())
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
