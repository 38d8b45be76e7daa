package maintenance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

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
	request := OwnRequest(k.opts.Namespace, k.opts.ServiceAccount)
	request.Operation, request.Node = claim.Operation, gates.NodeOf(claim.Node)
	return petition{Request: request, node: claim.Node, holder: runHolder(claim.Run)}
}

// OwnRequest is who our runs are to the policy's rules.
func OwnRequest(namespace, serviceAccount string) gates.Request {
	user := "system:serviceaccount:" + namespace + ":" + serviceAccount
	return gates.Request{User: user, Groups: ImpliedGroups(user), OwnRun: true}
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

// A dry-run cordon that adds ProbeAnnotation is answered with ProbeWarning. That
// tells a cordon which we allowed from one that failed open.
const (
	ProbeAnnotation = "nodegate.dev/doctor"
	ProbeWarning    = "nodegate answered"
)

// Request is somebody else's wish to take a node out of service.
type Request struct {
	User authenticationv1.UserInfo
	// Node is the target as it was before the request. A Job may have none.
	Node *corev1.Node
	// Job is nil for a cordon or a drain taint.
	Job *batchv1.Job
	// DryRun asks for the verdict alone: no slot, refusal, Event or metric.
	DryRun bool
}

// Review judges a request, and stores its slot or its refusal before it answers.
// If ctx ends first, a request under enforcement is refused.
func (k *Keeper) Review(ctx context.Context, request Request) gates.Verdict {
	p := k.petition(request)
	if request.DryRun {
		return k.court().rule(k.ledger.cached(), p).verdict
	}
	r, err := k.settle(ctx, p)
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not record a decision", "node", p.node.Name)
		k.makeDoWithoutLedger(p, &r.verdict, err)
	}
	k.reporter.count(p, &r.verdict)
	// A cordon that changes nothing in the ledger repeats one that was reported.
	if r.needsStoring() || p.holder.Kind != cordonKind {
		k.reporter.decided(p, &r.verdict, k.overrides.list())
	}
	return r.verdict
}

func (k *Keeper) petition(request Request) petition {
	p := petition{node: request.Node, Request: gates.Request{
		Operation: gates.OperationCordon, User: request.User.Username, Groups: request.User.Groups, Node: gates.NodeOf(request.Node),
	}}
	if request.Job == nil {
		p.holder = cordonHolder(request.Node.ResourceVersion)
		return p
	}
	p.Operation = gates.OperationJob
	if slices.Contains(k.opts.JobNamespaces, request.Job.Namespace) {
		p.holder = jobHolder(request.Job.UID)
	}
	return p
}

// settle answers from memory unless there is something to store. Then it rules
// again inside the compare-and-swap, which makes the budget exact. With an error
// it returns the ruling from memory.
func (k *Keeper) settle(ctx context.Context, p petition) (ruling, error) {
	tentative := k.court().rule(k.ledger.cached(), p)
	if !tentative.needsStoring() {
		return tentative, nil
	}
	var final ruling
	err := k.ledger.update(ctx, func(l ledger) {
		final = k.court().rule(l, p)
		final.applyTo(l, p.node.Name)
	})
	if err != nil {
		return tentative, err
	}
	return final, nil
}

// makeDoWithoutLedger keeps the promises as far as one replica can: no enforced
// admission without a slot, and no eviction after a refused cordon.
func (k *Keeper) makeDoWithoutLedger(p petition, verdict *gates.Verdict, cause error) {
	if verdict.Allowed && verdict.Action == gates.Enforce && verdict.Basis == gates.BasisGates {
		verdict.Allowed, verdict.State = false, gates.Unknown
		verdict.Message = fmt.Sprintf("the gates are open, but the slot of %s could not be recorded: %v. Try again.", p.node.Name, cause)
	}
	if !verdict.Allowed && p.holder.Kind == cordonKind {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.unstored.refuse(p.node.Name, refusalFor(p, now()))
	}
}

// RefusedCordons tells when user was refused a cordon of each node that has not
// been admitted or cordoned since. It knows of a refusal that another replica
// gave a moment ago, unless ctx ends first.
func (k *Keeper) RefusedCordons(ctx context.Context, user string) map[string]time.Time {
	if err := k.ledger.refresh(ctx); err != nil {
		log.FromContext(ctx).V(1).Info("Using the refusals in memory", "reason", err)
	}
	refused := map[string]time.Time{}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range []ledger{k.unstored, k.ledger.cached()} {
		for node := range l.Refusals {
			if r, stands := l.refusalOf(node, user, k.seen, now()); stands {
				refused[node] = r.At
			}
		}
	}
	return refused
}
