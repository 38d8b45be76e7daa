// Package system is the on-node program's only way to a node's files and programs.
//
// A [Machine] looks for both under one root, which a test can point at a directory.
// The functions beside it take real paths, and write, lock and measure files.
package system

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/sleep"
)

// Machine is the node that the program runs on.
type Machine struct {
	// Root is "/" on a node. Files and programs alike are looked for under it alone,
	// so a test that names a directory cannot reach the real apt or systemctl.
	Root string
	// Log receives what is done, and the output of the programs that do it.
	Log io.Writer
	// Sleep waits, unless the context ends first.
	Sleep func(context.Context, time.Duration) error

	discarded []string
}

// Local is the machine that this process runs on.
func Local(log io.Writer) Machine {
	return Machine{Root: "/", Log: log, Sleep: sleep.For}
}

// Path is where the node's file of that name is.
func (m Machine) Path(name ...string) string {
	return filepath.Join(append([]string{m.Root}, name...)...)
}

// Exists is whether the node has a file or directory of that name.
func (m Machine) Exists(name string) bool {
	_, err := os.Stat(m.Path(name))
	return err == nil
}

// Logf writes one line to the log.
func (m Machine) Logf(format string, args ...any) {
	fmt.Fprintf(m.Log, "%s %s\n", time.Now().UTC().Format(time.RFC3339), fmt.Sprintf(format, args...))
}

// BootID is what the kubelet reports as the Node's boot ID.
func (m Machine) BootID() (string, error) {
	data, err := os.ReadFile(m.Path("/proc/sys/kernel/random/boot_id"))
	if err != nil {
		return "", fmt.Errorf("reading the boot ID: %w", err)
	}
	return strings.TrimSpace(string(data)), nil
}

const (
	searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// stopGrace is how long a program has between SIGTERM and SIGKILL.
	stopGrace = 30 * time.Second
)

// environment makes programs unattended, and their messages ones that we can read.
var environment = []string{
	"PATH=" + searchPath,
	"HOME=/root",
	"LC_ALL=C",
	"DEBIAN_FRONTEND=noninteractive",
	// Ubuntu's apt hook would restart unrelated services, the runtime among them.
	"NEEDRESTART_SUSPEND=1",
}

// Has is whether a program is installed.
func (m Machine) Has(program string) bool {
	_, err := m.find(program)
	return err == nil
}

// ResolvesTo is whether a program's name or path leads to that file.
func (m Machine) ResolvesTo(program, file string) bool {
	path, _ := m.find(program) // No program, no file.
	found, foundErr := os.Stat(path)
	wanted, err := os.Stat(m.Path(file))
	return foundErr == nil && err == nil && os.SameFile(found, wanted)
}

// Run runs a program with no shell. Its output goes to the log as it comes, and
// is returned too.
func (m Machine) Run(ctx context.Context, program string, args ...string) (string, error) {
	m.Logf("+ %s", strings.Join(append([]string{program}, args...), " "))
	var output bytes.Buffer
	both := io.MultiWriter(&output, m.Log)
	err := m.run(ctx, program, args, both, both)
	return output.String(), err
}

// Query runs a program for its standard output, and logs nothing. An error
// includes what the program complained of.
func (m Machine) Query(ctx context.Context, program string, args ...string) (string, error) {
	stdout, stderr, err := m.Capture(ctx, program, args...)
	if complaint := strings.Join(strings.Fields(stderr), " "); err != nil && complaint != "" {
		err = fmt.Errorf("%w: %s", err, complaint)
	}
	return stdout, err
}

// Capture runs a program for both of its outputs, and logs nothing.
func (m Machine) Capture(ctx context.Context, program string, args ...string) (stdout, stderr string, err error) {
	var output, complaints bytes.Buffer
	err = m.run(ctx, program, args, &output, &complaints)
	return output.String(), complaints.String(), err
}

// Discarding is the same machine, on which whatever a program writes under the directories is lost when it ends.
func (m Machine) Discarding(directories ...string) Machine {
	m.discarded = directories
	return m
}

// discardScript lays memory over each directory before "--", in a mount namespace of its own, and runs the rest.
// An overlay hides the mounts below it, so each of those gets its own, or is bound read-only if it is a file.
const discardScript = `mount -t tmpfs tmpfs /dev/shm
overlay() {
	layers=$(mktemp -d /dev/shm/XXXXXX)
	mkdir "$layers/upper" "$layers/work"
	mount -t overlay -o "lowerdir=$1,upperdir=$layers/upper,workdir=$layers/work" overlay "$2"
}
while [ "$1" != -- ]; do
	real=/dev/shm/real$#
	mkdir "$real"
	mount --rbind "$1" "$real"
	overlay "$real" "$1"
	findmnt --list --noheadings --output TARGET --submounts "$real" | sort -u | while read -r mount; do
		below=${mount#"$real"}
		case $below in
		"" | /pods/* | /plugins/*) ;;
		*) if [ -d "$mount" ]; then overlay "$mount" "$1$below"; else mount --bind -o ro "$mount" "$1$below"; fi ;;
		esac
	done
	shift
done
shift
exec "$@"`

// ExitCode is the code with which the program behind err exited, or -1 if it did not.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

func (m Machine) run(ctx context.Context, program string, args []string, stdout, stderr io.Writer) error {
	path, err := m.find(program)
	if err == nil && m.discarded != nil {
		args = slices.Concat([]string{"--mount", "sh", "-ec", discardScript, "sh"}, m.discarded, []string{"--", path}, args)
		path, err = m.find("unshare")
	}
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), environment...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.WaitDelay = stopGrace
	stopAsGroup(cmd)

	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // A daemon that it started kept the pipe open.
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w", program, context.Cause(ctx))
	default:
		return fmt.Errorf("%s: %w", program, err)
	}
}

func (m Machine) find(program string) (string, error) {
	if filepath.IsAbs(program) {
		return exec.LookPath(m.Path(program))
	}
	for _, directory := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(m.Path(directory, program)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed in %s", program, searchPath)
}
