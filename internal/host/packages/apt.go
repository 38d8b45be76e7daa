package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	// liftedHolds lists the holds that we owe the node, in case we die before restoring them.
	liftedHolds = host.StateDirectory + "/lifted-holds"
	// restoreTimeout is the time for restoring holds, after the task's own has run out.
	restoreTimeout = time.Minute

	// scratchConfig keeps an update inside one directory. The hooks that it clears
	// write time stamps and caches, and wake other tools.
	scratchConfig = `Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "%[1]s/sources";
Dir::State::Lists "%[1]s/lists";
Dir::Cache "%[1]s/cache";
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

func (a apt) offers(ctx context.Context, scratch string, files []sourceFile, names []string) ([]offer, error) {
	config := filepath.Join(scratch, "apt.conf")
	if err := errors.Join(
		os.Chmod(scratch, 0o711),                                    //nolint:gosec // apt downloads as the user _apt,
		os.MkdirAll(filepath.Join(scratch, "lists/partial"), 0o755), //nolint:gosec // who must get this far.
		os.Mkdir(filepath.Join(scratch, "cache"), 0o700),
		os.WriteFile(config, fmt.Appendf(nil, scratchConfig, scratch), 0o600),
		copySources(files, filepath.Join(scratch, "sources")),
	); err != nil {
		return nil, err
	}
	output, updateErr := a.run(ctx, "apt-get", "--config-file", config, "-qq", "update")
	// An unreachable server is only a warning to apt, which then exits 0.
	if complaint := aptComplaint(output); complaint != "" {
		updateErr = errors.New(complaint)
	}
	table, err := a.machine.Query(ctx, "apt-cache", append([]string{"--config-file", config, "madison"}, names...)...)
	return parseMadison(table), cmp.Or(updateErr, err)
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

func (a apt) refresh(ctx context.Context) error {
	// Ours has just been read. Someone else's broken repository must not stop the upgrade.
	if _, err := a.run(ctx, "apt-get", "-q", "update"); err != nil {
		if ctx.Err() != nil {
			return err
		}
		a.machine.Logf("going on, though some repositories could not be read: %v", err)
	}
	return nil
}

func (a apt) install(ctx context.Context, offers []offer) (err error) {
	args := []string{
		"-q", "install", "--yes", "--no-remove", "--no-install-recommends",
		// A failed run can leave kubeadm ahead of the next target.
		"--allow-downgrades",
		"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=0",
	}
	for _, offer := range offers {
		args = append(args, offer.name+"="+offer.full)
	}

	defer func() { err = errors.Join(err, a.restoreHolds(ctx)) }()
	if err := a.liftHolds(ctx, offers); err != nil {
		return err
	}
	output, err := a.run(ctx, "apt-get", args...)
	if err != nil && strings.Contains(output, "dpkg was interrupted") {
		if _, err = a.run(ctx, "dpkg", "--force-confdef", "--force-confold", "--configure", "--pending"); err == nil {
			_, err = a.run(ctx, "apt-get", args...)
		}
	}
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
