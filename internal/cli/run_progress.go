package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runclient"
)

// followRun prints a line for each change until the run settles, then its status, and returns its exit code.
func (a *app) followRun(ctx context.Context, run *v1alpha1.ClusterUpgrade) error {
	text, last := &liveWriter{out: a.textOut()}, ""
	notify := func(line string) { printTimedLine(text, printable(line)) }
	err := runclient.Follow(ctx, a.client, run, notify, func(run *v1alpha1.ClusterUpgrade) {
		if line := progressLine(text, run, time.Now()); line != last && !runclient.Settled(run) {
			printTimedLine(text, line)
			last = line
		}
		if status := run.Status; status.Since != nil {
			text.setFooter(status.Since.Time, fmt.Sprintf("%s. Ctrl-C stops following, not the run.", status.Reason))
		}
	})
	text.removeFooter()
	if ctx.Err() != nil {
		fmt.Fprintf(a.errOut, "\nStopped following. The run goes on in the cluster.\n"+
			"  follow it:  nodegate status --watch %[1]s\n  stop it:    nodegate pause %[1]s, or nodegate abort %[1]s\n", run.Name)
		return exitError
	} else if err != nil {
		return err
	}
	fmt.Fprintln(text)
	describeRun(text, run, time.Now())
	return cmp.Or(a.printRun(run), runExit(run))
}

func runExit(run *v1alpha1.ClusterUpgrade) error {
	switch {
	case run.Status.Phase == v1alpha1.PhaseSucceeded:
		return nil
	case run.Status.Reason == v1alpha1.ReasonPreflightFailed:
		return exitBlocked
	}
	return exitError
}

func progressLine(out io.Writer, run *v1alpha1.ClusterUpgrade, now time.Time) string {
	status := run.Status
	if status.Phase == "" {
		return runclient.Unanswered(run, now)
	}
	reason := paint(out, phaseColour(status.Phase), fmt.Sprintf("%-16s", printable(string(status.Reason))))
	line := fmt.Sprintf("%-7s %s %s", printable(status.Progress), reason, printable(status.Message))
	if status.AwaitingApproval != "" || status.Phase == v1alpha1.PhasePaused {
		line += "  (to go on: nodegate resume " + run.Name + ")"
	}
	return line
}
