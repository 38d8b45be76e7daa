// Package slots makes a budget exact. A slot is a node's place in the budget, and holds
// a claim for each piece of work that was admitted to the node. All slots are in one
// ConfigMap, and each decision is made again inside its compare-and-swap. So programs
// that ask at the same instant, nodegate's webhook among them, never pass the budget together.
//
// A program like kured needs [New], [Store.Acquire], [Store.Release] and [Store.List].
// The rest serves the packages webhook and upgrader, which admit other kinds of [Holder].
//
// Nobody has to say that a slot has ended. Each reader works that out from the Nodes, Jobs,
// locks and runs that it sees, and takes what it cannot see to be still at work.
package slots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/kuredlock"
)

// programClaimLife bounds the claim of a program that dies. A cordon keeps the slot for as long as it stands.
const programClaimLife = time.Hour

// Options are a Store's surroundings. A program that only calls Acquire needs none.
type Options struct {
	// Namespace is the one that nodegate is installed in, or any that exists if it is not. The default is nodegate.
	Namespace string
	// OwnerRole names a Role of that namespace, which is to own the ConfigMap if the Store creates it.
	OwnerRole string
	// RunUser is the user as whom nodegate's runs cordon.
	RunUser string
	// Complete adds to each snapshot what the collector does not know, such as overrides.
	Complete func(*gates.Snapshot)
	// Changed is called when a slot or a refusal may have changed. It must not block.
	Changed func()
}

// Store decides by a collector's policy and data, and stores what it admits. It is safe for concurrent use.
type Store struct {
	opts      Options
	client    kubernetes.Interface
	collector *gates.Collector
	ledger    *ledgerStore
	observed  *observations

	mu sync.Mutex
	// unstored holds the refusals that could not be written.
	unstored ledger
}

// New returns a Store. The collector must run for anything to be admitted.
func New(client kubernetes.Interface, collector *gates.Collector, opts Options) *Store {
	if opts.Changed == nil {
		opts.Changed = func() {}
	}
	ref := configmap.Ref{Client: client, Namespace: cmp.Or(opts.Namespace, "nodegate"), Name: ledgerName, OwnerRole: opts.OwnerRole}
	s := &Store{
		opts: opts, client: client, collector: collector, ledger: newLedgerStore(ref, opts.Changed), unstored: ledger{}.clone(),
		observed: newObservations(collector.Snapshot().DrainTaints, now()),
	}
	collector.OnNode(func(old, node *corev1.Node) { s.changedIf(s.observed.node(old, node, now())) })
	return s
}

// Acquire asks to reboot a node, as [gates.Collector.MayReboot] does, and takes its slot if that
// is allowed. Owner names the program: give the same name to package drain. The slot lasts until
// Release, or else for an hour and then while the node is cordoned. Each allowed call renews it.
//
// A slot is a place in the budget and no pass. If nodegate is installed, its policy still judges the cordon.
func (s *Store) Acquire(ctx context.Context, node, owner string) (gates.Verdict, error) {
	if owner == "" {
		return gates.Verdict{}, errors.New("a slot needs an owner")
	}
	target, known := s.collector.Node(node)
	if !known {
		verdict := s.collector.MayReboot(node)
		verdict.Allowed = false
		return verdict, nil
	}
	// The webhook knows the program's cordon by its user.
	user, groups, err := kube.WhoAmI(ctx, s.client)
	if err != nil {
		return gates.Verdict{}, err
	}
	request := gates.Request{Operation: gates.OperationReboot, User: user, Groups: groups, Work: owner, Node: target}
	decision, err := s.Admit(ctx, request, Holder{key: holderKey{programKind, owner}, until: now().Add(programClaimLife)})
	return decision.Verdict, err
}

// Release ends what Acquire began. If owner has no claim on the node, it does nothing. The collector need not run.
func (s *Store) Release(ctx context.Context, node, owner string) error {
	return s.EndClaim(ctx, node, Holder{key: holderKey{programKind, owner}})
}

