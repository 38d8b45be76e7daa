package host

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

var (
	// An ID becomes a directory's name and a unit's.
	validID      = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]{0,199}$`)
	exactVersion = regexp.MustCompile(`^v1\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})$`)
	minorVersion = regexp.MustCompile(`^v1\.(0|[1-9]\d{0,3})$`)
	// Short flags can be run together, as in -yf.
	forceFlag  = regexp.MustCompile(`^(--force|-[a-zA-Z]*f[a-zA-Z0-9]*)(=|$)`)
	dryRunFlag = regexp.MustCompile(`^--dry[-_]run(=|$)`)
	// No shell splits an argument, so kubeadm would fail on it after the drain.
	spacedFlag = regexp.MustCompile(`^-[^=\s]*\s`)
)

// Validate reports everything that is wrong with the task.
func (t Task) Validate() error {
	var problems []error
	if !validID.MatchString(t.ID) {
		problems = append(problems, fmt.Errorf("id %q is not 1 to 200 letters, digits, dots and dashes", t.ID))
	}
	if t.Timeout.Duration <= 0 {
		problems = append(problems, errors.New("the timeout must be positive"))
	}
	if len(t.kinds()) != 1 {
		problems = append(problems, errors.New("a task is exactly one of probe, snapshot, upgrade and reboot"))
	}
	return errors.Join(append(problems,
		t.SSH.validate(), t.Probe.validate(), t.Snapshot.validate(), t.Upgrade.validate(), t.Reboot.validate())...)
}

// ValidateKubeadmFlags refuses the extra flags with which kubeadm's success would
// no longer mean a sound upgrade, and those that it could not read.
func ValidateKubeadmFlags(flags []string) error {
	var problems []error
	for _, flag := range flags {
		switch flag = strings.TrimSpace(flag); {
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

func (s *SSH) validate() error {
	switch {
	case s == nil:
		return nil
	case s.Address == "":
		return errors.New("ssh needs the node's address")
	case s.Port < 0 || s.Port > 65535:
		return fmt.Errorf("ssh port %d is not between 1 and 65535", s.Port)
	}
	return nil
}

func (p *Probe) validate() error {
	if p == nil {
		return nil
	}
	problems := []error{absolute("sentinel path", p.SentinelPath)}
	for _, version := range p.Versions {
		if !exactVersion.MatchString(version) && !minorVersion.MatchString(version) {
			problems = append(problems, fmt.Errorf("version %q is neither like v1.34.3 nor like v1.34", version))
		}
	}
	return errors.Join(problems...)
}

func (s *Snapshot) validate() error {
	switch {
	case s == nil:
		return nil
	case s.Keep < 0:
		return fmt.Errorf("cannot keep %d snapshots", s.Keep)
	}
	return absolute("snapshot directory", s.Directory)
}

func (u *Upgrade) validate() error {
	switch {
	case u == nil:
		return nil
	case !exactVersion.MatchString(u.Version):
		return fmt.Errorf("version %q is not a release such as v1.34.3", u.Version)
	}
	return errors.Join(ValidateKubeadmFlags(u.ApplyFlags), ValidateKubeadmFlags(u.NodeFlags))
}

func (r *Reboot) validate() error {
	if r != nil && r.BootID == "" {
		return errors.New("a reboot needs the node's current boot ID")
	}
	return nil
}

func absolute(what, name string) error {
	if name != "" && !path.IsAbs(name) {
		return fmt.Errorf("%s %q is not absolute", what, name)
	}
	return nil
}
