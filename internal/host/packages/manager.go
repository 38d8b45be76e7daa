// Package packages finds and installs Kubernetes packages with apt or dnf.
//
// [Detect] returns the node's [Manager]. Its Find searches a scratch copy of the
// repositories; only UseRepository and Install change the node.
package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/internal/host/system"
)

// The packages that an upgrade installs.
const (
	Kubeadm = "kubeadm"
	Kubelet = "kubelet"
	Kubectl = "kubectl"
)

// ErrNoManager means that kubeadm and the kubelet did not come from packages.
var ErrNoManager = errors.New("kubeadm and the kubelet were not installed by apt or dnf")

// tool is what differs between apt and dnf.
type tool interface {
	// installed returns a package's full version, or "" if it is absent or half installed,
	// and whether the system knows of it at all.
	installed(ctx context.Context, name string) (full string, present bool)
	// sources reads the files that configure repositories.
	sources() ([]sourceFile, error)
	// offers lists the named packages in those repositories, writing only under scratch.
	// It may return some offers along with an error.
	offers(ctx context.Context, scratch string, files []sourceFile, names []string) ([]offer, error)
	// refresh reads the node's own repositories again.
	refresh(ctx context.Context) error
	install(ctx context.Context, offers []offer) error
}

// Manager is the package manager that installed Kubernetes on a node.
type Manager struct {
	// Name is "apt" or "dnf".
	Name string

	machine system.Machine
	tool    tool
	// names leaves out kubectl where the node does without it.
	names []string
}

