package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	// CacheDirectory holds downloads. It is not nodegate's own, which apt's unprivileged user may not enter.
	CacheDirectory = "/var/cache"
	keptDownload   = CacheDirectory + "/nodegate"
	scratchPrefix  = "nodegate-scratch-"
	// offersFile lists the packages of a download, once that is whole.
	offersFile = "offers"
)

// Download is a release's packages on the node's disk, with whatever else their install needs.
type Download struct {
	Release
	manager   *Manager
	directory string
}

// newScratch also removes what killed probes have left.
func newScratch(machine system.Machine) (string, error) {
	left, _ := filepath.Glob(machine.Path(CacheDirectory, scratchPrefix+"*")) // The pattern is sound.
	for _, directory := range left {
		if info, err := os.Stat(directory); err == nil && time.Since(info.ModTime()) > 3*time.Hour {
			_ = os.RemoveAll(directory) // The next probe tries again.
		}
	}
	return os.MkdirTemp(machine.Path(CacheDirectory), scratchPrefix)
}

// Sample downloads a version for a rehearsal. Once the download is removed, nothing has changed on the node.
func (m *Manager) Sample(ctx context.Context, wanted *version.Version) (*Download, error) {
	if err := m.Check(ctx); err != nil {
		return nil, err
	}
	directory, err := newScratch(m.machine)
	if err != nil {
		return nil, err
	}
	return m.download(ctx, directory, wanted, false)
}

// Fetch downloads a version for its install, unless an earlier task has. The node keeps one such download.
func (m *Manager) Fetch(ctx context.Context, wanted *version.Version) (*Download, error) {
	directory := m.machine.Path(keptDownload)
	listed, _ := os.ReadFile(filepath.Join(directory, offersFile)) // No list, no download.
	if release, err := choose(parseOffers(string(listed)), m.names, wanted); err == nil {
		return &Download{Release: release, manager: m, directory: directory}, nil
	}
	if err := errors.Join(os.RemoveAll(directory), os.Mkdir(directory, 0o700)); err != nil {
		return nil, err
	}
	return m.download(ctx, directory, wanted, true)
}

func (m *Manager) download(ctx context.Context, directory string, wanted *version.Version, trust bool) (*Download, error) {
	release, err := m.find(ctx, directory, wanted)
	d := &Download{Release: release, manager: m, directory: directory}
	if err == nil {
		err = d.fill(ctx, trust)
	}
	if err != nil {
		return nil, errors.Join(err, d.Remove())
	}
	return d, nil
}

// fill reads the node's other repositories, which are large, only if Kubernetes' own does not suffice.
func (d *Download) fill(ctx context.Context, trust bool) error {
	tool := d.manager.tool
	if tool.download(ctx, d.directory, d.offers, trust) != nil {
		files, err := d.manager.sourcesFor(d.Version)
		if err != nil {
			return err
		}
		if err := tool.configure(d.directory, files); err != nil {
			return err
		}
		tool.refresh(ctx, d.directory)
		if err := tool.download(ctx, d.directory, d.offers, trust); err != nil {
			return withKeyRemedy(err, kubernetesOnly(files))
		}
	}
	var list strings.Builder
	for _, offer := range d.offers {
		fmt.Fprintln(&list, offer.name, offer.full)
	}
	return system.WriteFile(filepath.Join(d.directory, offersFile), []byte(list.String()), 0o600)
}

// parseOffers reads lines such as "kubeadm 1.34.3-150500.1.1".
func parseOffers(list string) (offers []offer) {
	for line := range strings.Lines(list) {
		if cells := strings.Fields(line); len(cells) == 2 {
			offers = append(offers, offer{name: cells[0], full: cells[1]})
		}
	}
	return offers
}

// Program unpacks the package of that name into a directory of the node, and returns its program's path on the node.
func (d *Download) Program(ctx context.Context, name, into string) (string, error) {
	m := d.manager
	if installed := m.Installed(ctx, name); installed != nil && installed.EqualTo(d.Version) {
		return programPath(name), nil
	}
	archives, _ := filepath.Glob(m.tool.archive(d.directory, name)) // The pattern is sound.
	if len(archives) == 0 {
		return "", fmt.Errorf("%s kept no copy of %s, as with a repository on the node's own disk", m.Name, name)
	}
	if err := m.tool.unpack(ctx, archives[0], m.machine.Path(into)); err != nil {
		return "", fmt.Errorf("unpacking %s: %w", name, err)
	}
	return path.Join(into, programPath(name)), nil
}

// Install brings those of the named packages that the node has to the release.
// A failure removes the download, since it may be what has gone out of date.
func (d *Download) Install(ctx context.Context, names ...string) error {
	offers := slices.DeleteFunc(slices.Clone(d.offers), func(o offer) bool { return !slices.Contains(names, o.name) })
	if err := d.manager.tool.install(ctx, d.directory, offers); err != nil {
		return errors.Join(fmt.Errorf("installing %s: %w", strings.Join(names, " and "), err), d.Remove())
	}
	return nil
}

// Remove frees its disk space.
func (d *Download) Remove() error { return os.RemoveAll(d.directory) }
