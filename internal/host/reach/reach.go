// Package reach takes a task from a pod to a node, by one of two ways, and brings
// back its log and its report.
//
// Both ways end in "nodegate host attach" on the node, with the task on its standard
// input, the log on its standard error and the report on its standard output. No
// part of a task is ever on a command line.
package reach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

// silenceTimeout is how long past the task's timeout we wait for a node that has gone silent.
const silenceTimeout = 10 * time.Minute

// permanentError marks an error that trying again will not mend.
type permanentError struct{ error }

// Run does a task and copies its log to log. An error means that touch was lost: the
// work may be going on, and running the same task again will find out.
func Run(ctx context.Context, task host.Task, sshDirectory string, log io.Writer) (host.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, task.Timeout.Duration+silenceTimeout)
	defer cancel()

	var answer string
	var err error
	if task.SSH != nil {
		answer, err = overSSH(ctx, task, sshDirectory, log)
	} else {
		answer, err = fromPod(ctx, task, log)
	}
	// A node on its way down or up refuses logins, and may even show another host key.
	mayBeRebooting := task.SSH != nil && task.Reboot != nil
	if _, ok := errors.AsType[permanentError](err); ok && !mayBeRebooting {
		return host.Report{Error: err.Error()}, nil
	}
	// A whole report stands, even if the connection broke just after it.
	report, parseErr := host.ParseReport(lastLine(answer))
	if parseErr == nil {
		return report, nil
	}
	return host.Report{}, fmt.Errorf("lost touch with the node: %w", cmp.Or(err, parseErr))
}

// lastLine passes over whatever a login script prints.
func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return output[strings.LastIndexByte(output, '\n')+1:]
}

// nodeRoot is the node's file system, with all its mounts, to a privileged pod with hostPID.
const nodeRoot = "/proc/1/root"

// fromPod runs this program again with the node's root as its own. That is enough
// to reach systemd, and needs neither a mount nor a tool in the image.
func fromPod(ctx context.Context, task host.Task, log io.Writer) (string, error) {
	if _, err := os.Stat(nodeRoot + "/run/systemd/system"); err != nil {
		return "", permanentError{fmt.Errorf("the node must run systemd, and the pod be privileged, as root, with hostPID: %w", err)}
	}
	cmd := exec.CommandContext(ctx, system.Self, "host", "attach")
	system.Chroot(cmd, nodeRoot)
	cmd.Env = []string{}
	cmd.Stdin, cmd.Stderr = strings.NewReader(task.Encode()), log
	answer, err := cmd.Output()
	return string(answer), err
}
