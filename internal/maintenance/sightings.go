package maintenance

import (
	"maps"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// sightings is what this replica's watches say of the things that keep a slot
// alive: nodes, Jobs and runs. Each replica works out for itself which slots
// have ended, so none waits for the leader to write that down.
type sightings struct {
	drainTaints []string
	// began is when the watches did. What came and went before then is not known.
	began time.Time

	mu    sync.RWMutex
	nodes map[types.UID]nodeSighting
	// working holds the unfinished Jobs and the existing runs.
	working map[holder]bool
	// ended tells what is over from what a watch has yet to show.
	ended map[holder]time.Time
}

type nodeSighting struct {
	// outSince is zero while the node is in service.
	outSince time.Time
	// lastOut is the last resource version at which the node was out of service.
	lastOut string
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

// outOfService reports whether a node is cordoned or drain-tainted. The chart's
// match condition says the same in CEL.
func outOfService(node *corev1.Node, drainTaints []string) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && slices.Contains(drainTaints, taint.Key)
	})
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
	seen := s.nodes[node.UID]
	wasOut, isOut := !seen.outSince.IsZero(), outOfService(node, s.drainTaints)
	switch {
	case !isOut:
		seen.outSince = time.Time{}
	case wasOut:
		seen.lastOut = node.ResourceVersion
	default:
		seen = nodeSighting{outSince: cordonTime(node, now), lastOut: node.ResourceVersion}
	}
	s.nodes[node.UID] = seen
	return matters || wasOut != isOut
}

// cordonTime survives our restarts, because Kubernetes dates the taint that mirrors a cordon.
func cordonTime(node *corev1.Node, fallback time.Time) time.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil && taint.TimeAdded.Time.Before(fallback) {
			return taint.TimeAdded.Time
		}
	}
	return fallback
}

// sawJob records a watch event, and reports whether a Job has ended.
func (s *sightings) sawJob(old, job *batchv1.Job, now time.Time) (matters bool) {
	if old != nil && (job == nil || job.UID != old.UID) {
		matters = s.saw(jobHolder(old.UID), false, now)
	}
	return job != nil && s.saw(jobHolder(job.UID), !finished(job), now) || matters
}

func finished(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

// saw records whether a Job or a run is at work, and reports whether it is over.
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

// slotLasts reports whether a slot is alive: while its node exists and is out
// of service, or one of its claims holds. A run's claim outlasts the Node, so
// that a node which was lost goes on filling the budget.
func (s *sightings) slotLasts(slot slot, now time.Time) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	node, exists := s.node(slot.NodeUID, slot.Since, now)
	return !node.outSince.IsZero() || slices.ContainsFunc(slot.Claims, func(c claim) bool {
		return (exists || c.Kind == runKind) && s.claimHolds(c, node, now)
	})
}

// slotInUse reports whether a slot's node is out of service, or a Job or a run is at work on it.
func (s *sightings) slotInUse(slot slot) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return !s.nodes[slot.NodeUID].outSince.IsZero() || slices.ContainsFunc(slot.Claims, func(c claim) bool { return s.working[c.holder] })
}

// onItsWay reports whether an admitted request that no watch has shown cannot
// have come and gone unseen, as across a restart. One that may have still fills
// the budget for its minute, but spares no node a judgement.
func (s *sightings) onItsWay(c claim, node *corev1.Node) bool {
	if c.Kind == cordonKind {
		return !newer(node.ResourceVersion, c.ID) || outOfService(node, s.drainTaints)
	}
	return !c.At.Before(s.began)
}

// claimLasts reports whether a claim still adds to the life of its slot.
func (s *sightings) claimLasts(c claim, nodeUID types.UID, now time.Time) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.claimHolds(c, s.nodes[nodeUID], now)
}

// claimHolds gives an admitted request a minute to show up: allowed does not mean stored.
func (s *sightings) claimHolds(c claim, node nodeSighting, now time.Time) bool {
	if c.Kind == cordonKind {
		return !newer(node.lastOut, c.ID) && within(unusedLife, c.At, now)
	}
	_, ended := s.ended[c.holder]
	return s.working[c.holder] || !ended && within(unusedLife, c.At, now)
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
