package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/runstate"
)

func newRunCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		a.plainRunCommand(runstate.Pause, &cobra.Command{
			Use:     "pause [RUN]",
			Short:   "Stop a run at the next safe point",
			Long:    "Stop a run at the next safe point. Nodes whose host is untouched are put back; the others are finished.",
			Example: "  nodegate pause\n  nodegate pause v1-34-3",
		}),
		a.plainRunCommand(runstate.Resume, &cobra.Command{
			Use:     "resume [RUN]",
			Short:   "Let a paused run go on, or give the approval that it waits for",
			Long:    "Let a paused run go on, and give the approval that it waits for, if any.",
			Example: "  nodegate resume\n  nodegate resume v1-34-3",
		}),
		newRetryCommand(a),
		newSkipCommand(a),
		a.plainRunCommand(runstate.Abort, &cobra.Command{
			Use:   "abort [RUN]",
			Short: "End a run for good and undo what it set",
			Long: `End a run as soon as no command is running on a host, and undo what it set.
Upgraded nodes stay upgraded, and a node that fails verification stays cordoned.
An abort cannot be taken back, but a new run picks up from there.`,
			Example: "  nodegate abort\n  nodegate abort v1-34-3",
		}),
	}
}

// commandReader reads from the arguments which run is meant, if they say, and what it is told.
type commandReader func(ctx context.Context, runs runclient.Runs, args []string) (name string, command runstate.Command)

// runCommand completes a command that edits the spec of a run.
func (a *app) runCommand(cmd *cobra.Command, read commandReader) *cobra.Command {
	cmd.Long += "\n\nRUN may be left out when only one run has not ended."
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.giveCommand(cmd.Context(), args, read) }
	return a.withOutputFlag(cmd)
}

// plainRunCommand is runCommand where the only argument is the run.
func (a *app) plainRunCommand(command runstate.Command, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = completeByPosition(a.runNames(runclient.Runs.Unfinished))
	return a.runCommand(cmd, func(_ context.Context, _ runclient.Runs, args []string) (string, runstate.Command) {
		return strings.Join(args, ""), command
	})
}

func (a *app) giveCommand(ctx context.Context, args []string, read commandReader) error {
	runs, err := a.connectToRuns(ctx)
	if err != nil {
		return err
	}
	name, command := read(ctx, runs, args)
	chosen, err := runs.Choose(name, runs.Unfinished())
	if err != nil {
		return err
	}
	run, outcome, err := runclient.Give(ctx, a.client, chosen.Name, command)
	if err != nil {
		return err
	}
	if a.output == formatText {
		fmt.Fprintf(a.out, "clusterupgrade.nodegate.dev/%s %s\n", run.Name, printable(outcome))
	}
	return a.printRun(run)
}

func newRetryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry [RUN] [NODE]",
		Short: "Repeat the step that failed, or take a skipped node back",
		Long: `Repeat the step that failed, or a drain that timed out. With NODE, stop skipping that node.
A run that failed only because of skipped nodes takes them all back.`,
		Example:           "  nodegate retry\n  nodegate retry v1-34-3 worker-3",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeByPosition(a.runNames(runclient.Runs.Unfinished), a.nodeNames),
	}
	return a.runCommand(cmd, func(_ context.Context, runs runclient.Runs, args []string) (string, runstate.Command) {
		name, node := runAndNode(runs, args)
		return name, runstate.Retry(node)
	})
}

func newSkipCommand(a *app) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "skip [RUN] NODE --reason TEXT",
		Short: "Pass over a node and go on with the others",
		Long: `Pass over a node and go on with the others. The run does not succeed until that node
is finished, after nodegate retry. An upgrade by hand counts too, but a reboot by hand does not.
If it fails verification, it stays cordoned. A lost node stops filling the budget,
also after its run was aborted.`,
		Example:           `  nodegate skip v1-34-3 worker-3 --reason "Longhorn is rebuilding"`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeByPosition(a.runNames(runclient.Runs.Unfinished), a.nodeNames),
		PreRunE: func(*cobra.Command, []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("say why the node is skipped, with --reason")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why the node is skipped")
	return a.runCommand(cmd, func(ctx context.Context, _ runclient.Runs, args []string) (string, runstate.Command) {
		name, node := optionalRunAndNode(args)
		// A command needs no right to read nodes, so only a clear "not found" counts.
		gone := apierrors.IsNotFound(a.client.Get(ctx, client.ObjectKey{Name: node}, &corev1.Node{}))
		return name, runstate.Skip(node, reason, gone)
	})
}
