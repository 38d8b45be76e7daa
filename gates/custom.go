package gates

import (
	"cmp"
	"context"
	"time"
)

// Custom is a gate of your own kind. The policy names a Check, and the program
// supplies it in Options.Checks. Where it does not, the gate is unknown.
type Custom struct {
	// Check is the name of the check.
	Check string `json:"check"`
	// With is passed to the check.
	With map[string]string `json:"with,omitempty"`
	Polling
}

// Check reads the state of a Custom gate. An error makes the gate unknown, and
// is shown to users. It must return when its context ends.
type Check func(ctx context.Context, with map[string]string) (Answer, error)

// Answer is what a Check found. The zero value holds every node.
type Answer struct {
	// Open lets maintenance begin.
	Open bool
	// Evidence says why, in a few words.
	Evidence string
	// Nodes, if not empty, are the only targets for which the gate is closed.
	Nodes []string
	// OpensAt is when the gate will open, if known.
	OpensAt time.Time
}

func (g *Custom) validate(at field) {
	if g.Check == "" {
		at.child("check").problem("is required")
	}
	g.Polling.validate(at)
}

func (g *Custom) poll(ctx context.Context, env *environment, _ *reading) reading {
	check := env.Checks[g.Check]
	if check == nil {
		return unreadable("this program has no check named %s", quote(g.Check))
	}
	answer, err := check(ctx, g.With)
	if err != nil {
		return unreadable("%v", err)
	}
	r := reading{Summary: clip(cmp.Or(answer.Evidence, "check "+g.Check+" says so"), maxEvidence)}
	if answer.Open {
		return r
	}
	held := make([]obstacle, max(len(answer.Nodes), 1))
	for i, node := range answer.Nodes {
		held[i].node = node
	}
	r.Obstacles, r.OpensAt = groupObstacles(held, len(held)), answer.OpensAt
	return r
}

func (g *Custom) judge(r *reading, q *question) finding {
	switch groups := r.Obstacles.Groups; {
	case len(groups) == 0:
		return found(Open, "%s", r.Summary)
	case q.target != nil && groups[0].Node != "" && r.Obstacles.on(q.target.Name).Count == 0:
		return found(Open, "check %s holds only other nodes", g.Check)
	}
	return finding{state: Closed, evidence: r.Summary, opensAt: r.OpensAt}
}
