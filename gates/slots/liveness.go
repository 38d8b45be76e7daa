package slots

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/kuredlock"
)

// claimState is what has become of an admitted request. Allowed does not mean stored, so each has a minute to show up.
type claimState string

const (
	// pending is a request that is on its way.
	pending claimState = "Pending"
	// unconfirmed is one whose work may be over, as if it came and went across a restart. It fills the budget, and is no pass.
	unconfirmed claimState = "Unconfirmed"
	inEffect    claimState = "InEffect"
	ended       claimState = "Ended"
)

// assessment is what is left of a stored slot.
type assessment struct {
	alive bool
	// lasting are its claims that have not ended, as stored, and current is the same as decisions want it.
	lasting []claim
	current gates.Slot
}

// assess is the one test of whether a slot is alive: while its node is cordoned, or one of its claims
// lasts. Fresh, if given, is the node of that name as a request shows it, which the watch may trail.
func (o *observations) assess(stored slot, fresh *corev1.Node, now time.Time) assessment {
	o.mu.RLock()
	defer o.mu.RUnlock()
	node, exists := o.nodeOf(stored.NodeUID, stored.Since, now)
	if fresh != nil {
		// A new node inherits nothing from its namesake.
		if exists = fresh.UID == stored.NodeUID; exists {
			node = node.with(fresh, o.drainTaints, now)
		}
	}
	a := assessment{alive: exists && !node.outSince.IsZero(), current: gates.Slot{Labels: stored.Labels}}
	for _, c := range stored.Claims {
		state := o.stateOf(&c, node, now)
		if state == ended || !exists && c.Kind != runKind {
			continue
		}
		a.alive, a.lasting = true, append(a.lasting, c)
		c.Unconfirmed = state == unconfirmed || fresh != nil && !exists
		c.HoldsCordon = c.Kind == cordonKind && state == inEffect
		a.current.Claims = append(a.current.Claims, c.Claim)
	}
	return a
}

func (o *observations) stateOf(c *claim, node observedNode, now time.Time) claimState {
	endedAt, over := o.ended[c.holderKey]
	// A lock that is written again just as it was is a new one.
	over = over && (c.Kind != lockKind || !endedAt.Before(c.At))
	working, inDoubt := o.working[c.holderKey] || !o.sees(c.Kind), c.At.Before(o.began)
	if c.Kind == cordonKind {
		over, inDoubt = kube.NewerVersion(node.lastOut, c.ID), kube.NewerVersion(node.lastIn, c.ID)
		working = !node.outSince.IsZero() && !inDoubt
	}
	switch {
	case !c.Until.IsZero() && now.After(c.Until), c.Kind == programKind && !within(programClaimLife, c.At, now):
		return ended
	case c.Kind == programKind:
		// It was judged by the program's own policy, which knows of no freeze.
		return unconfirmed
	case working && c.Kind == requestKind && node.outSince.IsZero():
		// It has given the node back and waits for the workloads, or has yet to cordon it.
		return unconfirmed
	case working:
		return inEffect
	case over || !within(unusedLife, c.At, now):
		return ended
	case inDoubt || !within(unusedLife, c.Since, now):
		// A request that a later admission step keeps refusing, such as a quota, does not stay admitted by being retried.
		return unconfirmed
	}
	return pending
}

// sees reports whether the end of such a holder would be noticed.
func (o *observations) sees(kind holderKind) bool {
	return (kind == runKind || kind == requestKind) && o.observesRuns.Load() || (kind == jobKind || kind == lockKind) && o.watching.Load()
}

// refusalStands reports whether a refusal stands: its node exists and has not
// been out of service since, and a day has not passed.
func (o *observations) refusalStands(r answer, now time.Time) bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	node, exists := o.nodeOf(r.NodeUID, r.At, now)
	return exists && !kube.NewerVersion(node.lastOut, r.NodeVersion) && within(answerLife, r.At, now)
}

// drainStands reports whether the cordon under which a drain began still stands, and a day has not passed.
func (o *observations) drainStands(drain answer, now time.Time) bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	node, exists := o.nodeOf(drain.NodeUID, drain.At, now)
	// The date tells of a cordon that was lifted and put back while no replica ran.
	isLifted := kube.NewerVersion(node.lastIn, drain.NodeVersion) || node.outSince.After(drain.At)
	return exists && !isLifted && within(answerLife, drain.At, now)
}

// nodeOf presumes that a node which a recent request named exists, though the watch has not shown it yet.
func (o *observations) nodeOf(uid types.UID, namedAt, now time.Time) (node observedNode, exists bool) {
	node, seen := o.nodes[uid]
	_, deleted := o.ended[holderKey{nodeKind, string(uid)}]
	return node, seen || !deleted && within(unusedLife, namedAt, now)
}

// within looks both ways, so that a time from a wrong clock cannot last for ever.
func within(limit time.Duration, then, now time.Time) bool {
	return now.Sub(then).Abs() < limit
}

