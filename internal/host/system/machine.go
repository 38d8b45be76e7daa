// Package system is the on-node program's only way to a node's files and programs.
package system

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
