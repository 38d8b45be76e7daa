// Package reach takes a task from a pod to a node, by one of two ways, and brings
// back its log and its report.
//
// Both ways end in "nodegate host attach" on the node, with the task on its standard
// input, the log on its standard error and the report on its standard output. No
// part of a task is ever on a command line.
package reach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/host"
)

// patience is how long past the task's timeout we wait for a node that has gone silent.
const patience = 10 * time.Minute

// permanentError marks an error that trying again will not mend.
type permanentError struct{ error }

// Run does a task and copies its log to log. An error means that touch was lost: the
// work may be going on, and running the same task again will find out.
func Run(ctx context.Context, task host.Task, sshDirectory string, log io.Writer) (host.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, task.Timeout.Duration+patience)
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
	if err == nil {
		err = parseErr
	}
	return host.Report{}, fmt.Errorf("lost touch with the node: %w", err)
}

// lastLine passes over whatever a login script prints.
func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return output[strings.LastIndexByte(output, '\n')+1:]
}
