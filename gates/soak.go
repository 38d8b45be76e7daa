package gates

import (
	"fmt"
	"time"
)

// Soak is closed until some time has passed since any selected node last
// changed readiness, boot ID or kubelet version, or replaced another node.
// Merely joining does not count.
type Soak struct {
	// Duration is how long the nodes must have been quiet.
	Duration Duration `json:"duration"`
	// Nodes is a label selector for the nodes to look at. The default is all.
	Nodes Selector `json:"nodes,omitzero"`
}

func (g *Soak) validate(at field) {
	if g.Duration <= 0 {
		at.child("duration").problem("must be more than zero, such as 10m or 1d")
	}
}

func (g *Soak) digest(v *view) reading {
	if v.history == nil {
		return unreadable("%s", v.historyError)
	}
	nodes, none := v.selectNodes(g.Nodes)
	if none != nil {
		return *none
	}
	r := reading{Summary: "no node has changed"}
	for _, node := range nodes {
		if record := v.history[node.Name]; record.ChangedAt.After(r.ChangedAt) {
			r.ChangedAt = record.ChangedAt
			r.Summary = fmt.Sprintf("%s %s at %s", node.Name, record.Change, stamp(record.ChangedAt))
		}
	}
	return r
}

func (g *Soak) judge(r *reading, q *question) finding {
	opensAt := r.ChangedAt.Add(time.Duration(g.Duration))
	if r.ChangedAt.IsZero() || !q.now.Before(opensAt) {
		return found(Open, "%s", r.Summary)
	}
	return finding{state: Closed, evidence: fmt.Sprintf("%s, less than %s ago", r.Summary, g.Duration), opensAt: opensAt}
}
