package placement

import (
	"cmp"
	"slices"
)

// Preemption is the [Outcome.Rescuer] that is no autoscaler.
const Preemption = "preemption"

// Outcome is the worst that a drain can do to a workload.
type Outcome struct {
	// Leaving is how many of its pods go, and Placed how many replacements find a node.
	Leaving, Placed int
	// ReadyElsewhere counts its Ready pods on nodes that stay open.
	ReadyElsewhere int
	// Bridged is set if a replacement finds a node while one of its pods is still there.
	Bridged bool
	// Obstacle says why a replacement finds no node, or none in time for that.
	Obstacle string
	// Contested is set if it fares better when it comes before other pods.
	Contested bool
	// Rescuer names what may make a place for it all the same.
	Rescuer string
	// Preemptor names a workload that may take its pods' places, to make one for itself.
	Preemptor string
	// PlaceInLine counts from 1, and is 0 if the drain has it leave with the rest.
	PlaceInLine int

	mostPlaced  int
	everBridged bool
}

func (o *Outcome) isContested() bool { return o.mostPlaced > o.Placed || o.everBridged && !o.Bridged }

// A drain is played until so many pods have been placed: more, if the order turns out to matter.
const (
	usualPlacements     = 3_000
	contestedPlacements = 60_000
	mostTrials          = 1_000
)

// Drain closes the nodes, and moves the pods of every closed node beside those that have none.
// A node that is drained alone has the workloads that compete for room leave in line.
func (c *Cluster) Drain(names ...string) map[Workload]Outcome {
	for _, name := range names {
		if n := c.byName[name]; n != nil {
			n.closed, n.awaitsTurn, n.drained = true, false, true
		}
	}
	s := c.newSimulation()
	s.explore(nil, nil)
	if len(names) == 1 && len(c.nodes) <= MostNodesForLine {
		s.exploreInLine(c.byName[names[0]])
	}
	outcomes := s.outcomes()
	s.settle()
	return outcomes
}

// exploreInLine takes out of the line whoever finds no node even in its turn, lest the others wait for nothing.
func (s *simulation) exploreInLine(drained *node) {
	line := s.line(drained)
	if len(line) == 0 {
		return
	}
	line = s.improve(drained, line)
	if hopeful := slices.DeleteFunc(slices.Clone(line), func(t *team) bool { return t.outcome.mostPlaced == 0 }); len(hopeful) < len(line) {
		s.explore(drained, hopeful)
	}
}

// explore plays the drain many times, and leaves each team with its worst outcome.
func (s *simulation) explore(drained *node, line []*team) {
	for _, t := range s.teams {
		t.outcome = Outcome{
			Leaving: t.outcome.Leaving, ReadyElsewhere: t.outcome.ReadyElsewhere,
			Placed: t.outcome.Leaving, Bridged: t.keeper != nil, PlaceInLine: slices.Index(line, t) + 1,
		}
	}
	// A pod that has no node, and can have none, is in nobody's way.
	order := slices.DeleteFunc(slices.Clone(s.movers), func(m *mover) bool { return m.origin == nil && len(m.profile.candidates) == 0 })
	either := func() bool { return s.random.IntN(2) == 0 }
	for i := 0; len(order) > 0 && i < mostTrials && i*len(order) < s.placementsWanted(); i++ {
		s.arrange(order, drained, line, s.teams[i/2%len(s.teams)])
		s.judge(s.play(trial{order: order, gradual: i%2 == 1, othersStay: i%5 == 4, slowStart: either(), quickRetry: either(), choices: 1}))
		s.undo()
	}
}

func (s *simulation) placementsWanted() int {
	if slices.ContainsFunc(s.teams, func(t *team) bool { return t.outcome.isContested() }) {
		return contestedPlacements
	}
	return usualPlacements
}

// judge keeps what is worse in this trial than in any before.
func (s *simulation) judge(unbridged []*team) {
	for _, t := range s.teams {
		var placed int
		var left *mover
		for _, m := range t.movers {
			if m.target != nil || m.stays {
				placed++
			} else if m.origin != nil {
				left = cmp.Or(left, m)
			}
		}
		t.outcome.mostPlaced = max(t.outcome.mostPlaced, min(placed, t.outcome.Leaving))
		if placed < t.outcome.Placed {
			t.outcome.Placed = placed
			t.outcome.Obstacle, t.outcome.Rescuer = s.whyLeft(left)
		}
		t.outcome.everBridged = t.outcome.everBridged || t.keeper != nil && !slices.Contains(unbridged, t)
	}
	for _, t := range unbridged {
		t.outcome.Bridged, t.outcome.Obstacle = false, cmp.Or(t.outcome.Obstacle, "no node can take a replacement until the pod has gone")
	}
}

func (s *simulation) whyLeft(m *mover) (obstacle, rescuer string) {
	switch {
	case m.Ends || m.stranded != "":
		return m.stranded, ""
	case m.predecessor() != nil:
		return waitsFor(m.predecessor().Name), ""
	}
	return s.explain(m.profile), s.rescuer(m.profile, m.origin)
}

func (s *simulation) outcomes() map[Workload]Outcome {
	var preemptor *mover
	for _, t := range s.teams {
		if t.outcome.Rescuer == Preemption && (preemptor == nil || t.movers[0].priority > preemptor.priority) {
			preemptor = t.movers[0]
		}
	}
	outcomes := map[Workload]Outcome{}
	for _, t := range s.teams {
		t.outcome.Contested = t.outcome.mostPlaced > t.outcome.Placed
		if preemptor != nil && t.movers[0].priority < preemptor.priority {
			t.outcome.Preemptor = preemptor.Workload.Kind + " " + preemptor.Workload.Name
		}
		outcomes[t.movers[0].Workload] = t.outcome
	}
	return outcomes
}

// Return opens drained nodes again, unless they were closed before, and places the pods that were waiting for them. Pods prefer the nodes from then on if favoured is set.
func (c *Cluster) Return(favoured bool, names ...string) {
	for _, name := range names {
		if n := c.byName[name]; n != nil {
			n.closed, n.finished = n.wasClosed, favoured
		}
	}
	c.newSimulation().settle()
}
