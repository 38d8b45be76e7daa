package maintenance

import (
	"context"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kured"
)

// refusalSpread is how long a new refusal is given to reach the watches of the API servers,
// and of the other replicas, which judge pod deletes from memory.
const refusalSpread = 300 * time.Millisecond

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
	// MissingNode is the name of a target that does not exist.
	MissingNode string
	// Job and Lock are both nil for a cordon or a drain taint.
	Job  *batchv1.Job
	Lock *kured.Lock
	// Trusted lets a Job take a slot outside the listed namespaces.
	Trusted bool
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
	if !r.verdict.Allowed && p.holder.Kind == cordonKind && err == nil {
		k.spreadRefusal(ctx, r.refusal != nil)
	}
	return r.verdict
}

// spreadRefusal returns once the pod deletes that follow a refusal would meet it.
func (k *Keeper) spreadRefusal(ctx context.Context, isNew bool) {
	changed, err := k.opts.Configurations.GuardDeletes(ctx, k)
	if err != nil {
		log.FromContext(ctx).Error(err, "The leader will try again")
	}
	if isNew || changed {
		pause(ctx, refusalSpread, nil)
	}
}

func (k *Keeper) petition(request Request) petition {
	p := petition{node: request.Node, Request: gates.Request{
		Operation: gates.OperationCordon, User: request.User.Username, Groups: request.User.Groups, Node: gates.NodeOf(request.Node),
	}}
	if request.MissingNode != "" {
		p.Node = &gates.Node{Name: request.MissingNode, Missing: true}
	}
	switch job := request.Job; {
	case request.Lock != nil:
		p.Operation, p.holder, p.until = gates.OperationLock, lockHolder(*request.Lock), request.Lock.Expiry()
	case job == nil:
		p.holder = cordonHolder(request.Node.ResourceVersion)
	default:
		p.Operation, p.Delegates = gates.OperationJob, []string{accountUser(job.Namespace, job.Spec.Template.Spec.ServiceAccountName)}
		p.Work = workOf(job)
		if request.Trusted || slices.Contains(k.opts.JobNamespaces, job.Namespace) {
			p.holder = jobHolder(job.UID)
		}
	}
	return p
}

// workOf tells apart the Jobs that one controller creates for different ends.
func workOf(job *batchv1.Job) string {
	if plan := job.Labels["upgrade.cattle.io/plan"]; plan != "" {
		return "Plan " + job.Namespace + "/" + plan
	}
	if owner := metav1.GetControllerOf(job); owner != nil && owner.Kind == "CronJob" {
		return "CronJob " + job.Namespace + "/" + owner.Name
	}
	return ""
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
// been admitted for them or cordoned since. It answers from memory: see Refresh.
func (k *Keeper) RefusedCordons(user string) map[string]time.Time {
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

// RefusedUsers lists, in order, those who have a stored refusal. The leader sweeps those that have ended.
func (k *Keeper) RefusedUsers() []string {
	users := sets.New[string]()
	for _, refusals := range k.ledger.cached().Refusals {
		for _, r := range refusals {
			users.Insert(r.User)
		}
	}
	return sets.List(users)
}
