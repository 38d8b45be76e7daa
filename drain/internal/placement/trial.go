package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// trial is one way in which a drain can go.
type trial struct {
	// order is sorted by turn.
	order []*mover
	// gradual has each pod stay until it is placed. Otherwise all of a turn have gone before the first is replaced.
	gradual bool
	// othersStay has no pod leave a node that somebody else has cordoned.
	othersStay bool
	// slowStart has no replacement become Ready before every pod has had its turn.
	slowStart bool
	// quickRetry has a pod that found no node try again before each later turn.
	quickRetry bool
	// choices is how many of the nodes that can take a pod are compared. With one, any may get it.
	choices int
}

// play leaves each replacement on its node, until undo.
func (s *simulation) play(t trial) (unbridged []*team) {
	for _, m := range t.order {
		m.stays, m.lingers = t.othersStay && m.origin != nil && !m.origin.drained, m.origin != nil
	}
	for _, p := range s.ending {
		p.at.take(p)
	}
	for first, end := 0, 0; first < len(t.order); first = end {
		for ; end < len(t.order) && t.order[end].turn == t.order[first].turn; end++ {
			if m := t.order[end]; !t.gradual && m != m.team.keeper {
				m.lingers = false
			}
		}
		if t.quickRetry {
			s.placeAll(t.order[:first], t)
		}
		s.placeEach(t.order[first:end], t)
	}
	t.slowStart = false
	s.placeAll(t.order, t)
	for _, team := range s.teams {
		if team.keeper != nil && team.keeper.lingers && !team.keeper.stays {
			team.keeper.lingers, unbridged = false, append(unbridged, team)
		}
	}
	for _, p := range s.ending {
		p.at.release(p)
	}
	if len(unbridged)+len(s.ending) > 0 {
		s.placeAll(t.order, t)
	}
	return unbridged
}

// placeAll goes round until nothing changes, as one pod's coming or going can make a place for another.
func (s *simulation) placeAll(movers []*mover, t trial) {
	for changed := true; changed; {
		changed = s.placeEach(movers, t)
	}
}

func (s *simulation) placeEach(movers []*mover, t trial) (changed bool) {
	for _, m := range movers {
		keeper := m.team.keeper
		if m.lingers && m != keeper {
			m.lingers, changed = false, true
		}
		if m.target == nil && !m.stays && !m.Ends && m.stranded == "" && m.predecessor() == nil {
			if m.target = s.choose(m, t.choices); m.target != nil {
				m.target.take(m.Pod)
				changed = true
			}
		}
		if m.target != nil && keeper != nil && keeper.lingers && !t.slowStart {
			keeper.lingers, changed = false, true
		}
	}
	return changed
}

// predecessor is the member of its StatefulSet that must have a node first, or nil.
func (m *mover) predecessor() *mover {
	if !m.Ordered {
		return nil
	}
	for _, other := range m.team.movers {
		if other.target == nil && !other.stays && precedes(other.Name, m.Name) {
			return other
		}
	}
	return nil
}

// choose is nil if no node can take the pod.
func (s *simulation) choose(m *mover, choices int) (best *node) {
	candidates, misplaced := m.profile.candidates, m.profile.topology.filter()
	for i := 0; i < len(candidates) && choices > 0; i++ {
		// Shuffling only as far as it looks keeps this cheap where there is room.
		j := i + s.random.IntN(len(candidates)-i)
		candidates[i], candidates[j] = candidates[j], candidates[i]
		if n := candidates[i]; s.full(m.Pod, n) == "" && misplaced(n) == "" {
			choices--
			if best == nil || m.prefers(n, best) {
				best = n
			}
		}
	}
	return best
}

// prefers is roughly how the scheduler scores: away from a run's taint on unfinished nodes, and then apart, and then evenly.
func (m *mover) prefers(a, b *node) bool {
	siblingsOn := func(n *node) (siblings int32) {
		for _, other := range m.team.movers {
			if other.target == n {
				siblings++
			}
		}
		return siblings + m.group.on[n].pods
	}
	if a.finished != b.finished {
		return a.finished
	}
	return cmp.Or(cmp.Compare(siblingsOn(a), siblingsOn(b)), cmp.Compare(a.requested[corev1.ResourcePods], b.requested[corev1.ResourcePods])) < 0
}

func (s *simulation) undo() {
	for _, m := range s.movers {
		if m.target != nil {
			m.target.release(m.Pod)
			m.target = nil
		}
	}
}

// settle moves the pods for good, to where they most likely go.
func (s *simulation) settle() {
	const nodesScored = 100
	sortByTurn(s.movers, nil)
	s.play(trial{order: s.movers, choices: nodesScored})
	for _, m := range s.movers {
		if m.target != nil {
			m.target.release(m.Pod)
			m.settleOn(m.target)
		}
	}
	s.ending = nil
	s.movable = slices.DeleteFunc(s.movable, func(p *Pod) bool { return p.Ends && p.at == nil })
}
