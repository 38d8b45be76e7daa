package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	// liftedHolds lists the holds that we owe the node, in case we die before restoring them.
	liftedHolds = host.StateDirectory + "/lifted-holds"
	// DpkgFrontendLock is held by apt, also between its calls of dpkg.
	DpkgFrontendLock = "/var/lib/dpkg/lock-frontend"
	// restoreTimeout is the time for restoring holds, after the task's own has run out.
	restoreTimeout = time.Minute

	// privateConfig keeps lists and downloads inside one directory. The hooks that it clears
	// write time stamps and caches, and wake other tools.
	privateConfig = `Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "%[1]s/sources";
Dir::State::Lists "%[1]s/lists";
Dir::Cache "%[1]s/cache";
Dir::Cache::Archives "%[1]s/cache/archives";
Acquire::Languages "none";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
`
)

// DPkg::Lock::Timeout would not do: neither apt-mark nor the lock on the lists heeds it.
var aptBusy = []string{"Could not get lock", "locked by another process"}

type apt struct{ machine system.Machine }

func (a apt) run(ctx context.Context, program string, args ...string) (string, error) {
	return runUnlocked(ctx, a.machine, aptBusy, program, args...)
}

func (a apt) installed(ctx context.Context, name string) (string, bool) {
	output, err := a.machine.Query(ctx, "dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}", name)
	switch status, full, _ := strings.Cut(strings.TrimSpace(output), " "); {
	case err != nil, status == "not-installed", status == "config-files":
		return "", false
	case status == "installed":
		return full, true
	}
	return "", true
}

func (a apt) sources() ([]sourceFile, error) {
	lists, listErr := readSources(parseOneLine, a.machine.Path("/etc/apt/sources.list"), a.machine.Path("/etc/apt/sources.list.d/*.list"))
	deb822, err := readSources(parseDeb822, a.machine.Path("/etc/apt/sources.list.d/*.sources"))
	return append(lists, deb822...), errors.Join(listErr, err)
}

// halfDone matches the lines of packages that are half-installed, unpacked or half-configured.
var halfDone = regexp.MustCompile(`(?m)^.[HUF]. (\S+)$`)

func (a apt) unfinished(ctx context.Context) (names []string, err error) {
	states, err := a.machine.Query(ctx, "dpkg-query", "--show", "--showformat=${db:Status-Abbrev} ${Package}\n")
	for _, match := range halfDone.FindAllStringSubmatch(states, -1) {
		names = append(names, match[1])
	}
	if names == nil {
		return nil, err
	}
	// Every install passes through those states.
	switch lock, err := system.TryRecordLock(a.machine.Path(DpkgFrontendLock)); {
	case lock != nil:
		return names, lock.Close()
	case err == nil: // Another holds the lock, and is at work.
		return nil, nil
	}
	return names, nil
}

func aptConfig(directory string) string { return filepath.Join(directory, "apt.conf") }

func (a apt) configure(directory string, files []sourceFile) error {
	// apt downloads as the user _apt, who must be able to reach both partial directories.
	return errors.Join(
		os.Chmod(directory, 0o711),
		os.MkdirAll(filepath.Join(directory, "lists/partial"), 0o755),
		os.MkdirAll(filepath.Join(directory, "cache/archives/partial"), 0o755),
		os.WriteFile(aptConfig(directory), fmt.Appendf(nil, privateConfig, directory), 0o600),
		copySources(files, filepath.Join(directory, "sources")),
	)
}

func (a apt) offers(ctx context.Context, directory string, names []string) ([]offer, error) {
	updateErr := a.update(ctx, directory)
	table, err := a.machine.Query(ctx, "apt-cache", append([]string{"--config-file", aptConfig(directory), "madison"}, names...)...)
	return parseMadison(table), cmp.Or(updateErr, err)
}

func (a apt) update(ctx context.Context, directory string) error {
	output, err := a.run(ctx, "apt-get", "--config-file", aptConfig(directory), "-qq", "update")
	// An unreachable server is only a warning to apt, which then exits 0.
	if complaint := aptComplaint(output); complaint != "" {
		return errors.New(complaint)
	}
	return err
}

// aptComplaint is apt's first warning or error, which names the cause; the rest follow from it.
func aptComplaint(output string) string {
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "E: ") || strings.HasPrefix(line, "W: ") {
			return strings.Join(strings.Fields(line[3:]), " ")
		}
	}
	return ""
}

