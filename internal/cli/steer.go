package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

const optionalRunHelp = "\n\nRUN may be left out when only one run has not ended."

// steering edits the spec of a run, and says what will come of it.
type steering func(run *v1alpha1.ClusterUpgrade) (string, error)

func newSteerCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		a.steerCommand(pauseRun, &cobra.Command{
			Use:     "pause [RUN]",
			Short:   "Stop a run at the next safe point",
			Long:    "Stop a run at the next safe point. Nodes whose host is untouched are put back; the others are finished.",
			Example: "  nodegate pause\n  nodegate pause v1-34-3",
		}),
		a.steerCommand(resumeRun, &cobra.Command{
			Use:     "resume [RUN]",
			Short:   "Let a paused run go on, or give the approval that it waits for",
			Long:    "Let a paused run go on, and give the approval that it waits for, if any.",
			Example: "  nodegate resume\n  nodegate resume v1-34-3",
		}),
		newRetryCommand(a),
		newSkipCommand(a),
		a.steerCommand(abortRun, &cobra.Command{
			Use:   "abort [RUN]",
			Short: "End a run for good and undo what it set",
			Long: `End a run as soon as no command is running on a host, and undo what it set.
Upgraded nodes stay upgraded, and a node that fails verification stays cordoned.
An abort cannot be taken back, but a new run picks up from there.`,
			Example: "  nodegate abort\n  nodegate abort v1-34-3",
		}),
	}
}

// steerCommand completes a command whose only argument is the run.
func (a *app) steerCommand(edit steering, cmd *cobra.Command) *cobra.Command {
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
		return a.steer(cmd.Context(), c, runs, strings.Join(args, ""), edit, output)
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
			return a.steer(cmd.Context(), c, runs, name, retryRun(node), output)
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
			// Steering a run needs no right to read nodes, so only a clear "not found" counts.
			gone := apierrors.IsNotFound(c.Get(ctx, client.ObjectKey{Name: node}, &corev1.Node{}))
			return a.steer(ctx, c, runs, strings.Join(args[:len(args)-1], ""), skipNode(node, reason, gone), output)
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why the node is skipped")
	output.addFlag(cmd)
	return cmd
}

// The controller writes the status often, and each write is a conflict for us.
var steerBackoff = wait.Backoff{Steps: 20, Duration: 20 * time.Millisecond, Factor: 1.2, Jitter: 1}

// steer applies edit under an optimistic lock, so that it approves or retries only what it saw.
func (a *app) steer(ctx context.Context, c client.Client, runs runList, name string, edit steering, output format) error {
	chosen, err := runs.choose(name, runs.unfinished())
	if err != nil {
		return err
	}
	var run *v1alpha1.ClusterUpgrade
	var outcome string
	err = retry.RetryOnConflict(steerBackoff, func() (err error) {
		run = &v1alpha1.ClusterUpgrade{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(chosen), run); err != nil {
			return err
		}
		before := run.DeepCopy()
		outcome, err = edit(run)
		if run.Status.Phase.Ended() && !skipsLost(before, run) {
			return fmt.Errorf("it has already ended as %s", run.Status.Phase)
		}
		if err != nil {
			return err
		}
		return c.Patch(ctx, run, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil {
		return fmt.Errorf("run %s: %w", chosen.Name, err)
	}
	if output != formatText {
		return printRun(a, output, run)
	}
	fmt.Fprintf(a.out, "clusterupgrade.nodegate.dev/%s %s\n", run.Name, printable(outcome))
	return nil
}

// skipsLost is the one edit that means something to an ended run: a node that it lost stops filling the budget.
func skipsLost(before, after *v1alpha1.ClusterUpgrade) bool {
	skips := after.Spec.Skip
	return len(skips) > len(before.Spec.Skip) && isAnsweredFor(&after.Status, skips[len(skips)-1].Node)
}

func isAnsweredFor(status *v1alpha1.ClusterUpgradeStatus, node string) bool {
	return slices.Contains(status.ControlPlane, node) || slices.Contains(status.Unwell, node) ||
		slices.ContainsFunc(status.Unverified, func(left v1alpha1.ActiveNode) bool { return left.Name == node })
}

func pauseRun(run *v1alpha1.ClusterUpgrade) (string, error) {
	run.Spec.Paused = true
	return "paused: it stops at the next safe point", nil
}

func abortRun(run *v1alpha1.ClusterUpgrade) (string, error) {
	run.Spec.Abort = true
	return "aborted: it ends once no command is running on a host", nil
}

func resumeRun(run *v1alpha1.ClusterUpgrade) (string, error) {
	var done []string
	if run.Spec.Paused {
		run.Spec.Paused = false
		done = append(done, "resumed")
	}
	if approval := run.Status.AwaitingApproval; approval != "" && !slices.Contains(run.Spec.Approved, approval) {
		run.Spec.Approved = append(run.Spec.Approved, approval)
		done = append(done, "approved: "+approval)
	}
	switch {
	case len(done) > 0:
		return strings.Join(done, " and "), nil
	case run.Status.Phase == v1alpha1.PhaseFailed:
		return "", errors.New("it is not paused but has failed: use nodegate retry")
	}
	return "unchanged: it is neither paused nor waiting for an approval", nil
}

func retryRun(node string) steering {
	return func(run *v1alpha1.ClusterUpgrade) (string, error) {
		spec, status := &run.Spec, &run.Status
		skipped := len(spec.Skip)
		spec.Skip = slices.DeleteFunc(spec.Skip, func(skip v1alpha1.SkippedNode) bool {
			return skip.Node == node || node == "" && status.Reason == v1alpha1.ReasonNodesSkipped
		})
		takenBack := len(spec.Skip) < skipped
		stuck := status.Phase == v1alpha1.PhaseFailed || status.Failure != nil || status.Backoff != nil
		// Taking one node back must not repeat the step that failed on another.
		meant := node == "" || isStuckOn(status, node) || status.Reason == v1alpha1.ReasonNodesSkipped
		switch {
		case node != "" && !takenBack && !isStuckOn(status, node):
			return "", fmt.Errorf("%q is neither a run, nor a node that was skipped or has failed", node)
		case stuck && meant:
			spec.Retries = status.Retries + 1
			return "retried", nil
		case takenBack:
			return "no longer skips " + node, nil
		}
		return "", errors.New("nothing has failed, so there is nothing to retry")
	}
}

func isStuckOn(status *v1alpha1.ClusterUpgradeStatus, node string) bool {
	return status.Failure != nil && status.Failure.Node == node ||
		status.Backoff != nil && status.Backoff.Node == node ||
		slices.ContainsFunc(status.Active, func(active v1alpha1.ActiveNode) bool { return active.Name == node && active.Failed })
}

func skipNode(node, reason string, gone bool) steering {
	return func(run *v1alpha1.ClusterUpgrade) (string, error) {
		if status := &run.Status; gone && !isStuckOn(status, node) && !isAnsweredFor(status, node) {
			return "", fmt.Errorf("there is no node named %q", node)
		}
		run.Spec.Skip = slices.DeleteFunc(run.Spec.Skip, func(skip v1alpha1.SkippedNode) bool { return skip.Node == node })
		run.Spec.Skip = append(run.Spec.Skip, v1alpha1.SkippedNode{Node: node, Reason: reason})
		return "skips " + node, nil
	}
}
