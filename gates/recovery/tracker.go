// Package recovery finds out whether maintenance did harm. A [Tracker] notes which workloads a node had when
// anybody took it and watches them return, and it runs a smoke test on each new boot. It keeps what it
// knows in the ConfigMap nodegate-recovery, which the gates workloadsRecovered and smokeTest read.
//
// nodegate's server has one. A program with no install runs its own, on one replica at a time.
package recovery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	// DefaultStableFor is that of a workloadsRecovered gate.
	DefaultStableFor = time.Minute
	// DefaultTimeout is that of a smokeTest gate.
	DefaultTimeout = 5 * time.Minute

	lookInterval = time.Second / 2
	lookTimeout  = 30 * time.Second
	// renewEvery keeps the record well within [gates.MaxAge].
	renewEvery = gates.MaxAge / 3
	// requestLife is how long a call of Verify keeps its checks going.
	requestLife = time.Minute
	// cordonLife is how long the API server can still show the cluster as it was, by default.
	cordonLife = 5 * time.Minute

	// These bound what the record keeps of the past.
	mostGone      = 100
	mostRecovered = 100
	mostReports   = 8
)

// Slots tells the policy and which nodes are claimed. A [slots.Store] is one.
type Slots interface {
	Ready() error
	View(node *gates.Node) (*gates.Policy, *gates.Snapshot)
}

// Options are a Tracker's surroundings.
type Options struct {
	// Namespace holds the record and the smoke tests' pods. It must be the collector's.
	Namespace string
	// OwnerRole names a Role of that namespace, which is to own the ConfigMap.
	OwnerRole string
	// Image is nodegate's own, which those pods run.
	Image            string
	ImagePullPolicy  corev1.PullPolicy
	ImagePullSecrets []string
}

// Checks are what one caller wants of one node, whatever the policy says. A gate of the policy overrules the two times.
type Checks struct {
	Workloads, SmokeTest bool
	StableFor, Timeout   time.Duration
	// WorkEnded is when the caller last changed the node. No smoke test that began earlier counts.
	WorkEnded time.Time
}

type request struct {
	Checks
	// boot is the one whose smoke test was asked for. The work that brings the next one may not be over.
	boot string
	at   time.Time
}

// cordon is the version at which a node was cordoned, and when that was.
type cordon struct {
	version string
	at      time.Time
}

// Tracker keeps the record. It is safe for concurrent use.
type Tracker struct {
	opts      Options
	client    kubernetes.Interface
	ref       configmap.Ref
	slots     Slots
	collector *gates.Collector
	// changed and cordoned wake Start, and answered tells the callers of Verify.
	changed, cordoned, answered sleep.Signal
	// latest is the record as it was last stored, or nil.
	latest atomic.Pointer[noderecord.Record]

	mu sync.Mutex
	// cordons holds each one that has been seen, until it is recorded.
	cordons  map[string]cordon
	requests map[string]request

	// The rest belongs to Start. Stored is nil when it must be read again.
	stored   *corev1.ConfigMap
	lookedAt map[string]time.Time
	facts    kube.Memo[nodeFacts]
	// pause is how soon the last look wants another.
	pause time.Duration
	// swept is set while no pod of an ended test can be left.
	swept bool
}

// New returns a Tracker. Make one on every replica, so that a new leader knows of a cordon which the last one missed.
func New(client kubernetes.Interface, collector *gates.Collector, slots Slots, opts Options) *Tracker {
	opts.Namespace = cmp.Or(opts.Namespace, "nodegate")
	t := &Tracker{
		opts: opts, client: client, slots: slots, collector: collector,
		changed: sleep.NewSignal(), cordoned: sleep.NewSignal(), answered: sleep.NewSignal(),
		ref:     configmap.Ref{Client: client, Namespace: opts.Namespace, Name: noderecord.Name, OwnerRole: opts.OwnerRole},
		cordons: map[string]cordon{}, requests: map[string]request{}, lookedAt: map[string]time.Time{},
	}
	collector.OnNode(t.observeNode)
	return t
}

func (t *Tracker) observeNode(old, node *corev1.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	taints := t.collector.Snapshot().DrainTaints
	if old != nil && node != nil && !gates.Cordoned(old, taints) && gates.Cordoned(node, taints) {
		// A replica that does not lead never records one.
		maps.DeleteFunc(t.cordons, func(_ string, c cordon) bool { return time.Since(c.at) > cordonLife })
		t.cordons[node.Name] = cordon{node.ResourceVersion, time.Now()}
		if _, isRecorded := cmp.Or(t.latest.Load(), &noderecord.Record{}).Taken[node.Name]; !isRecorded {
			t.cordoned.Send()
		}
	}
	if old == nil || node == nil || old.Spec.Unschedulable != node.Spec.Unschedulable || old.Status.NodeInfo != node.Status.NodeInfo {
		t.changed.Send()
	}
}

// Verdict is how far a node's checks have come.
type Verdict struct {
	// Awaited says what has yet to hold. It is empty once all do.
	Awaited string
	// Settling is set if nothing is lacking, and the workloads have only to stay whole.
	Settling bool
	// LeftOut names each check that could not be made, and why.
	LeftOut []string
}

