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

const optionalRunHelp = "\n\nRUN may be left out when only one run has not ended."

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

// plainRunCommand completes a command whose only argument is the run.
func (a *app) plainRunCommand(command runstate.Command, cmd *cobra.Command) *cobra.Command {
	var output format
	output.addFlag(cmd)
	cmd.Long += optionalRunHelp
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = completeInTurn(a.runNames(runList.unfinished))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, runs, err := a.connectToRuns(cmd.Context())
		if err != nil {
			return err
		}
		return a.giveCommand(cmd.Context(), c, runs, strings.Join(args, ""), command, output)
	}
	return cmd
}

func newRetryCommand(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "retry [RUN] [NODE]",
		Short: "Repeat the step that failed, or take a skipped node back",
		Long: `Repeat the step that failed, or a drain that timed out. With NODE, stop skipping that node.
A run that failed only because of skipped nodes takes them all back.` + optionalRunHelp,
		Example:           "  nodegate retry\n  nodegate retry v1-34-3 worker-3",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeInTurn(a.runNames(runList.unfinished), a.nodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, runs, err := a.connectToRuns(cmd.Context())
			if err != nil {
				return err
			}
			name, node := runs.runAndNode(args)
			return a.giveCommand(cmd.Context(), c, runs, name, runstate.Retry(node), output)
		},
	}
	output.addFlag(cmd)
	return cmd
}

func newSkipCommand(a *app) *cobra.Command {
	var output format
	var reason string
	cmd := &cobra.Command{
		Use:   "skip [RUN] NODE --reason TEXT",
		Short: "Pass over a node and go on with the others",
		Long: `Pass over a node and go on with the others. The run does not succeed until that node
is finished, by hand or after nodegate retry. If it fails verification, it stays cordoned.
A lost node stops filling the budget, also after its run was aborted.` + optionalRunHelp,
		Example:           `  nodegate skip v1-34-3 worker-3 --reason "Longhorn is rebuilding"`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeInTurn(a.runNames(runList.unfinished), a.nodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("say why the node is skipped, with --reason")
			}
			ctx, node := cmd.Context(), args[len(args)-1]
			c, runs, err := a.connectToRuns(ctx)
			if err != nil {
				return err
			}
			// A command needs no right to read nodes, so only a clear "not found" counts.
			gone := apierrors.IsNotFound(c.Get(ctx, client.ObjectKey{Name: node}, &corev1.Node{}))
			return a.giveCommand(ctx, c, runs, strings.Join(args[:len(args)-1], ""), runstate.Skip(node, reason, gone), output)
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why the node is skipped")
	output.addFlag(cmd)
	return cmd
}

func (a *app) giveCommand(ctx context.Context, c client.Client, runs runList, name string, command runstate.Command, output format) error {
	chosen, err := runs.choose(name, runs.unfinished())
	if err != nil {
		return err
	}
	run, outcome, err := runclient.Give(ctx, c, chosen.Name, command)
	if err != nil {
		return err
	}
	if output != formatText {
		return printRun(a, output, run)
	}
	fmt.Fprintf(a.out, "clusterupgrade.nodegate.dev/%s %s\n", run.Name, printable(outcome))
	return nil
}
