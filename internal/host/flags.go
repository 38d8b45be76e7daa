package host

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// Short flags can be run together, as in -yf.
	forceFlag  = regexp.MustCompile(`^(--force|-[a-zA-Z]*f[a-zA-Z0-9]*)(=|$)`)
	dryRunFlag = regexp.MustCompile(`^--dry[-_]run(=|$)`)
	// No shell splits an argument, so kubeadm would fail on it after the drain.
	spacedFlag = regexp.MustCompile(`^-[^=\s]*\s`)
)

// ValidateKubeadmFlags refuses the extra flags with which kubeadm's success would
// no longer mean a sound upgrade, and those that it could not read.
func ValidateKubeadmFlags(flags []string) error {
	var problems []error
	for _, flag := range flags {
		flag = strings.TrimSpace(flag)
		switch {
		case forceFlag.MatchString(flag):
			problems = append(problems, fmt.Errorf("kubeadm flag %q is refused: it overrides the version skew checks", flag))
		case dryRunFlag.MatchString(flag):
			problems = append(problems, fmt.Errorf("kubeadm flag %q is refused: the kubelet would be upgraded alone; use nodegate plan", flag))
		case spacedFlag.MatchString(flag):
			problems = append(problems, fmt.Errorf("kubeadm flag %q would be one argument; write it as --name=value", flag))
		}
	}
	return errors.Join(problems...)
}

// Flags are a program's options by name. One may be given several times.
type Flags map[string][]string

// ParseFlags reads --name=value, and the forms that people type: --name value, and --name alone.
func ParseFlags(args []string) Flags {
	parsed := Flags{}
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined {
			value = "true"
			if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				value = args[i+1]
			}
		}
		parsed[name] = append(parsed[name], value)
	}
	return parsed
}

// Last is the value that wins.
func (f Flags) Last(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Lists is whether an option that takes a list has that item, in any case.
func (f Flags) Lists(name, item string) bool {
	return slices.ContainsFunc(strings.Split(strings.Join(f[name], ","), ","), func(listed string) bool { return strings.EqualFold(listed, item) })
}

// IgnoresCheck reports whether kubeadm's flags excuse one of its preflight checks.
func (f Flags) IgnoresCheck(check string) bool {
	return f.Lists("ignore-preflight-errors", check) || f.Lists("ignore-preflight-errors", "all")
}
