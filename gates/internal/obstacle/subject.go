package obstacle

import (
	"regexp"

	"github.com/prometheus/common/model"

	"github.com/nodegate/nodegate/internal/words"
)

// NodeSubject sets nodes apart from workloads among the subjects of obstacles.
const NodeSubject = "node:"

// podSuffix is what Kubernetes' controllers add to a workload's name: a template's hash and five random letters, or an ordinal.
var podSuffix = regexp.MustCompile(`(-[b-df-hj-np-tv-xz24-9]{6,10})?-[b-df-hj-np-tv-xz24-9]{5}$|-\d+$`)

// WorkloadOf names a pod's workload as namespace/name, from the pod's name alone, which is all that an alert has.
func WorkloadOf(namespace, pod string) string {
	return namespace + "/" + podSuffix.ReplaceAllString(pod, "")
}

// SubjectOf says which workload or node a series is about, or nothing. Node is the one that the gate's own settings find in it.
func SubjectOf(labels model.LabelSet, node string) string {
	namespace := string(labels["namespace"])
	for _, name := range []model.LabelName{"deployment", "statefulset", "poddisruptionbudget"} {
		if workload := string(labels[name]); workload != "" {
			return words.Line(namespace+"/"+workload, MaxText)
		}
	}
	if node == "" {
		node = string(labels["node"])
	}
	switch {
	case node != "":
		return words.Line(NodeSubject+node, 2*MaxText)
	case labels["pod"] != "" && (labels["instance"] == "" || labels["job"] == "kube-state-metrics"):
		// Any other scraped series bears the name of its exporter's pod, whatever it is about.
		return words.Line(WorkloadOf(namespace, string(labels["pod"])), MaxText)
	}
	return ""
}

// NewSubjects returns a Tally for obstacles whose Node is a subject: a workload, or [NodeSubject] and a node.
func NewSubjects() Tally { return Tally{MaxGroups: describedGroups} }
