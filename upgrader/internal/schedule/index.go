package schedule

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	maxIndexBytes = 16 << 20
	maxLineBytes  = 256 << 10
	// maxPatches bounds what a schedule stores. No minor of Kubernetes has had 25.
	maxPatches = 100
)

// packageVersion matches a final release with any epoch and Debian revision. A pre-release has a tilde.
var packageVersion = regexp.MustCompile(`^(?:\d+:)?(1\.\d{1,3}\.\d{1,3})(?:-\d[0-9A-Za-z.+]*)?$`)

// debianArchitectures holds the names that differ from Go's.
var debianArchitectures = map[string]string{"ppc64le": "ppc64el", "arm": "armhf"}

// build is one package for one architecture.
type build struct {
	name, architecture string
	version            Version
}

// index is the kubeadm and kubelet packages of an apt repository.
type index map[build]bool

// parseIndex reads an apt Packages file.
func parseIndex(source io.Reader) (index, error) {
	limited := &io.LimitedReader{R: source, N: maxIndexBytes + 1}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, maxLineBytes)
	found, current := index{}, stanza{}
	var err error
	for number := 1; err == nil && lines.Scan(); number++ {
		if line := strings.TrimPrefix(lines.Text(), "\ufeff"); strings.TrimSpace(line) == "" {
			found.add(current)
			current = stanza{}
		} else if !current.read(line) {
			err = fmt.Errorf("it is not a package index: line %d is not a field", number)
		}
	}
	found.add(current)
	switch {
	case limited.N == 0:
		return nil, fmt.Errorf("it is larger than %d MiB", maxIndexBytes>>20)
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return nil, fmt.Errorf("it is not a package index: a line is longer than %d KiB", maxLineBytes>>10)
	case lines.Err() != nil, err != nil:
		return nil, cmp.Or(lines.Err(), err)
	}
	return found, nil
}

type stanza struct{ name, version, architecture string }

var fieldName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)

// read reports whether line belongs in a stanza.
func (s *stanza) read(line string) bool {
	if line[0] == ' ' || line[0] == '\t' || line[0] == '#' {
		return true
	}
	field, value, found := strings.Cut(line, ":")
	value = strings.TrimSpace(value)
	switch strings.ToLower(field) {
	case "package":
		s.name = value
	case "version":
		s.version = value
	case "architecture":
		s.architecture = value
	}
	return found && fieldName.MatchString(field)
}

func (x index) add(s stanza) {
	if s.name != "kubeadm" && s.name != "kubelet" {
		return
	}
	if match := packageVersion.FindStringSubmatch(s.version); match != nil {
		if v, err := parseVersion(match[1]); err == nil {
			x[build{name: s.name, architecture: s.architecture, version: v}] = true
		}
	}
}

// releases returns the versions of a minor that every architecture can install,
// oldest first. Packages are published one by one, so a release may be incomplete.
func (x index) releases(minor uint, architectures []string) []Version {
	var versions []Version
	for b := range x {
		lacking := func(architecture string) bool { return !x.installable(b.version, architecture) }
		if b.version.Minor == minor && !lacking(b.architecture) && !slices.ContainsFunc(architectures, lacking) {
			versions = append(versions, b.version)
		}
	}
	slices.SortFunc(versions, Version.compare)
	versions = slices.Compact(versions)
	return versions[max(len(versions)-maxPatches, 0):]
}

func (x index) installable(v Version, architecture string) bool {
	if debian, differs := debianArchitectures[architecture]; differs {
		architecture = debian
	}
	has := func(name string) bool { return x[build{name, architecture, v}] || x[build{name, "all", v}] }
	return has("kubeadm") && has("kubelet")
}
