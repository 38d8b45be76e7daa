package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/runclient"
)

func newStatusCommand(a *app) *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [RUN]",
		Short: "Show what is under way, what it waits for, and what to type next",
		Long: `Show what a run is doing, what it waits for and since when, and what to type next.

With no name it shows the runs that have not ended, or else the last one. It also shows who holds
which node, who waits or is refused, freezes and overrides, pending reboots and the schedules.
-o then prints the runs, schedules and requests as a List.
With --watch it exits as nodegate upgrade does.`,
		Example: `  nodegate status
  nodegate status --watch
  nodegate status v1-34-3 -o yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeByPosition(a.runNames(runclient.Runs.WithoutPlans)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.status(cmd.Context(), strings.Join(args, ""), watch)
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Follow the run until it ends or fails")
	return a.withOutputFlag(cmd)
}

func (a *app) status(ctx context.Context, name string, watch bool) error {
	runs, err := a.connectToRuns(ctx)
	isOverview := name == "" && !watch
	if isOverview && errors.Is(err, runclient.ErrNotInstalled) {
		return a.overviewWithoutRuns(ctx, err)
	} else if err != nil {
		return err
	}
	if isOverview {
		return a.overview(ctx, runs.Current())
	}
	run, err := runs.Choose(name, runs.Current())
	if err != nil {
		return err
	}
	a.warnOfOutage(ctx, run)
	switch {
	case watch:
		return a.followRun(ctx, run)
	case a.output != formatText:
		return a.printRun(run)
	}
	describeRun(a.out, run, time.Now())
	return nil
}

// overviewWithoutRuns is for an install with the webhook alone.
func (a *app) overviewWithoutRuns(ctx context.Context, notInstalled error) error {
	if _, err := admission.ReadPublished(ctx, a.clientset, a.namespace()); err != nil {
		return notInstalled
	}
	if a.output != formatText {
		return a.print(overviewList(nil, nil, nil))
	}
	fmt.Fprintln(a.out, "This install has the webhook alone, so there are no runs.")
	a.printNodes(ctx, nil, nil, time.Now())
	return nil
}

func (a *app) overview(ctx context.Context, runs runclient.Runs) error {
	var schedules v1alpha1.UpgradeScheduleList
	if err := a.client.List(ctx, &schedules); err != nil {
		// The runs are what was asked for.
		a.warn("listing schedules: " + err.Error())
	}
	requests, err := runclient.ListRequests(ctx, a.client)
	if err != nil {
		a.warn(err.Error())
	}
	if a.output != formatText {
		return a.print(overviewList(runs, schedules.Items, requests))
	}
	now := time.Now()
	switch {
	case len(runs) == 0:
		fmt.Fprintln(a.out, "No run is under way. Forecast one with: nodegate plan --to VERSION")
	case runs[0].Status.Phase.Ended():
		fmt.Fprintln(a.out, "No run is under way. The last one:")
	}
	for i := range runs {
		if i > 0 {
			fmt.Fprintln(a.out)
		}
		describeRun(a.out, &runs[i], now)
	}
	a.printNodes(ctx, requests, schedules.Items, now)
	return printSchedules(a.out, schedules.Items, now)
}

type objectList struct {
	metav1.TypeMeta
	Items []client.Object `json:"items"`
}

func overviewList(runs runclient.Runs, schedules []v1alpha1.UpgradeSchedule, requests []*v1alpha1.NodeRequest) objectList {
	list := objectList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []client.Object{}}
	for i := range runs {
		list.Items = append(list.Items, forExport(&runs[i], "ClusterUpgrade"))
	}
	for i := range schedules {
		list.Items = append(list.Items, forExport(&schedules[i], "UpgradeSchedule"))
	}
	for _, request := range requests {
		list.Items = append(list.Items, forExport(request, "NodeRequest"))
	}
	return list
}

func printSchedules(out io.Writer, schedules []v1alpha1.UpgradeSchedule, now time.Time) error {
	if len(schedules) == 0 {
		return nil
	}
	rows := [][]string{{"SCHEDULE", "MODE", "NEXT", "AVAILABLE", "LAST RESULT"}}
	for i := range schedules {
		schedule := &schedules[i]
		next, result := "-", "No controller has answered."
		if at := schedule.Status.NextScheduleTime; at != nil {
			next = "in " + roughDuration(at.Sub(now))
		}
		if ready := meta.FindStatusCondition(schedule.Status.Conditions, v1alpha1.ReadyCondition); ready != nil {
			result = ready.Message
		}
		rows = append(rows, []string{schedule.Name, string(schedule.Spec.Mode), next, cmp.Or(schedule.Status.Available, "-"), result})
	}
	fmt.Fprintln(out)
	return printTable(out, rows)
}

// followRun prints a line for each change until the run settles, then its status, and returns its exit code.
func (a *app) followRun(ctx context.Context, run *v1alpha1.ClusterUpgrade) error {
	text, last := &liveWriter{out: a.textOut()}, ""
	notify := func(line string) { printTimedLine(text, printable(line)) }
	tellOfOutage := a.outageTeller(ctx, notify)
	err := runclient.Follow(ctx, a.client, run, notify, func(run *v1alpha1.ClusterUpgrade) error {
		if line := progressLine(text, run, time.Now()); line != last && !runclient.Settled(run) {
			printTimedLine(text, line)
			last = line
		}
		tellOfOutage()
		if status := run.Status; status.Since != nil {
			text.setFooter(status.Since.Time, fmt.Sprintf("%s. Ctrl-C stops following, not the run.", status.Reason))
		}
		return nil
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
