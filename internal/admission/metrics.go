package admission

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

var (
	gateStateDesc = prometheus.NewDesc("nodegate_gate_state",
		"1 for the state that a gate is in, for the cluster as a whole.", []string{"gate", "kind", "state"}, nil)
	dataAgeDesc = prometheus.NewDesc("nodegate_gate_data_age_seconds",
		"Age of the data that a gate last read.", []string{"gate"}, nil)
	inMaintenanceDesc = prometheus.NewDesc("nodegate_nodes_in_maintenance",
		"Nodes that hold a slot.", nil, nil)
	takenDesc = prometheus.NewDesc("nodegate_node_maintenance_start_timestamp_seconds",
		"When a node that is in maintenance was admitted to it. The address is its own, as other nodes reach it.", []string{"node", "address"}, nil)
	containedDesc = prometheus.NewDesc("nodegate_node_contained_timestamp_seconds",
		"When a node that is contained was.", []string{"node"}, nil)
	longestCordonDesc = prometheus.NewDesc("nodegate_longest_cordon_seconds",
		"How long the oldest cordon or drain taint has stood; 0 if there is none.", nil, nil)
	policyValidDesc = prometheus.NewDesc("nodegate_policy_valid",
		"0 while the policy's ConfigMap is missing or invalid.", nil, nil)
)

func newDecisionCounter() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "nodegate_decisions_total",
		Help: "Requests judged, by result: allowed, refused, warned or audited.",
	}, []string{"operation", "rule", "result"})
}

// stateCollector works its values out at each scrape, so that none can be left behind.
type stateCollector struct{ admitter *Admitter }

func (stateCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{gateStateDesc, dataAgeDesc, inMaintenanceDesc, takenDesc, containedDesc, longestCordonDesc, policyValidDesc} {
		out <- desc
	}
}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	a := c.admitter
	if !a.synced.Load() {
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	policy, snapshot := a.View(nil)
	gauge(policyValidDesc, oneIf(a.policy.Load().problem == nil))
	gauge(inMaintenanceDesc, float64(len(snapshot.Slots)))
	gauge(longestCordonDesc, a.LongestCordon().Seconds())
	for _, node := range a.Collector.Nodes() {
		// The alerts of a contained node are about an incident, and must not be quieted.
		if containment, isContained := kube.ContainmentOf(node); isContained {
			gauge(containedDesc, float64(containment.Since.Unix()), node.Name)
		} else if claims := snapshot.Slots[node.Name].Claims; len(claims) > 0 {
			first := slices.MinFunc(claims, func(a, b gates.Claim) int { return a.Since.Compare(b.Since) })
			gauge(takenDesc, float64(first.Since.Unix()), node.Name, kube.NodeAddress(node))
		}
	}
	for _, result := range gates.Survey(policy, snapshot, nil, time.Now()) {
		for _, state := range []gates.State{gates.Open, gates.Closed, gates.Unknown} {
			gauge(gateStateDesc, oneIf(result.State == state), result.Name, string(result.Kind), string(state))
		}
		gauge(dataAgeDesc, time.Duration(result.DataAge).Seconds(), result.Name)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