// Detect asks each package manager whether it installed Kubernetes, since a node
// can have both.
func Detect(ctx context.Context, machine system.Machine) (*Manager, error) {
	for _, m := range []*Manager{
		{Name: "apt", machine: machine, tool: apt{machine}},
		{Name: "dnf", machine: machine, tool: dnf{machine}},
	} {
		m.names = slices.DeleteFunc([]string{Kubeadm, Kubelet, Kubectl}, func(name string) bool {
			_, present := m.tool.installed(ctx, name)
			return !present
		})
		if slices.Contains(m.names, Kubeadm) && slices.Contains(m.names, Kubelet) {
			return m, nil
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, ErrNoManager
}

// Installed is a package's Kubernetes version, or nil if it is not fully installed.
func (m *Manager) Installed(ctx context.Context, name string) *version.Version {
	full, _ := m.tool.installed(ctx, name)
	return upstream(full)
}

// Find looks for a version, or for the newest patch of a minor such as v1.34, in
// the repository that the node would use for it. It changes nothing on the node.
func (m *Manager) Find(ctx context.Context, wanted *version.Version) (Release, error) {
	files, err := m.tool.sources()
	if err != nil {
		return Release{}, fmt.Errorf("reading %s's repositories: %w", m.Name, err)
	}
	scratch, err := os.MkdirTemp(m.machine.Path("/var/tmp"), "nodegate-")
	if err != nil {
		return Release{}, err
	}
	defer os.RemoveAll(scratch)

	switched := switchMinor(files, wanted.Minor(), m.machine.Exists)
	offers, trouble := m.tool.offers(ctx, scratch, kubernetesOnly(switched), m.names)
	release, err := choose(offers, m.names, wanted)
	if err != nil && trouble != nil {
		return Release{}, fmt.Errorf("reading the repository for v1.%d: %w", wanted.Minor(), trouble)
	}
	return release, err
}

// UseRepository points the node's Kubernetes repository at the release's minor.
func (m *Manager) UseRepository(ctx context.Context, release Release) error {
	files, err := m.tool.sources()
	if err != nil {
		return fmt.Errorf("reading %s's repositories: %w", m.Name, err)
	}
	for i, file := range switchMinor(files, release.Version.Minor(), m.machine.Exists) {
		if file.text() == files[i].text() {
			continue
		}
		m.machine.Logf("switching %s to v1.%d", file.path, release.Version.Minor())
		if err := file.save(); err != nil {
			return fmt.Errorf("switching the repository: %w", err)
		}
	}
	return m.tool.refresh(ctx)
}

// Install brings those of the named packages that the node has to the release.
func (m *Manager) Install(ctx context.Context, release Release, names ...string) error {
	offers := slices.DeleteFunc(slices.Clone(release.offers), func(o offer) bool { return !slices.Contains(names, o.name) })
	if err := m.tool.install(ctx, offers); err != nil {
		return fmt.Errorf("installing %s: %w", strings.Join(names, " and "), err)
	}
	return nil
}

// runUnlocked runs a package tool again for as long as it fails with one of the
// phrases that mean that another, such as unattended-upgrades, is at work.
func runUnlocked(ctx context.Context, machine system.Machine, busy []string, program string, args ...string) (string, error) {
	for {
		output, err := machine.Run(ctx, program, args...)
		if err == nil || !slices.ContainsFunc(busy, func(phrase string) bool { return strings.Contains(output, phrase) }) {
			return output, err
		}
		if err := machine.Sleep(ctx, 10*time.Second); err != nil {
			return output, fmt.Errorf("waiting for another process to release %s's lock: %w", program, err)
		}
	}
}

// Release is one Kubernetes version that a node can install.
type Release struct {
	Version *version.Version
	offers  []offer
}

// offer is one package in a repository.
type offer struct {
	name string
	// full includes the revision, which cannot be guessed: 1.34.3-1.1, 1.27.0-2.1, 1.34.3-150500.1.1.
	full string
}

var (
	// A pre-release, such as 1.35.0~rc.1-1.1, does not match.
	fullVersion = regexp.MustCompile(`^(?:\d+:)?(\d+\.\d+\.\d+)(?:-|$)`)
	digits      = regexp.MustCompile(`\d+`)
)

// upstream is the Kubernetes version within a package's, or nil.
func upstream(full string) *version.Version {
	match := fullVersion.FindStringSubmatch(full)
	if match == nil {
		return nil
	}
	parsed, _ := version.ParseGeneric(match[1])
	return parsed
}

// choose picks the newest release that is wanted and has all the named packages,
// each at its newest revision.
func choose(offers []offer, names []string, wanted *version.Version) (Release, error) {
	releases := completeReleases(offers, names, wanted.Minor())
	if len(releases) == 0 {
		return Release{}, fmt.Errorf("the node's repositories have no v1.%d packages", wanted.Minor())
	}
	anyPatch := len(wanted.Components()) < 3
	for _, release := range releases {
		if anyPatch || release.Version.EqualTo(wanted) {
			return release, nil
		}
	}
	return Release{}, fmt.Errorf("the node's repositories lack packages for v%s; the newest is v%s", wanted, releases[0].Version)
}

// completeReleases lists a minor's releases that have every package, newest first.
func completeReleases(offers []offer, names []string, minor uint) []Release {
	offers = slices.DeleteFunc(slices.Clone(offers), func(o offer) bool {
		v := upstream(o.full)
		return v == nil || v.Minor() != minor || !slices.Contains(names, o.name)
	})
	slices.SortFunc(offers, func(a, b offer) int { return slices.Compare(numbers(b.full), numbers(a.full)) })

	var releases []Release
	for _, next := range offers {
		if v := upstream(next.full); len(releases) == 0 || !releases[len(releases)-1].Version.EqualTo(v) {
			releases = append(releases, Release{Version: v})
		}
		release := &releases[len(releases)-1]
		if !slices.ContainsFunc(release.offers, func(o offer) bool { return o.name == next.name }) {
			release.offers = append(release.offers, next)
		}
	}
	return slices.DeleteFunc(releases, func(r Release) bool { return len(r.offers) < len(names) })
}

// numbers orders package versions: the Kubernetes version, then the revision.
func numbers(full string) []int {
	start := fullVersion.FindStringSubmatchIndex(full)[2]
	var numbers []int
	for _, text := range digits.FindAllString(full[start:], -1) {
		number, _ := strconv.Atoi(text)
		numbers = append(numbers, number)
	}
	return numbers
}
