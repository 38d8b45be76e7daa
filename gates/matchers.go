package gates

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/alertmanager/matcher/parse"
	"github.com/prometheus/alertmanager/pkg/labels"
	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"
)

// AlertMatch selects alerts. In a policy, plain text stands for its matchers.
type AlertMatch struct {
	// Matchers must all match, as in severity="critical", team=~"db|web". An
	// alert's name alone selects that alert.
	Matchers Matchers `json:"matchers"`
	// Until is when this entry stops applying.
	Until time.Time `json:"until,omitzero"`
}

func (m *AlertMatch) readNode(node *yaml.Node, at field) {
	if node.Kind == yaml.MappingNode {
		type fields AlertMatch
		at.read(node, (*fields)(m))
		return
	}
	at.read(node, &m.Matchers)
}

func (m *AlertMatch) validate(at field) {
	if len(m.Matchers.all) == 0 {
		at.child("matchers").problem("is required")
	}
	for _, matcher := range m.Matchers.all {
		for _, usual := range []string{model.AlertNameLabel, severityLabel} {
			if len(matcher.Name) <= len(usual)+1 && editDistance(matcher.Name, usual) == 1 && !strings.EqualFold(matcher.Name, usual) && !strings.Contains(matcher.Name, "_") {
				at.problem("unknown label %s; did you mean %q?", quote(matcher.Name), usual)
			}
		}
	}
}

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

// contradiction says why no labels can match, if that shows in the matchers alone.
func (m Matchers) contradiction() string {
	for _, matcher := range m.all {
		if matcher.Type == labels.MatchEqual && !m.mayMatch(model.LabelSet{model.LabelName(matcher.Name): model.LabelValue(matcher.Value)}) {
			return fmt.Sprintf("all its matchers must hold at once, and those on %s exclude each other; write one entry for each", quote(matcher.Name))
		}
	}
	return ""
}

func (m Matchers) shown() string {
	text, _ := m.MarshalText()
	return clip(string(text), 120)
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
		return fmt.Errorf("%s has curly quotes; use straight ones", quote(text))
	}
	parsed, err := parse.Matchers(text)
	if err != nil {
		return fmt.Errorf(`%s is not a list of matchers such as severity=~"warning|critical": %s`, quote(string(data)), clip(err.Error(), 120))
	}
	if all = append(all, parsed...); len(all) == 0 {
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
