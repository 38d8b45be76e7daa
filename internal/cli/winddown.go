package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/doctor"
)

const windDownInterval = time.Second / 4

func newWindDownCommand(a *app) *cobra.Command {
	// Helm gives a hook five minutes, and prints its log only if it ends by then.
	timeout, upgrader := span(4*time.Minute), true
	cmd := &cobra.Command{
		Use:   "wind-down",
		Short: "Abort every run before an uninstall, and name the nodes still cordoned",
		Long: `Abort every run that has not ended, wait until the controller has undone what they set,
and name the nodes that are still cordoned.

helm uninstall runs this by itself. Run it yourself before you remove nodegate in any other way,
and suspend every schedule first: it does not stop one from starting the next run.

Exits 2 if a run has not ended in time: an upgrade or reboot on a host is never cut short.
Exits 2 at once if a step has failed on a node: only a person returns that to service.`,
		Example: "  nodegate wind-down\n  nodegate wind-down --timeout 1h",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if upgrader {
				if err := a.endRuns(cmd.Context(), time.Duration(timeout)); err != nil {
					return err
				}
			}
			return a.printCordons(cmd.Context())
		},
	}
	cmd.Flags().Var(&timeout, "timeout", "How long to wait for the runs to end; 0 aborts them and does not wait")
	cmd.Flags().BoolVar(&upgrader, "upgrader", true, "False for an install with the webhook alone, which has no runs")
	return cmd
}

// endRuns lists again and again, since a schedule may start a run meanwhile.
func (a *app) endRuns(ctx context.Context, timeout time.Duration) error {
	c, runs, err := a.connectToRuns(ctx)
	if errors.Is(err, errRunsNotInstalled) {
		return nil
	} else if err != nil {
		return err
	}
	for _, run := range runs.unfinished() {
		if i := slices.IndexFunc(run.Status.Active, func(node v1alpha1.ActiveNode) bool { return node.Failed }); i >= 0 && !run.Spec.Abort {
			fmt.Fprintf(a.errOut, "Nothing was changed: a step of run %s has failed on %s, which an abort would return to service.\n"+
				"Look at it, and then use: nodegate retry %[1]s, or: nodegate abort %[1]s\n", run.Name, printable(run.Status.Active[i].Name))
			return exitBlocked
		}
	}
	deadline := time.After(timeout)
	for open := runs.needingController(); len(open) > 0; {
		err := a.abortAll(ctx, c, open)
		select {
		case <-ctx.Done():
			return errors.New("interrupted; the runs that were aborted go on undoing their work")
		case <-deadline:
			if err != nil {
				return err
			}
			return a.explainOpenRuns(open)
		case <-time.After(windDownInterval):
		}
		// The API server may be what a run is upgrading.
		if latest, err := listRuns(ctx, c); err == nil {
			open = latest.needingController()
		}
	}
	return nil
}

// needingController includes a run that has ended but keeps its finalizer until its Jobs are tidied.
func (l runList) needingController() runList {
	return slices.DeleteFunc(l.real(), func(run v1alpha1.ClusterUpgrade) bool {
		return run.Status.Phase.Ended() && !slices.Contains(run.Finalizers, v1alpha1.UndoFinalizer)
	})
}

func (a *app) abortAll(ctx context.Context, c client.Client, runs runList) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, run := range runs.unfinished() {
		if run.Spec.Abort {
			continue
		}
		aborted := run.DeepCopy()
		aborted.Spec.Abort = true
		if err := c.Patch(ctx, aborted, client.MergeFrom(&run)); err != nil {
			return fmt.Errorf("aborting run %s: %w", run.Name, err)
		}
		fmt.Fprintf(a.out, "Aborted run %s.\n", run.Name)
		for _, node := range run.Status.Active {
			if node.Committed {
				fmt.Fprintf(a.out, "Look at node %s: it was at the step %s, and may return to service unverified.\n", printable(node.Name), printable(node.Step.Name))
			}
		}
	}
	return nil
}

func (a *app) explainOpenRuns(runs runList) error {
	for i := range runs {
		describeRun(a.errOut, &runs[i], time.Now())
	}
	fmt.Fprintln(a.errOut, `
nodegate has not undone its work yet, so it must stay for now. Try again once the run has ended.
If its pods cannot run, see "Uninstall" in docs/install.md.`)
	return exitBlocked
}

func (a *app) printCordons(ctx context.Context) error {
	clientset, err := a.clientset()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	nodes, err := clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: "spec.unschedulable=true"})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	if len(nodes.Items) == 0 {
		fmt.Fprintln(a.out, "No node is cordoned.")
	}
	for _, cordon := range doctor.Cordons(nodes.Items) {
		fmt.Fprintln(a.out, "Still cordoned:", printable(cordon.Describe(time.Now())))
	}
	return nil
}