// Verify asks for checks of a node on which the caller holds a slot, and answers from memory. Ask until nothing is awaited.
// For the workloads of a node that the caller has deleted, give a Node with only its name.
func (t *Tracker) Verify(node *corev1.Node, checks Checks) Verdict {
	boot := noderecord.BootOf(node)
	t.mu.Lock()
	last := t.requests[node.Name]
	_, unrecorded := t.cordons[node.Name]
	t.requests[node.Name] = request{checks, boot, time.Now()}
	t.mu.Unlock()
	if last.Checks != checks || last.boot != boot {
		t.changed.Send()
	}
	record := cmp.Or(t.latest.Load(), &noderecord.Record{})
	smoke := smokeSince(record, node, checks.WorkEnded)
	taken, isTaken := record.Taken[node.Name]
	var verdict Verdict
	if checks.SmokeTest {
		if smoke.State != noderecord.SmokeDone {
			return Verdict{Awaited: smoke.Evidence}
		}
		verdict.LeftOut = smoke.LeftOut
	}
	switch {
	case !checks.Workloads:
	case !isTaken || unrecorded || node.ResourceVersion != "" && !t.collector.Observed(node):
		verdict.Awaited = "its workloads have not been recorded yet"
	case node.Spec.Unschedulable && taken.ReturnedAt.IsZero():
		verdict.LeftOut = append(verdict.LeftOut, "its workloads were not waited for, as it stays cordoned")
	default:
		verdict.Awaited, verdict.Settling = taken.Awaited(), taken.Settling()
		verdict.LeftOut = slices.Concat(verdict.LeftOut, taken.LeftOut)
	}
	return verdict
}

// Changes receives when an answer of Verify may have changed. It has one reader.
func (t *Tracker) Changes() <-chan struct{} { return t.answered }

// Start keeps the record until the context ends, and returns nil. A manager of controller-runtime runs it on the leader.
func (t *Tracker) Start(ctx context.Context) error {
	failing := ""
	for ctx.Err() == nil {
		began := time.Now()
		switch err := t.look(ctx); {
		case err == nil:
			failing = ""
		case ctx.Err() == nil && err.Error() != failing:
			failing = err.Error()
			klog.FromContext(ctx).Error(err, "Cannot keep the record of recovery; will keep trying")
		}
		_, snapshot := t.slots.View(nil)
		rest := max(time.Since(began), kube.BatchPause(len(t.collector.Nodes())), kube.WritePause(len(snapshot.Slots)))
		// The cordon of a node that is not in the record cuts the rest short: the gate is open until it is.
		_ = sleep.Until(ctx, t.cordoned, min(rest, lookInterval))
		_ = sleep.Until(ctx, t.changed, t.pause)
	}
	return nil
}

// look brings the record up to date. It dates it anew only if every node could be looked at.
func (t *Tracker) look(ctx context.Context) (err error) {
	t.pause = lookInterval
	if t.slots.Ready() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if t.stored == nil {
		if err := t.load(ctx); err != nil {
			return err
		}
	}
	old := t.latest.Load()
	s := t.scene(old)
	next := &noderecord.Record{At: old.At, AllTaken: s.workloads != nil, Gone: goneNodes(s, old)}
	t.followSmokeTests(ctx, s, old, next)
	err = t.followWorkloads(ctx, s, old, next)
	same := reflect.DeepEqual(old, next)
	if hasGates := s.workloads != nil || s.smoke != nil; err == nil && hasGates && (!same || s.now.Sub(old.At).Abs() > renewEvery) {
		next.At, same = s.now, false
	}
	if !same {
		err = errors.Join(err, t.store(ctx, next))
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	maps.DeleteFunc(t.cordons, func(node string, c cordon) bool { return s.cordons[node] == c })
	t.mu.Unlock()
	if !same && len(s.requests) > 0 {
		t.answered.Send()
	}
	if t.swept {
		return nil
	}
	return t.removeEndedPods(ctx, next)
}

// lookWithin asks for the next look no later than that.
func (t *Tracker) lookWithin(d time.Duration) { t.pause = min(t.pause, max(d, lookInterval/20)) }

// goneNodes dates the deletion of each Node that the record knows.
func goneNodes(s *scene, record *noderecord.Record) map[string]time.Time {
	gone := map[string]time.Time{}
	for _, name := range s.absent {
		gone[name] = cmp.Or(record.Gone[name], s.now)
	}
	keepRecent(gone, mostGone, s.now, func(at time.Time) time.Time { return at })
	return gone
}

// keepRecent keeps at most so many entries, of the last day.
func keepRecent[T any](entries map[string]T, most int, now time.Time, timeOf func(T) time.Time) {
	newestFirst := slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		return cmp.Or(timeOf(entries[b]).Compare(timeOf(entries[a])), cmp.Compare(a, b))
	})
	for i, name := range newestFirst {
		if i >= most || now.Sub(timeOf(entries[name])) > 24*time.Hour {
			delete(entries, name)
		}
	}
}

func (t *Tracker) load(ctx context.Context) error {
	stored, err := t.ref.Get(ctx)
	if err != nil {
		return err
	}
	record, err := noderecord.Read(stored)
	if err != nil {
		// Waiting would not mend it, and would hold both gates for ever.
		klog.FromContext(ctx).Error(err, "Starting the record of recovery afresh")
		record = noderecord.Record{}
	}
	t.stored, t.swept = stored, false
	t.latest.Store(&record)
	return nil
}

func (t *Tracker) store(ctx context.Context, record *noderecord.Record) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	configmap.Set(t.stored, noderecord.Key, text)
	if t.stored, err = t.ref.Write(ctx, t.stored); err != nil {
		return err
	}
	t.swept = t.swept && podsOfTests(record).IsSuperset(podsOfTests(t.latest.Load()))
	t.latest.Store(record)
	return nil
}
