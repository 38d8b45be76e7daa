package maintenance

import (
	"maps"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kured"
)

// sightings is what this replica's watches say of the things that keep a slot
// alive: nodes, Jobs, locks and runs. Each replica works out for itself which slots
// have ended, so none waits for the leader to write that down.
type sightings struct {
	drainTaints []string
	// began is when the watches did. What came and went before then is not known.
	began time.Time

	mu    sync.RWMutex
	nodes map[types.UID]nodeSighting
	// working holds the running Jobs, the held locks and the existing runs.
	working map[holder]bool
	// ended tells what is over from what a watch has yet to show.
	ended map[holder]time.Time
}

type nodeSighting struct {
	// outSince is zero unless the node is cordoned.
	outSince time.Time
	// lastOut and lastIn are the last resource versions at which it was cordoned, and was not.
	lastOut, lastIn string
}

// with takes in a version of the node, unless a later one has been seen.
func (n nodeSighting) with(node *corev1.Node, drainTaints []string, now time.Time) nodeSighting {
	if newer(n.lastIn, node.ResourceVersion) || newer(n.lastOut, node.ResourceVersion) {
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

func newSightings(drainTaints []string, now time.Time) *sightings {
	return &sightings{
		drainTaints: drainTaints,
		began:       now,
		nodes:       map[types.UID]nodeSighting{},
		working:     map[holder]bool{},
		ended:       map[holder]time.Time{},
	}
}

// sawNode records a watch event, and reports whether it may change a slot or a refusal.
func (s *sightings) sawNode(old, node *corev1.Node, now time.Time) (matters bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old != nil && (node == nil || node.UID != old.UID) {
		delete(s.nodes, old.UID)
		s.ended[nodeHolder(old.UID)] = now
		matters = true
	}
	if node == nil {
		return matters
	}
	before := s.nodes[node.UID]
	if newer(before.lastIn, node.ResourceVersion) || newer(before.lastOut, node.ResourceVersion) {
		// A watch goes back only after a restore of etcd, and is the truth.
		before = nodeSighting{}
	}
	after := before.with(node, s.drainTaints, now)
	s.nodes[node.UID] = after
	return matters || before.outSince.IsZero() != after.outSince.IsZero()
}

// cordonTime survives our restarts, because Kubernetes dates the taint that mirrors a cordon.
func cordonTime(node *corev1.Node, fallback time.Time) time.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil && (fallback.IsZero() || taint.TimeAdded.Time.Before(fallback)) {
			return taint.TimeAdded.UTC()
		}
	}
	return fallback
}

// sawJob records a watch event, and reports whether it may change a slot.
func (s *sightings) sawJob(old, job *batchv1.Job, now time.Time) (matters bool) {
	if old != nil && (job == nil || job.UID != old.UID) {
		matters = s.saw(jobHolder(old.UID), false, now)
	}
	switch {
	case job == nil:
		return matters
	case Finished(job) || !Paused(job):
		s.saw(jobHolder(job.UID), !Finished(job), now)
		return true
	}
	// A paused Job is not at work, but its start may be on the way.
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.working, jobHolder(job.UID))
	return true
}

// Paused reports whether a Job starts no pod as it is.
func Paused(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.Suspend, false) || ptr.Deref(job.Spec.Parallelism, 1) == 0
}

// sawLocks records a watch event of a DaemonSet. A release ends all of the node's
// locks, since kured may list a node twice and then removes only one entry.
func (s *sightings) sawLocks(old, current []kured.Lock, now time.Time) (matters bool) {
	taken, released := kured.LockChanges(old, current)
	for _, lock := range old {
		if slices.ContainsFunc(released, func(other kured.Lock) bool { return other.Node == lock.Node }) {
			s.saw(lockHolder(lock), false, now)
		}
	}
	for _, lock := range taken {
		s.saw(lockHolder(lock), true, now)
	}
	return len(taken)+len(released) > 0
}

// Finished reports whether a Job has completed or failed.
func Finished(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

// saw records whether a Job, a lock or a run is at work, and reports whether it is over.
func (s *sightings) saw(who holder, working bool, now time.Time) (over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if working {
		s.working[who] = true
		delete(s.ended, who)
	} else {
		delete(s.working, who)
		s.ended[who] = now
	}
	return !working
}

// forget drops the endings that no claim can still be waiting for.
func (s *sightings) forget(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.ended, func(_ holder, at time.Time) bool { return !within(2*unusedLife, at, now) })
}

// refusalLasts reports whether a refusal stands: its node exists and has not
// been out of service since, and a day has not passed.
func (s *sightings) refusalLasts(r refusal, now time.Time) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	node, exists := s.node(r.NodeUID, r.At, now)
	return exists && !newer(node.lastOut, r.NodeVersion) && within(refusalLife, r.At, now)
}

// node presumes that a node which a recent request named exists, though the watch has not shown it yet.
func (s *sightings) node(uid types.UID, namedAt, now time.Time) (node nodeSighting, exists bool) {
	node, seen := s.nodes[uid]
	_, deleted := s.ended[nodeHolder(uid)]
	return node, seen || !deleted && within(unusedLife, namedAt, now)
}

// longestOut is how long the node that has been out of service longest has been so.
func (s *sightings) longestOut(now time.Time) (longest time.Duration) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, node := range s.nodes {
		if !node.outSince.IsZero() {
			longest = max(longest, now.Sub(node.outSince))
		}
	}
	return longest
}

// within looks both ways, so that a time from a wrong clock cannot last for ever.
func within(limit time.Duration, then, now time.Time) bool {
	return now.Sub(then).Abs() < limit
}
