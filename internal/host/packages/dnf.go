package packages

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nodegate/nodegate/internal/host/system"
)

var (
	// dnf 4 waits for its own lock, but neither it nor dnf 5 waits for rpm's.
	dnfBusy = []string{"obtain rpm transaction lock", "can't create transaction lock"}

	versionLockFiles = []string{"/etc/dnf/plugins/versionlock.list", "/etc/dnf/versionlock.toml"}
	versionLock      = regexp.MustCompile(`(?m)^(?:name\s*=\s*"|\d+:)?(kubeadm|kubelet|kubectl)["-]`)
)

type dnf struct{ machine system.Machine }

func (d dnf) installed(ctx context.Context, name string) (string, bool) {
	output, err := d.machine.Query(ctx, "rpm", "--query", "--queryformat", `%{VERSION}-%{RELEASE}\n`, name)
	if err != nil || !d.machine.Has("dnf") {
		return "", false
	}
	// An interrupted transaction leaves two versions.
	if versions := strings.Fields(output); len(versions) == 1 {
		return versions[0], true
	}
	return "", true
}

func (d dnf) sources() ([]sourceFile, error) {
	return readSources(parseRepo, d.machine.Path("/etc/yum.repos.d/*.repo"))
}

func (d dnf) offers(ctx context.Context, scratch string, files []sourceFile, names []string) ([]offer, error) {
	if err := d.checkVersionLocks(); err != nil {
		return nil, err
	}
	if err := copySources(files, filepath.Join(scratch, "repos")); err != nil {
		return nil, err
	}
	args := append(d.options(), "--quiet", "--setopt=reposdir="+filepath.Join(scratch, "repos"), "--setopt=*.skip_if_unavailable=false",
		"--setopt=cachedir="+scratch, "--setopt=persistdir="+scratch, "--setopt=logdir="+scratch)
	if d.isDNF5() {
		args = append(args, "--setopt=system_cachedir="+scratch)
	}
	// dnf 4 ends each line by itself, and dnf 5 does not.
	args = append(args, "repoquery", "--queryformat", "%{name} %{version}-%{release}\n")
	output, err := d.machine.Query(ctx, "dnf", append(args, names...)...)

	var offers []offer
	for line := range strings.Lines(output) {
		if cells := strings.Fields(line); len(cells) == 2 {
			offers = append(offers, offer{name: cells[0], full: cells[1]})
		}
	}
	return offers, err
}

// checkVersionLocks finds before the drain what would otherwise fail the install after it.
func (d dnf) checkVersionLocks() error {
	for _, name := range versionLockFiles {
		data, _ := os.ReadFile(d.machine.Path(name)) // No file, no locks.
		if match := versionLock.FindSubmatch(data); match != nil {
			return fmt.Errorf("%s is locked in %s; hold it with exclude= in its repository instead", match[1], name)
		}
	}
	return nil
}

func (d dnf) refresh(ctx context.Context) error {
	_, err := d.machine.Run(ctx, "dnf", "clean", "expire-cache")
	return err
}

func (d dnf) install(ctx context.Context, offers []offer) error {
	// Ours has just been read. Someone else's broken repository must not stop the upgrade.
	args := append(d.options(), "--setopt=*.skip_if_unavailable=true", "install")
	for _, offer := range offers {
		args = append(args, offer.name+"-"+offer.full)
	}
	_, err := runUnlocked(ctx, d.machine, dnfBusy, "dnf", args...)
	return err
}

// options lifts exclude=, which is how these packages are held, for one command.
func (d dnf) options() []string {
	if d.isDNF5() {
		return []string{"--assumeyes", "--setopt=disable_excludes=*"}
	}
	return []string{"--assumeyes", "--disableexcludes=all"}
}

// isDNF5 follows the link, since a node can have both, and asking dnf would write to its log.
func (d dnf) isDNF5() bool {
	target, _ := filepath.EvalSymlinks(d.machine.Path("/usr/bin/dnf"))
	return filepath.Base(target) == "dnf5"
}
