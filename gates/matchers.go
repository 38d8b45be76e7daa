package gates

import (
	"errors"
	"fmt"
	"regexp"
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
}

func (m *AlertMatch) selects(alert model.LabelSet, now time.Time) bool {
	return (m.Until.IsZero() || now.Before(m.Until)) && m.Matchers.all.Matches(alert)
}

// Matchers are label matchers in Alertmanager's syntax. Patterns are anchored.
type Matchers struct{ all labels.Matchers }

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
