// Package packages finds and installs Kubernetes packages with apt or dnf.
//
// [Detect] returns the node's [Manager]. It works on a private copy of the repositories'
// configuration, and keeps what it downloads beside that. So an install needs no network.
package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/internal/host/system"
	"github.com/nodegate/nodegate/internal/words"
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
	// unfinished names the packages whose install has failed, and would fail any other.
	unfinished(ctx context.Context) ([]string, error)
	// sources reads the files that configure repositories.
	sources() ([]sourceFile, error)
	// configure makes directory the tool's private state, with those repositories.
	configure(directory string, files []sourceFile) error
	// offers reads them, and lists the named packages. It may return some offers along with an error.
	offers(ctx context.Context, directory string, names []string) ([]offer, error)
	// refresh reads them again, passing over any that is broken.
	refresh(ctx context.Context, directory string)
	// download resolves the whole transaction, and fetches it. Only if trust is set may that add a signing key to the node.
	download(ctx context.Context, directory string, offers []offer, trust bool) error
	// archive is the pattern of a downloaded package's path.
	archive(directory, name string) string
	unpack(ctx context.Context, archive, into string) error
	install(ctx context.Context, directory string, offers []offer) error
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

// Check finds what no download shows, and would fail an upgrade after the drain.
func (m *Manager) Check(ctx context.Context) error {
	if !m.machine.ResolvesTo(Kubeadm, programPath(Kubeadm)) {
		return fmt.Errorf("the kubeadm on the PATH is not the package's %s; remove the other copy", programPath(Kubeadm))
	}
	names, err := m.tool.unfinished(ctx)
	// The upgrade itself finishes ours.
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(m.names, name) })
	if len(names) > 0 {
		return fmt.Errorf("the install of %s is unfinished; run dpkg --configure --pending, and mend what fails", words.Sorted(names))
	}
	return err
}

func programPath(name string) string { return "/usr/bin/" + name }

// Find looks for a version, or for the newest patch of a minor such as v1.34, in
// the repository that the node would use for it. It changes nothing on the node.
func (m *Manager) Find(ctx context.Context, wanted *version.Version) (Release, error) {
	directory, err := newScratch(m.machine)
	if err != nil {
		return Release{}, err
	}
	defer os.RemoveAll(directory)
	return m.find(ctx, directory, wanted)
}

func (m *Manager) find(ctx context.Context, directory string, wanted *version.Version) (Release, error) {
	files, err := m.sourcesFor(wanted)
	if err != nil {
		return Release{}, err
	}
	if err := m.tool.configure(directory, kubernetesOnly(files)); err != nil {
		return Release{}, err
	}
	offers, trouble := m.tool.offers(ctx, directory, m.names)
	release, err := choose(offers, m.names, wanted)
	if err != nil && trouble != nil {
		return Release{}, fmt.Errorf("reading the repository for v1.%d: %w", wanted.Minor(), withKeyRemedy(trouble, kubernetesOnly(files)))
	}
	return release, err
}

func (m *Manager) sourcesFor(wanted *version.Version) ([]sourceFile, error) {
	files, err := m.tool.sources()
	if err != nil {
		return nil, fmt.Errorf("reading %s's repositories: %w", m.Name, err)
	}
	return switchMinor(files, wanted.Minor(), m.machine.Exists), nil
}

// badKey covers the words of apt, with gpgv or sqv, and of dnf.
var badKey = regexp.MustCompile(`(?i)EXPKEYSIG|KEYEXPIRED|NO_PUBKEY|signature verification failed|GPG (check|keys?) |certificate .*(expired|not alive)`)

// withKeyRemedy puts the remedy first, since a report may have to cut the tool's words.
func withKeyRemedy(trouble error, files []sourceFile) error {
	if !badKey.MatchString(trouble.Error()) {
		return trouble
	}
	for _, file := range files {
		for _, e := range file.entries {
			if len(e.keys) > 0 && len(e.addresses) > 0 {
				return fmt.Errorf("its signing key has expired or changed; replace %s with the current key of %s (%w)", e.keys[0], e.addresses[0], trouble)
			}
		}
	}
	return fmt.Errorf("its signing key has expired or changed; install the repository's current key (%w)", trouble)
}

// UseRepository points the node's Kubernetes repository at a version's minor.
func (m *Manager) UseRepository(wanted *version.Version) error {
	files, err := m.tool.sources()
	if err != nil {
		return fmt.Errorf("reading %s's repositories: %w", m.Name, err)
	}
	for i, file := range switchMinor(files, wanted.Minor(), m.machine.Exists) {
		if file.text() == files[i].text() {
			continue
		}
		m.machine.Logf("switching %s to v1.%d", file.path, wanted.Minor())
		if err := file.save(); err != nil {
			return fmt.Errorf("switching the repository: %w", err)
		}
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