// List returns the slots that have not ended, by node. The collector must be synced.
func (s *Store) List(ctx context.Context) (map[string]gates.Slot, error) {
	if err := cmp.Or(s.Ready(), s.Refresh(ctx)); err != nil {
		return nil, err
	}
	_, snapshot := s.View(nil)
	return snapshot.Slots, nil
}

// Ready returns nil once the Nodes have been read, and every gate's source has answered or failed.
func (s *Store) Ready() error {
	select {
	case <-s.collector.Synced():
		if s.collector.HasReadNodes() {
			return nil
		}
	default:
	}
	return errors.New("nodegate is still reading the cluster")
}

// Refresh brings in all that anybody has stored by now.
func (s *Store) Refresh(ctx context.Context) error {
	if err := s.ledger.update(ctx, nil); err != nil {
		return fmt.Errorf("reading the slots: %w", err)
	}
	return nil
}

func (s *Store) changedIf(changed bool) {
	if changed {
		s.opts.Changed()
	}
}

// now is in the form that survives a round trip through JSON.
func now() time.Time { return time.Now().UTC() }

// Holder is what keeps a claim alive. A request with the zero Holder is judged, and takes no slot.
type Holder struct {
	key holderKey
	// until is zero unless the claim expires.
	until time.Time
}

type holderKey struct {
	Kind holderKind `json:"kind"`
	// ID is a name, a UID, a lock's node and time or, for a cordon, the node's resource version before it.
	ID string `json:"id"`
}

type holderKind string

const (
	cordonKind  holderKind = "cordon"
	jobKind     holderKind = "job"
	lockKind    holderKind = "lock"
	runKind     holderKind = "run"
	requestKind holderKind = "request"
	programKind holderKind = "program"
	// nodeKind holds no claim. It lets a Node's end be remembered as a holder's is.
	nodeKind holderKind = "node"
)

// Cordon holds a claim while the cordon stands that is about to be put on this version of a node.
func Cordon(node *corev1.Node) Holder {
	return Holder{key: holderKey{cordonKind, node.ResourceVersion}}
}

// Job holds a claim until the Job has finished.
func Job(uid types.UID) Holder { return Holder{key: holderKey{jobKind, string(uid)}} }

// Lock holds a claim while kured has the lock that it took at that time. Expiry may be zero.
func Lock(node string, taken, expiry time.Time) Holder {
	return Holder{key: holderKey{lockKind, node + "@" + taken.UTC().Format(time.RFC3339Nano)}, until: expiry}
}

// Run holds a claim until [Store.EndClaim], or until the ClusterUpgrade is deleted. It outlasts
// the Node, so that a node which was lost goes on filling the budget.
func Run(name string) Holder { return Holder{key: holderKey{runKind, name}} }

// RunCordonOwner is the name in which a run cordons.
func RunCordonOwner(run string) string { return "clusterupgrade/" + run }

// RunRequest is what a policy sees of a run that wants a node. It comes from the service account of the
// namespace, whose other accounts may act for it. Node is nil for the cluster as a whole.
func RunRequest(operation gates.Operation, run string, node *corev1.Node, namespace, account string, others ...string) gates.Request {
	user := kube.AccountUser(namespace, account)
	request := gates.Request{Operation: operation, User: user, Groups: kube.ImpliedGroups(user), Node: gates.NodeOf(node), Work: runWork(run)}
	for _, name := range others {
		request.Delegates = append(request.Delegates, kube.AccountUser(namespace, name))
	}
	return request
}

func runWork(name string) string { return "run " + name }

// NodeRequest holds a claim until [Store.EndClaim], or until it or its Node is deleted.
func NodeRequest(uid types.UID) Holder { return Holder{key: holderKey{requestKind, string(uid)}} }

// RequestCordonOwner is the name in which a NodeRequest cordons.
func RequestCordonOwner(request string) string { return "noderequest/" + request }

