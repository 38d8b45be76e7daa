package alerts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/nodegate/nodegate/internal/words"
)

var (
	// objectLabels name what an alert is about, the most telling first. The pod comes late,
	// because it is the exporter's own in alerts about other objects.
	objectLabels = []model.LabelName{
		"job_name", "cronjob", "deployment", "statefulset", "daemonset", "persistentvolumeclaim", "persistentvolume", "node", "namespace", "pod",
	}
	// scrapeLabels say where a sample was read.
	scrapeLabels = []model.LabelName{"instance", "container", "job", "service", "endpoint", "prometheus", "uid"}
)

// DescribeLabels shows those that fit in a few words: first what names the object, and what the entries match on.
func DescribeLabels(labels model.LabelSet, entries []Matchers) string {
	const room = 110
	names := slices.DeleteFunc(slices.Collect(maps.Keys(labels)), func(name model.LabelName) bool {
		return name == model.MetricNameLabel || name == model.AlertNameLabel
	})
	slices.SortFunc(names, func(a, b model.LabelName) int {
		return cmp.Or(cmp.Compare(labelRank(a, entries), labelRank(b, entries)), cmp.Compare(a, b))
	})
	var pairs []string
	left := room
	for _, name := range names {
		pair := fmt.Sprintf("%s=%q", name, words.Line(string(labels[name]), room))
		if left -= len(pair) + 1; left < 0 && len(pairs) > 0 {
			pairs = append(pairs, "...")
			break
		}
		pairs = append(pairs, words.Line(pair, room))
	}
	if len(pairs) == 0 {
		return ""
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func labelRank(name model.LabelName, entries []Matchers) int {
	matched := len(objectLabels)
	switch {
	case slices.Contains(objectLabels, name):
		return slices.Index(objectLabels, name)
	case slices.ContainsFunc(entries, func(m Matchers) bool { return m.names(name) }):
		return matched
	}
	return matched + 2 + slices.Index(scrapeLabels, name)
}
