package gates

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

func init() { register[*Soak](kindInfo{name: "soak", planned: true}) }

// Soak is closed until some time has passed since any selected node last
// changed readiness, boot ID or kubelet version, or replaced another node.
// Merely joining does not count.
type Soak struct {
	// Duration is how long the nodes must have been quiet.
	Duration Duration `json:"duration"`
	// Nodes is a label selector for the nodes to look at. The default is all.
	Nodes Selector `json:"nodes,omitzero"`
}

func (g *Soak) validate(at decode.Field) {
	if g.Duration <= 0 {
		at.Child("duration").Problem("must be more than zero, such as 10m or 1d")
	}
}

type soakDetail struct {
	// ChangedAt is the latest change among the selected nodes.
	ChangedAt time.Time `json:"changedAt,omitzero"`
	// Node is the one that changed then.
	Node string `json:"node,omitempty"`
	// OtherAt and Other are the same for the rest of the nodes.
	OtherAt time.Time `json:"otherAt,omitzero"`
	Other   string    `json:"other,omitempty"`
}

func (g *Soak) summarize(v *view) data {
	if v.history == nil {
		return unreadable("%s", v.historyError)
	}
	if _, none := v.countNodes(g.Nodes); none != nil {
		return *none
	}
	summary, latest := "no node has changed", soakDetail{}
	for name, record := range v.history {
		// Of two that changed at once, the first by name is named.
		isLater := func(at time.Time, than string) bool {
			return cmp.Or(record.ChangedAt.Compare(at), cmp.Compare(than, name)) > 0
		}
		if record.ChangedAt.IsZero() || !isLater(latest.OtherAt, latest.Other) {
			continue
		}
		switch node := kube.NodeNamed(v.nodes, name); {
		case node == nil || !g.Nodes.counts(node.Labels):
		case isLater(latest.ChangedAt, latest.Node):
			latest = soakDetail{ChangedAt: record.ChangedAt, Node: name, OtherAt: latest.ChangedAt, Other: latest.Node}
		default:
			latest.OtherAt, latest.Other = record.ChangedAt, name
		}
	}
	if latest.Node != "" {
		summary = fmt.Sprintf("%s %s at %s", latest.Node, v.history[latest.Node].Change, words.Time(latest.ChangedAt))
	}
	return data{Summary: summary}.with(latest)
}

func (g *Soak) evaluate(d *data, e *evaluation) Result {
	latest := detailOf[soakDetail](d)
	changedAt, summary := latest.ChangedAt, d.Summary
	if e.operation == OperationTake && e.isTarget(latest.Node) {
		// A node that flaps must not hold the request to mend it.
		changedAt, summary = latest.OtherAt, "no other node has changed"
		if latest.Other != "" {
			summary = fmt.Sprintf("%s changed at %s", latest.Other, words.Time(changedAt))
		}
	}
	opensAt := changedAt.Add(time.Duration(g.Duration))
	if changedAt.IsZero() || !e.now.Before(opensAt) {
		return found(Open, "%s", summary)
	}
	if e.isTarget(latest.Node) && e.isMendable() {
		return found(Open, "%s, and may be taken out to be mended", d.Summary)
	}
	return Result{State: Closed, Evidence: fmt.Sprintf("%s, less than %s ago", summary, g.Duration), Since: changedAt, OpensAt: opensAt}
}