// TakeRequest is what a policy sees of the NodeRequest of that name. It comes from its author.
func TakeRequest(name string, node *gates.Node, user string, groups []string) gates.Request {
	return gates.Request{Operation: gates.OperationTake, User: user, Groups: groups, Node: node, Work: requestWork(name)}
}

func requestWork(name string) string { return "request " + name }

// jobSelectors select the Jobs that the chart sends to the webhook, each once.
var jobSelectors = []string{"nodegate.dev/upgrade=true", "nodegate.dev/upgrade!=true,upgrade.cattle.io/node"}

// Watch makes the Store fit for a webhook: it answers from memory where nothing is to be stored, and sees
// upgrade Jobs and kured's locks end. It returns once all have been read, and watches until the context ends.
// It needs list and watch on the ConfigMap, on Jobs and on DaemonSets.
func (s *Store) Watch(ctx context.Context) {
	synced := []cache.InformerSynced{s.ledger.ref.Watch(ctx, s.ledger.watched), s.watchLocks(ctx)}
	for _, selector := range jobSelectors {
		synced = append(synced, s.watchJobs(ctx, selector))
	}
	s.observed.watching.Store(cache.WaitForCacheSync(ctx.Done(), synced...))
	go wait.UntilWithContext(ctx, func(context.Context) {
		s.observed.forget(now())
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unstored.sweep(s.observed, now())
	}, time.Second)
}

func (s *Store) watchJobs(ctx context.Context, selector string) cache.InformerSynced {
	informer := batchinformers.NewFilteredJobInformer(s.client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = selector
	})
	trim := func(job *batchv1.Job) {
		job.Annotations, job.ManagedFields, job.Spec.Template = nil, nil, corev1.PodTemplateSpec{}
	}
	return kube.RunInformer(ctx, informer, trim, func(old, job *batchv1.Job) { s.changedIf(s.observed.job(old, job, now())) })
}

func (s *Store) watchLocks(ctx context.Context) cache.InformerSynced {
	trim := func(set *appsv1.DaemonSet) {
		maps.DeleteFunc(set.Annotations, func(key, value string) bool { return !kuredlock.IsLock(key, value) })
		set.ManagedFields, set.Spec = nil, appsv1.DaemonSetSpec{}
	}
	locks := func(set *appsv1.DaemonSet) []kuredlock.Lock {
		return kuredlock.Locks(cmp.Or(set, &appsv1.DaemonSet{}).Annotations)
	}
	return kube.RunInformer(ctx, appsinformers.NewDaemonSetInformer(s.client, metav1.NamespaceAll, 0, nil), trim, func(old, set *appsv1.DaemonSet) {
		s.changedIf(s.observed.locks(locks(old), locks(set), now()))
	})
}

// RunsObserved says that ObserveRun and ObserveRequest have been told of all that exist. Until then their claims last unless they are ended.
func (s *Store) RunsObserved() { s.observed.observesRuns.Store(true) }

// ObserveRun tells whether a ClusterUpgrade exists. Package upgrader calls it.
func (s *Store) ObserveRun(name string, exists bool) {
	s.changedIf(s.observed.holder(Run(name).key, exists, now()))
}

// ObserveRequest is ObserveRun for a NodeRequest.
func (s *Store) ObserveRequest(uid types.UID, exists bool) {
	s.changedIf(s.observed.holder(NodeRequest(uid).key, exists, now()))
}

// Sweep removes the slots, claims and refusals that have ended. No decision waits for it, but a program that
// does not watch takes a Job's or a lock's claim to last until then. It does nothing before the Nodes have been read.
func (s *Store) Sweep(ctx context.Context) error {
	sweep := func(l ledger) { l.sweep(s.observed, now()) }
	if _, changed := applyAll(s.ledger.cached(), []ledgerChange{{apply: sweep}}); changed && s.Ready() == nil {
		return s.ledger.update(ctx, sweep)
	}
	return nil
}

// LongestCordon is how long the oldest cordon or drain taint has stood.
func (s *Store) LongestCordon() time.Duration { return s.observed.longestOut(now()) }
