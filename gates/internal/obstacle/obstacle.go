// Package obstacle counts the alerts, pods and nodes that hold a gate. A [Set] has a
// bounded size whatever the cluster's, and lets a decision leave out what is on its
// own target without looking at the rest.
package obstacle

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/internal/words"
)

// Obstacle is one alert, pod or node that may hold a gate.
type Obstacle struct {
	// Node is empty if it concerns none.
	Node, Text, Domain string
	// Since is zero if its beginning is not known.
	Since time.Time
}

// Set groups obstacles by node, so that a decision can leave out the target's
// and those of nodes in maintenance without looking at the rest. Groups past a
// bound are only counted and cannot be left out, which errs towards closed.
type Set struct {
	Total  int     `json:"total"`
	Groups []Group `json:"groups,omitempty"`
}

// Group is the obstacles of one node.
type Group struct {
	Node     string   `json:"node,omitempty"`
	Count    int      `json:"n"`
	Examples []string `json:"examples,omitempty"`
	// Domain is the node's zone or rack, for a budget with a topology key.
	Domain string    `json:"domain,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

const (
	// SpareGroups is how many groups are kept beyond a gate's limit.
	SpareGroups = 128
	// describedGroups is how many groups keep their examples.
	describedGroups = 32
	// MaxText bounds one example, in bytes.
	MaxText = 200
	// maxExamples is how many obstacles a gate names before it counts the rest.
	maxExamples = 3
)

// NewSet sorts all, and keeps the first maxGroups nodes apart.
func NewSet(all []Obstacle, maxGroups int) Set {
	// In this order each is appended.
	slices.SortFunc(all, func(a, b Obstacle) int { return strings.Compare(a.Node, b.Node) })
	t := Tally{MaxGroups: maxGroups}
	for _, o := range all {
		t.Add(o)
	}
	return t.Set
}

// Tally groups obstacles as they come, in bounded memory. Their order does not change the result.
type Tally struct {
	Set
	MaxGroups int
}

// Add counts one more.
func (t *Tally) Add(o Obstacle) {
	t.Total++
	i, exists := t.find(o.Node)
	if i >= t.MaxGroups {
		return
	}
	if !exists {
		t.Groups = slices.Insert(t.Groups[:min(len(t.Groups), t.MaxGroups-1)], i, Group{Node: o.Node, Domain: o.Domain})
		if len(t.Groups) > describedGroups {
			t.Groups[describedGroups].Examples = nil
		}
	}
	group := &t.Groups[i]
	group.Count++
	group.Since = Earliest(group.Since, o.Since.Truncate(time.Second).UTC())
	if i < describedGroups && o.Text != "" {
		group.Examples = append(group.Examples, words.Line(o.Text, MaxText))
		slices.Sort(group.Examples)
		group.Examples = group.Examples[:min(len(group.Examples), maxExamples)]
	}
}

// Earliest takes a zero time for one that is not known.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (o *Set) find(node string) (int, bool) {
	return slices.BinarySearchFunc(o.Groups, node, func(g Group, node string) int { return strings.Compare(g.Node, node) })
}

// Oldest is when the oldest obstacle that is not on the target began, or zero. The target may be empty.
func (o *Set) Oldest(target string) (since time.Time) {
	for i := range o.Groups {
		if group := &o.Groups[i]; target == "" || group.Node != target {
			since = Earliest(since, group.Since)
		}
	}
	return since
}

// Dated gives each group that has no time the one that it had before, or else now.
func (o Set) Dated(before Set, now time.Time) Set {
	o.Groups = slices.Clone(o.Groups)
	for i := range o.Groups {
		if group := &o.Groups[i]; group.Since.IsZero() {
			group.Since = now.Truncate(time.Second).UTC()
			if j, existed := before.find(group.Node); existed {
				group.Since = before.Groups[j].Since
			}
		}
	}
	return o
}

// On returns the node's group, which is empty if it has none.
func (o *Set) On(node string) Group {
	i, ok := o.find(node)
	if !ok || node == "" {
		return Group{}
	}
	return o.Groups[i]
}

// Without counts and illustrates the obstacles that are not on the given nodes.
func (o *Set) Without(nodes sets.Set[string]) (total int, examples []string) {
	total = o.Total
	for node := range nodes {
		total -= o.On(node).Count
	}
	for i := 0; i < len(o.Groups) && len(examples) < min(total, maxExamples); i++ {
		if group := &o.Groups[i]; group.Node == "" || !nodes.Has(group.Node) {
			examples = append(examples, group.describe()...)
		}
	}
	return total, examples
}

func (g *Group) describe() []string {
	if len(g.Examples) == 0 {
		return []string{"one on " + g.Node}
	}
	return g.Examples
}

// List names the first few of total things and counts the rest.
func List(examples []string, total int) string {
	const room = 400
	examples = examples[:min(len(examples), maxExamples)]
	for len(examples) > 1 && len(strings.Join(examples, ", ")) > room {
		examples = examples[:len(examples)-1]
	}
	text := strings.Join(examples, ", ")
	if total > len(examples) {
		text += fmt.Sprintf(" and %d more", total-len(examples))
	}
	return text
}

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
