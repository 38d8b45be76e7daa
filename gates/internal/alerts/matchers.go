package alerts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/alertmanager/matcher/parse"
	"github.com/prometheus/alertmanager/pkg/labels"
	"github.com/prometheus/common/model"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/words"
)

// Matchers are label matchers in Alertmanager's syntax. Patterns are anchored.
type Matchers struct{ all labels.Matchers }

// mayMatch is false if the labels that are known rule a match out.
func (m Matchers) mayMatch(known model.LabelSet) bool {
	return !slices.ContainsFunc(m.all, func(matcher *labels.Matcher) bool {
		value, isKnown := known[model.LabelName(matcher.Name)]
		return isKnown && !matcher.Matches(string(value))
	})
}

// mustMatch is true if the labels that are known make a match, whatever others there are.
func (m Matchers) mustMatch(known model.LabelSet) bool {
	return !slices.ContainsFunc(m.all, func(matcher *labels.Matcher) bool {
		value, isKnown := known[model.LabelName(matcher.Name)]
		return !isKnown || !matcher.Matches(string(value))
	})
}

func (m Matchers) names(label model.LabelName) bool {
	return slices.ContainsFunc(m.all, func(matcher *labels.Matcher) bool { return matcher.Name == string(label) })
}

// Silences converts the matchers of Alertmanager's silences.
func Silences(silences []labels.Matchers) (all []Matchers) {
	for _, matchers := range silences {
		all = append(all, Matchers{matchers})
	}
	return all
}

// IsZero is true of matchers that were never given.
func (m Matchers) IsZero() bool { return len(m.all) == 0 }

// Misspelt finds a label that is one slip away from alertname or severity.
func (m Matchers) Misspelt() (label, meant string) {
	for _, matcher := range m.all {
		for _, usual := range []string{model.AlertNameLabel, severityLabel} {
			name := matcher.Name
			if len(name) <= len(usual)+1 && decode.EditDistance(name, usual) == 1 && !strings.EqualFold(name, usual) && !strings.Contains(name, "_") {
				return name, usual
			}
		}
	}
	return "", ""
}

// Contradiction says why no labels can match, if that shows in the matchers alone.
func (m Matchers) Contradiction() string {
	for _, matcher := range m.all {
		if matcher.Type == labels.MatchEqual && !m.mayMatch(model.LabelSet{model.LabelName(matcher.Name): model.LabelValue(matcher.Value)}) {
			return fmt.Sprintf("all its matchers must hold at once, and those on %s exclude each other; write one entry for each", words.Quote(matcher.Name))
		}
	}
	return ""
}

func (m Matchers) shown() string {
	text, _ := m.MarshalText()
	return words.Line(string(text), 120)
}

// alertSelector is an alert's name, alone or before braces as in PromQL.
var alertSelector = regexp.MustCompile(`^([A-Za-z_][\w:.-]*)\s*(\{.*\})?$`)

// UnmarshalText reads matchers, an alert's name, or Name{matchers}.
func (m *Matchers) UnmarshalText(data []byte) error {
	text := strings.TrimSpace(string(data))
	var all labels.Matchers
	if parts := alertSelector.FindStringSubmatch(text); parts != nil {
		all, text = labels.Matchers{{Type: labels.MatchEqual, Name: model.AlertNameLabel, Value: parts[1]}}, parts[2]
	}
	if strings.ContainsAny(text, "“”‘’") {
		return fmt.Errorf("%s has curly quotes; use straight ones", words.Quote(text))
	}
	parsed, err := parse.Matchers(text)
	if err != nil {
		return fmt.Errorf(`%s is not a list of matchers such as severity=~"warning|critical": %s`, words.Quote(string(data)), words.Line(err.Error(), 120))
	}
	all = append(all, parsed...)
	if len(all) == 0 {
		return errors.New("is empty, and would match every alert")
	}
	m.all = all
	return nil
}

// MarshalText writes the matchers in Alertmanager's syntax.
func (m Matchers) MarshalText() ([]byte, error) {
	texts := make([]string, len(m.all))
	for i, matcher := range m.all {
		name := matcher.Name
		if !model.LegacyValidation.IsValidLabelName(name) {
			name = fmt.Sprintf("%q", name)
		}
		texts[i] = fmt.Sprintf("%s%s%q", name, matcher.Type, matcher.Value)
	}
	return []byte(strings.Join(texts, ", ")), nil
}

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
		left -= len(pair) + 1
		if left < 0 && len(pairs) > 0 {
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

// labelRank orders objectLabels, then those that an entry names, then any other, and scrapeLabels last.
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
