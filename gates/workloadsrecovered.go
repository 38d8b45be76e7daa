package gates

import (
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/noderecord"
)

// KindWorkloadsRecovered is the kind of a [WorkloadsRecovered].
const KindWorkloadsRecovered Kind = "workloadsRecovered"

func init() {
	register[*WorkloadsRecovered](kindInfo{name: KindWorkloadsRecovered, ignoresDrains: true, single: true})
}

// WorkloadsRecovered is closed from a node's return until each workload that had a pod on it has as many
// Ready pods as it had then, or as it now wants if that is less. It never holds a node that is recovering itself.
type WorkloadsRecovered struct {
	// StableFor is how long each workload must stay whole. The default is 1m.
	StableFor Duration `json:"stableFor,omitzero"`
	// IgnoreNamespaces names namespaces whose workloads are not waited for.
	IgnoreNamespaces []string `json:"ignoreNamespaces,omitempty"`
}

// usualRecovery is how long after a node's return its pods may take to start before that is trouble.
const usualRecovery = 2 * time.Minute

func (g *WorkloadsRecovered) validate(at decode.Field) {
	if g.StableFor < 0 {
		at.Child("stableFor").Problem("cannot be negative")
	}
	for i, namespace := range g.IgnoreNamespaces {
		validateNamespace(at.Child("ignoreNamespaces").Index(i), namespace)
	}
}

func (g *WorkloadsRecovered) summarizeRecord(v *view, record *noderecord.Record) data {
	if !record.AllTaken {
		return unreadable("nodegate has not begun to record workloads")
	}
	var owing []owingNode
	for _, name := range slices.Sorted(maps.Keys(record.Taken)) {
		taken, node := record.Taken[name], kube.NodeNamed(v.nodes, name)
		if node == nil || isIgnored(node) || len(taken.Workloads) == 0 {
			continue
		}
		// The record trails the uncordon, so the node itself tells of its return.
		if taken.ReturnedAt.IsZero() && Cordoned(node, v.drainTaints) {
			continue
		}
		owing = append(owing, owingNode{
			Name: name, Evidence: "since " + name + " returned, " + taken.Awaited(), Since: taken.ReturnedAt,
			UnlessClaimed: taken.ReturnedAt.IsZero() && !taken.WasCordoned,
			Damaged:       len(taken.Faults()) > 0 && v.now.Sub(taken.ReturnedAt) > usualRecovery,
		})
	}
	summary := withLeftOut("no workload is missing from a node that was taken", v, record.Recovered, func(r noderecord.Recovered) []string { return r.LeftOut })
	return data{Summary: summary}.with(newOwing(owing, v, record))
}

func (g *WorkloadsRecovered) evaluate(d *data, e *evaluation) Result { return evaluateOwing(d, e) }
