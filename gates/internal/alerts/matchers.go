package alerts

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/alertmanager/matcher/parse"
	"github.com/prometheus/alertmanager/pkg/labels"
	"github.com/prometheus/common/model"

	"github.com/nodegate/nodegate/gates/internal/decode"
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
