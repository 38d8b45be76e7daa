package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/preflight"
)

// recordForecast sums the drains up by node and by workload.
func (m *machine) recordForecast(report *Report) Outcome {
	m.listPlannedNodes()
	plan := &m.status.Plan
	var emptyDirPods []string
	for _, result := range report.Forecast {
		if i := slices.IndexFunc(plan.Nodes, func(node v1alpha1.PlannedNode) bool { return node.Name == result.Node }); i >= 0 {
			plan.Nodes[i].Impact = string(append(result.WorstFirst(), drain.Verdict{Impact: drain.ImpactNone})[0].Impact)
		}
		for _, pod := range result.In(drain.Evicting, drain.Waiting, drain.Surging, drain.Deleting) {
			if pod.EmptyDir {
				emptyDirPods = append(emptyDirPods, pod.Namespace+"/"+pod.Name)
			}
		}
	}
	impacts := impactsByWorkload(report.Forecast)
	plan.Impacts, plan.ImpactCount = impacts[:min(len(impacts), mostImpacts)], int32(len(impacts))
	plan.EmptyDirPods, plan.EmptyDirCount = emptyDirPods[:min(len(emptyDirPods), mostImpacts)], int32(len(emptyDirPods))
	if int(plan.NodeCount) > MostPlannedNodes {
		m.addFindings(preflight.Warning("forecast", "", "it covers the first %d of %d nodes; plan the others with a selector", MostPlannedNodes, plan.NodeCount))
	}
	return Done
}

// impactsByWorkload has the worst of each, worst first.
func impactsByWorkload(forecast []drain.Result) (impacts []v1alpha1.WorkloadImpact) {
	const mostNodes, longestReason = 3, 300
	worst := map[string]v1alpha1.WorkloadImpact{}
	for _, result := range forecast {
		for _, pod := range slices.DeleteFunc(result.WorstFirst(), func(pod drain.Verdict) bool { return pod.Impact == drain.ImpactNone }) {
			name := pod.WorkloadPath()
			switch known, order := worst[name], pod.Impact.Compare(drain.Impact(worst[name].Impact)); {
			case order < 0:
				worst[name] = v1alpha1.WorkloadImpact{Impact: string(pod.Impact), Workload: name, Nodes: []string{result.Node}, Reason: words.Truncate(pod.ImpactReason, longestReason)}
			case order == 0 && len(known.Nodes) < mostNodes && !slices.Contains(known.Nodes, result.Node):
				known.Nodes = append(known.Nodes, result.Node)
				worst[name] = known
			}
		}
	}
	return slices.SortedFunc(maps.Values(worst), func(a, b v1alpha1.WorkloadImpact) int {
		return cmp.Or(drain.Impact(a.Impact).Compare(drain.Impact(b.Impact)), cmp.Compare(a.Workload, b.Workload))
	})
}

// graveImpacts names what is forecast to be lost or down, and whose data the drains discard.
func graveImpacts(plan *v1alpha1.Plan) (sentences []string) {
	for _, impact := range []drain.Impact{drain.ImpactLost, drain.ImpactDown} {
		var workloads []string
		for _, each := range plan.Impacts {
			if each.Impact == string(impact) {
				workloads = append(workloads, each.Workload+" on "+strings.Join(each.Nodes, " and "))
			}
		}
		if len(workloads) > 0 {
			sentences = append(sentences, "forecast "+string(impact)+": "+words.Some(workloads, 10))
		}
	}
	if plan.EmptyDirCount > 0 {
		first := plan.EmptyDirPods[:min(len(plan.EmptyDirPods), 10)]
		sentences = append(sentences, fmt.Sprintf("discards the emptyDir data of %s, such as %s", words.Count(int(plan.EmptyDirCount), "pod"), strings.Join(first, ", ")))
	}
	return sentences
}
