package kured

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings are kured's flags as it would see them. Reading one that is invalid
// records an error and gives a zero, so that all are reported together.
type settings struct {
	values map[string][]string
	env    environment
	// unread holds the flags whose value is set outside the DaemonSet.
	unread map[string]bool
	// notes never hold a value: several flags carry credentials.
	notes  []string
	errors []error
	// suspended is set when the schedule could reboot a node that kured would not.
	suspended bool
}

func readSettings(c *container) (*settings, error) {
	s := &settings{values: map[string][]string{}, unread: map[string]bool{}, env: readEnvironment(c)}
	args := c.Args
	if len(c.Command) > 0 {
		if path.Base(c.Command[0]) != "kured" {
			return nil, fmt.Errorf("the container starts %s, so kured's flags cannot be told; put them in a manifest whose command is kured", path.Base(c.Command[0]))
		}
		args = slices.Concat(c.Command[1:], args)
	}
	s.readArguments(args)
	s.readVariables()
	if len(c.EnvFrom) > 0 {
		s.note("envFrom was not read: carry over by hand any KURED_ variable that it sets")
	}
	for _, name := range slices.Sorted(maps.Keys(s.unread)) {
		s.note("--%s is not carried over: its value is set outside the DaemonSet", name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		if lost := flags[name].lost; lost != "" && s.isChanged(name) {
			s.note("--%s is not carried over: %s", name, lost)
		}
	}
	return s, nil
}

func (s *settings) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *settings) fail(format string, args ...any) {
	s.errors = append(s.errors, fmt.Errorf(format, args...))
}

func (s *settings) suspend(cause, remedy string) {
	s.suspended = true
	s.note("the schedule is suspended, because %s: %s, then remove suspend", cause, remedy)
}

func (s *settings) readArguments(args []string) {
	for i := 0; i < len(args); i++ {
		arg, isFlag := strings.CutPrefix(args[i], "--")
		name, value, hasValue := strings.Cut(arg, "=")
		f, known := flags[name]
		switch first, _, _ := strings.Cut(name, " "); {
		case !isFlag:
			s.note("argument %d is not a flag, and was left out", i+1)
			continue
		case !known && first != name:
			s.fail("--%s: write = between the flag and its value", first)
			continue
		case !known:
			s.note("--%s is not carried over: it is not a flag that nodegate knows of", name)
			continue
		case !hasValue && f.kind == boolean:
			value = "true"
		case !hasValue && i+1 == len(args):
			s.fail("--%s has no value", name)
			continue
		case !hasValue:
			i++
			value = args[i]
		}
		s.set(name, s.env.expand(value))
	}
}

// readVariables comes second because, in kured, a variable beats its flag.
func (s *settings) readVariables() {
	for _, variable := range slices.Sorted(maps.Keys(s.env.values)) {
		suffix, ours := strings.CutPrefix(variable, "KURED_")
		name := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
		switch f, known := flags[name]; {
		case !ours:
		case !known || f.kind == repeated || suffix != strings.ToUpper(suffix):
			s.note("%s is not carried over: kured does not read it either", variable)
		default:
			s.set(name, s.env.values[variable])
		}
	}
}

func (s *settings) set(name string, value expansion) {
	if kind := flags[name].kind; kind == text || kind == boolean {
		delete(s.values, name)
		delete(s.unread, name)
	}
	switch {
	// In a command, a $(name) that the kubelet leaves alone is meant for a shell.
	case value.isKnown(), name == "reboot-sentinel-command" && !value.external:
		s.values[name] = append(s.values[name], value.text)
	case name != "node-id":
		s.unread[name] = true
	}
}

func (s *settings) isChanged(name string) bool {
	if flags[name].kind == boolean {
		return s.bool(name)
	}
	value, fallback := s.text(name), flags[name].fallback
	d, err := time.ParseDuration(value)
	return value != fallback && (fallback != "0" || err != nil || d != 0)
}

func (s *settings) text(name string) string {
	if values, ok := s.values[name]; ok {
		return strings.Join(values, ",")
	}
	return flags[name].fallback
}

func (s *settings) check(name string, err error) {
	if err != nil {
		s.fail("--%s: %w", name, err)
	}
}

func (s *settings) bool(name string) bool {
	if _, ok := s.values[name]; !ok {
		return false
	}
	value, err := strconv.ParseBool(s.text(name))
	if err != nil {
		s.check(name, errors.New("must be true or false"))
	}
	return value
}

func (s *settings) duration(name string) time.Duration {
	value, err := time.ParseDuration(s.text(name))
	if err != nil || value < 0 {
		s.check(name, fmt.Errorf("%q is not a duration such as 30m", s.text(name)))
		return 0
	}
	return value
}

func (s *settings) count(name string) int {
	value, err := strconv.ParseUint(s.text(name), 10, 16)
	if err != nil || value == 0 {
		s.check(name, fmt.Errorf("%q is not a count of 1 or more", s.text(name)))
	}
	return int(value)
}

func (s *settings) parse(name string, into encoding.TextUnmarshaler) {
	s.check(name, into.UnmarshalText([]byte(s.text(name))))
}

// mayBeSetOutside rests on two rules: a variable beats the flag, and env beats envFrom.
func (s *settings) mayBeSetOutside(name string) bool {
	pinned := s.env.hasAny("KURED_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	return s.unread[name] || s.env.incomplete && !pinned
}
