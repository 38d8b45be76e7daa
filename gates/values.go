package gates

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Duration is a length of time, written as 90s, 10m, 1h30m, 1d or 2 weeks.
type Duration time.Duration

var spelledUnit = regexp.MustCompile(`(?i)(\d)(second|sec|minute|min|hour|hr|day|week)s?`)

// UnmarshalText reads a duration that has a unit and is not negative.
func (d *Duration) UnmarshalText(data []byte) error {
	text := spelledUnit.ReplaceAllStringFunc(joinUnits(string(data)), func(s string) string { return strings.ToLower(s[:2]) })
	if parsed, err := model.ParseDuration(text); err == nil {
		*d = Duration(parsed)
		return nil
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%s is not a duration; give a unit, as in 90s, 10m, 24h or 1d", quote(string(data)))
	}
	*d = Duration(parsed)
	return nil
}

var spaceByLetter = regexp.MustCompile(`\s*([A-Za-z]+)\s*`)

// joinUnits drops the spaces around units, but not those between digits.
func joinUnits(text string) string { return spaceByLetter.ReplaceAllString(text, "$1") }

// MarshalText writes the duration as String does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String gives the duration without empty units, as in 1h30m.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Amount is a number of nodes, or a percentage of those selected.
type Amount struct {
	Value   int
	Percent bool
}

const maxAmount = 1_000_000

// UnmarshalText reads a whole number, or one followed by %.
func (a *Amount) UnmarshalText(data []byte) error {
	number, percent := strings.CutSuffix(string(data), "%")
	value, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || value < 0 || value > maxAmount || percent && value > 100 {
		return fmt.Errorf("%s is neither a count such as 1 nor a percentage such as 10%%", quote(string(data)))
	}
	*a = Amount{Value: value, Percent: percent}
	return nil
}

// MarshalJSON writes a count as a number and a percentage as text.
func (a Amount) MarshalJSON() ([]byte, error) {
	if a.Percent {
		return json.Marshal(fmt.Sprintf("%d%%", a.Value))
	}
	return json.Marshal(a.Value)
}

func (a Amount) floorOf(total int) int {
	if a.Percent {
		return a.Value * total / 100
	}
	return a.Value
}

func (a Amount) ceilingOf(total int) int {
	if a.Percent {
		return (a.Value*total + 99) / 100
	}
	return a.Value
}

// Selector is a label selector. A policy gives it as kubectl -l takes it, as a
// map of labels, or with matchLabels and matchExpressions. The zero value
// selects everything.
type Selector struct{ selector labels.Selector }

// Matches tells whether an object with these labels is selected.
func (s Selector) Matches(set map[string]string) bool {
	return s.IsZero() || s.selector.Matches(labels.Set(set))
}

// IsZero tells whether the selector selects everything.
func (s Selector) IsZero() bool { return s.selector == nil }

// String gives the selector as kubectl -l takes it.
func (s Selector) String() string {
	if s.IsZero() {
		return ""
	}
	return s.selector.String()
}

// MarshalText writes the selector as String does.
func (s Selector) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a selector as kubectl -l does, but refuses an empty one.
func (s *Selector) UnmarshalText(data []byte) error {
	selector, err := labels.Parse(string(data))
	if err != nil {
		return fmt.Errorf("%s is not a label selector such as app=web,tier!=test", quote(string(data)))
	}
	if selector.Empty() {
		return errors.New("an empty selector is ambiguous; leave it out to select all")
	}
	s.selector = selector
	return nil
}

func (s *Selector) readNode(node *yaml.Node, at field) {
	if node.Kind != yaml.MappingNode {
		at.readText(node, s.UnmarshalText)
		return
	}
	var structured metav1.LabelSelector
	if isFlatMapping(node) {
		at.read(node, &structured.MatchLabels)
	} else {
		at.read(node, &structured)
	}
	selector, err := metav1.LabelSelectorAsSelector(&structured)
	if err == nil {
		err = s.UnmarshalText([]byte(selector.String()))
	}
	if err != nil {
		at.problem("%v", err)
	}
}

func isFlatMapping(node *yaml.Node) bool {
	for _, entry := range entriesOf(node) {
		if entry.value.Kind != yaml.ScalarNode || entry.key.Value == "matchLabels" || entry.key.Value == "matchExpressions" {
			return false
		}
	}
	return true
}

func (s Selector) keys() []string {
	if s.IsZero() {
		return nil
	}
	requirements, _ := s.selector.Requirements()
	keys := make([]string, len(requirements))
	for i := range requirements {
		keys[i] = requirements[i].Key()
	}
	return keys
}
