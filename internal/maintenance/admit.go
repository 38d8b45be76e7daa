package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
)

// Claim is the wish of one of our own runs to take a node out of service.
type Claim struct {
	// Node is the target. With none, the gates judge the cluster and no slot is taken.
	Node *corev1.Node
	// Operation is gates.OperationUpgrade or gates.OperationReboot.
	Operation gates.Operation
	// Run is the name of the ClusterUpgrade.
	Run string
	// Author created the run, if that is known.
	Author string
	// ServiceAccounts are those of the run's own Job templates.
	ServiceAccounts []string
}

// Admit judges a claim as our service account and, if it is allowed, takes the
// node's slot. Closed gates are a verdict, not an error. Admitting again changes
// nothing. The slot lasts until Release, or until the run is deleted.
func (k *Keeper) Admit(ctx context.Context, claim Claim) (gates.Verdict, error) {
	if err := k.Ready(); err != nil {
		return gates.Verdict{}, err
	}
	p := k.ownPetition(claim)
	r, err := k.settle(ctx, p)
	if err != nil {
		return gates.Verdict{}, fmt.Errorf("taking the slot of %s: %w", claim.Node.Name, err)
	}
	if r.slot != nil {
		k.reporter.count(p, &r.verdict)
		k.reporter.decided(p, &r.verdict, k.overrides.list())
	}
	return r.verdict, nil
}

// Preview is the verdict that Admit would give. It stores nothing.
func (k *Keeper) Preview(claim Claim) gates.Verdict {
	if err := k.Ready(); err != nil {
		return NoVerdict(err.Error())
	}
	return k.court().rule(k.ledger.cached(), k.ownPetition(claim)).verdict
}

// Reconsider asks again about an admitted claim whose node is drained; see [gates.Reconsider].
func (k *Keeper) Reconsider(claim Claim, moved func(string) bool) ([]gates.Objection, error) {
	if err := k.Ready(); err != nil {
		return nil, err
	}
	c := k.court()
	return gates.Reconsider(c.policy, c.snapshotFor(k.ledger.cached(), claim.Node), k.ownPetition(claim).Request, moved, c.now), nil
}

// Refresh brings in every slot that any replica has stored, or anyone deleted, by now.
func (k *Keeper) Refresh(ctx context.Context) error {
	if err := k.ledger.refresh(ctx); err != nil {
		return fmt.Errorf("reading the slots: %w", err)
	}
	return nil
}

// Holds reports whether the node's slot, as last seen, bears the run's claim.
func (k *Keeper) Holds(claim Claim) bool {
	slot := k.ledger.cached().Slots[claim.Node.Name]
	return slot.NodeUID == claim.Node.UID && slot.claimedBy(runHolder(claim.Run))
}

// ClaimedBy names the nodes on which a run has a claim.
func (k *Keeper) ClaimedBy(run string) []string {
	var nodes []string
	for node, slot := range k.ledger.cached().Slots {
		if slot.claimedBy(runHolder(run)) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Restore stores a claim that was admitted before, and asks no gate. It is for a
// node that is out of service already, which the budget must count in any case.
func (k *Keeper) Restore(ctx context.Context, claim Claim) error {
	p := k.ownPetition(claim)
	if err := k.ledger.update(ctx, func(l ledger) { l.restore(p, now()) }); err != nil {
		return fmt.Errorf("restoring the slot of %s: %w", claim.Node.Name, err)
	}
	return nil
}

// Release ends a run's claim on a node, if it has one. The slot then lasts only
// while the node is cordoned or drain-tainted, or something else claims it.
func (k *Keeper) Release(ctx context.Context, node, run string) error {
	if err := k.ledger.update(ctx, func(l ledger) { l.release(node, runHolder(run)) }); err != nil {
		return fmt.Errorf("releasing the slot of %s: %w", node, err)
	}
	return nil
}

func (k *Keeper) ownPetition(claim Claim) petition {
	request := OwnRequest(k.opts.Namespace, k.opts.ServiceAccount, claim)
	return petition{Request: request, node: claim.Node, holder: runHolder(claim.Run)}
}

func (k *Keeper) ownUser() string { return accountUser(k.opts.Namespace, k.opts.ServiceAccount) }

// OwnRequest is what the policy sees of a run's claim.
func OwnRequest(namespace, serviceAccount string, claim Claim) gates.Request {
	user := accountUser(namespace, serviceAccount)
	request := gates.Request{
		Operation: claim.Operation, User: user, Groups: ImpliedGroups(user), Node: gates.NodeOf(claim.Node),
		OwnRun: true, Work: runWork(claim.Run), Author: claim.Author,
	}
	for _, name := range claim.ServiceAccounts {
		request.Delegates = append(request.Delegates, accountUser(namespace, name))
	}
	return request
}

func accountUser(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + cmp.Or(name, "default")
}

// ImpliedGroups are the groups that the API server gives to user, whoever vouches for them.
func ImpliedGroups(user string) []string {
	groups := []string{"system:authenticated"}
	if account, is := strings.CutPrefix(user, "system:serviceaccount:"); is {
		namespace, _, _ := strings.Cut(account, ":")
		groups = append(groups, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
	}
	return groups
}