// parseMadison reads lines such as "kubeadm | 1.34.3-1.1 | https://example.com/deb  Packages".
func parseMadison(table string) []offer {
	var offers []offer
	for line := range strings.Lines(table) {
		if cells := strings.Split(line, "|"); len(cells) == 3 && strings.HasSuffix(strings.TrimSpace(cells[2]), "Packages") {
			offers = append(offers, offer{name: strings.TrimSpace(cells[0]), full: strings.TrimSpace(cells[1])})
		}
	}
	return offers
}

func (a apt) refresh(ctx context.Context, directory string) {
	if err := a.update(ctx, directory); err != nil {
		a.machine.Logf("going on, though some repositories could not be read: %v", err)
	}
}

func installArguments(directory string, offers []offer) []string {
	args := []string{
		"--config-file", aptConfig(directory), "-q", "install", "--yes", "--no-remove", "--no-install-recommends",
		// A failed run can leave kubeadm ahead of the next target.
		"--allow-downgrades",
		"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=0",
	}
	for _, offer := range offers {
		args = append(args, offer.name+"="+offer.full)
	}
	return args
}

var unmetDependency = regexp.MustCompile(`(?m)^ .*\b(Depends|PreDepends|Breaks|Conflicts): .*$`)

// download passes over the holds of the packages that it names, as their install will. Any other hold stands.
func (a apt) download(ctx context.Context, directory string, offers []offer, _ bool) error {
	output, err := a.machine.Run(ctx, "apt-get", append(installArguments(directory, offers), "--download-only", "--allow-change-held-packages", "-o", "Debug::NoLocking=true")...)
	if unmet := unmetDependency.FindAllString(output, -1); err != nil && unmet != nil {
		return fmt.Errorf("a dependency is missing or on hold; install or unhold it: %s", strings.Join(strings.Fields(strings.Join(unmet, "; ")), " "))
	}
	if err != nil {
		return fmt.Errorf("downloading the packages: %s", cmp.Or(aptComplaint(output), err.Error()))
	}
	return nil
}

func (a apt) archive(directory, name string) string {
	return filepath.Join(directory, "cache/archives", name+"_*.deb")
}

func (a apt) unpack(ctx context.Context, archive, into string) error {
	_, err := a.machine.Query(ctx, "dpkg-deb", "--extract", archive, into)
	return err
}

func (a apt) install(ctx context.Context, directory string, offers []offer) (err error) {
	args := installArguments(directory, offers)
	defer func() { err = errors.Join(err, a.restoreHolds(ctx)) }()
	if err := a.liftHolds(ctx, offers); err != nil {
		return err
	}
	output, err := a.run(ctx, "apt-get", args...)
	if err == nil || !strings.Contains(output, "dpkg was interrupted") {
		return err
	}
	if _, err := a.run(ctx, "dpkg", "--force-confdef", "--force-confold", "--configure", "--pending"); err != nil {
		return err
	}
	_, err = a.run(ctx, "apt-get", args...)
	return err
}

func (a apt) liftHolds(ctx context.Context, offers []offer) error {
	output, err := a.machine.Query(ctx, "apt-mark", "showhold")
	if err != nil {
		return err
	}
	held := slices.DeleteFunc(strings.Fields(output), func(name string) bool {
		return !slices.ContainsFunc(offers, func(o offer) bool { return o.name == name })
	})
	if len(held) == 0 {
		return nil
	}
	owed, err := a.owedHolds()
	if err != nil {
		return err
	}
	if err := system.WriteFile(a.machine.Path(liftedHolds), []byte(strings.Join(append(owed, held...), "\n")), 0o600); err != nil {
		return fmt.Errorf("recording the holds: %w", err)
	}
	_, err = a.run(ctx, "apt-mark", append([]string{"unhold"}, held...)...)
	return err
}

func (a apt) restoreHolds(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	owed, err := a.owedHolds()
	if err != nil || len(owed) == 0 {
		return err
	}
	if _, err := a.run(ctx, "apt-mark", append([]string{"hold"}, owed...)...); err != nil {
		return fmt.Errorf("restoring the hold on %s: %w", strings.Join(owed, ", "), err)
	}
	return os.Remove(a.machine.Path(liftedHolds))
}

func (a apt) owedHolds() ([]string, error) {
	data, err := os.ReadFile(a.machine.Path(liftedHolds))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(data)))), err
}