// observations is what this program's watches say of the things that keep a slot alive.
type observations struct {
	// observesRuns and watching tell which holders are seen: runs and requests, and Jobs and locks.
	observesRuns, watching atomic.Bool
	drainTaints            []string
	// began is when the watches did. What came and went before then is not known.
	began time.Time

	mu    sync.RWMutex
	nodes map[types.UID]observedNode
	// working holds the running Jobs, the held locks and the existing runs and requests.
	working map[holderKey]bool
	// ended tells what is over from what a watch has yet to show.
	ended map[holderKey]time.Time
}

type observedNode struct {
	// outSince is zero unless the node is cordoned.
	outSince time.Time
	// lastOut and lastIn are the last resource versions at which it was cordoned, and was not.
	lastOut, lastIn string
}

// with takes in a version of the node, unless a later one has been seen.
func (n observedNode) with(node *corev1.Node, drainTaints []string, now time.Time) observedNode {
	if kube.NewerVersion(n.lastIn, node.ResourceVersion) || kube.NewerVersion(n.lastOut, node.ResourceVersion) {
		return n
	}
	switch {
	case !gates.Cordoned(node, drainTaints):
		n.outSince, n.lastIn = time.Time{}, node.ResourceVersion
	case n.outSince.IsZero():
		n.outSince, n.lastOut = cordonTime(node, now), node.ResourceVersion
	default:
		n.lastOut = node.ResourceVersion
	}
	return n
}

func newObservations(drainTaints []string, now time.Time) *observations {
	return &observations{
		drainTaints: drainTaints,
		began:       now,
		nodes:       map[types.UID]observedNode{},
		working:     map[holderKey]bool{},
		ended:       map[holderKey]time.Time{},
	}
}

// node records a watch event, and reports whether it may change a slot or a refusal.
func (o *observations) node(old, node *corev1.Node, now time.Time) (matters bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if old != nil && (node == nil || node.UID != old.UID) {
		delete(o.nodes, old.UID)
		o.ended[holderKey{nodeKind, string(old.UID)}] = now
		matters = true
	}
	if node == nil {
		return matters
	}
	before := o.nodes[node.UID]
	if kube.NewerVersion(before.lastIn, node.ResourceVersion) || kube.NewerVersion(before.lastOut, node.ResourceVersion) {
		// A watch goes back only after a restore of etcd, and is the truth.
		before = observedNode{}
	}
	after := before.with(node, o.drainTaints, now)
	o.nodes[node.UID] = after
	return matters || before.outSince.IsZero() != after.outSince.IsZero()
}

// cordonTime survives our restarts, because Kubernetes dates the taint that follows a cordon.
func cordonTime(node *corev1.Node, fallback time.Time) time.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil && (fallback.IsZero() || taint.TimeAdded.Time.Before(fallback)) {
			return taint.TimeAdded.UTC()
		}
	}
	return fallback
}

// job records a watch event, and reports whether it may change a slot.
func (o *observations) job(old, job *batchv1.Job, now time.Time) (matters bool) {
	if old != nil && (job == nil || job.UID != old.UID) {
		matters = o.holder(Job(old.UID).key, false, now)
	}
	switch {
	case job == nil:
		return matters
	case kube.JobFinished(job) || !kube.JobPaused(job):
		o.holder(Job(job.UID).key, !kube.JobFinished(job), now)
		return true
	}
	// A paused Job is not at work, but its start may be on the way.
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.working, Job(job.UID).key)
	return true
}

// locks records a watch event of a DaemonSet. A release ends all of the node's
// locks, since kured may list a node twice and then removes only one entry.
func (o *observations) locks(old, current []kuredlock.Lock, now time.Time) (matters bool) {
	taken, released := kuredlock.Changes(old, current)
	for _, lock := range old {
		if slices.ContainsFunc(released, func(other kuredlock.Lock) bool { return other.Node == lock.Node }) {
			o.holder(Lock(lock.Node, lock.Created, lock.Expiry()).key, false, now)
		}
	}
	for _, lock := range taken {
		o.holder(Lock(lock.Node, lock.Created, lock.Expiry()).key, true, now)
	}
	return len(taken)+len(released) > 0
}

// holder records whether a Job, a lock or a run is at work, and reports whether it is over.
func (o *observations) holder(who holderKey, working bool, now time.Time) (over bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if working {
		o.working[who] = true
		delete(o.ended, who)
	} else {
		delete(o.working, who)
		o.ended[who] = now
	}
	return !working
}

// forget drops the endings that no claim can still be waiting for.
func (o *observations) forget(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.ended, func(_ holderKey, at time.Time) bool { return !within(2*unusedLife, at, now) })
}

// longestOut is how long the node that has been out of service longest has been so.
func (o *observations) longestOut(now time.Time) (longest time.Duration) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	for _, node := range o.nodes {
		if !node.outSince.IsZero() {
			longest = max(longest, now.Sub(node.outSince))
		}
	}
	return longest
}
