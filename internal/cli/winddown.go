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

const (
	windDownInterval = time.Second / 4
	// removalTime is ample for Helm to remove the controller once the hook has ended.
	removalTime = 20 * time.Second
)

func newWindDownCommand(a *app) *cobra.Command {
	// Helm gives a hook five minutes, and prints its log only if it ends by then.
	timeout, upgrader := span(4*time.Minute), true
	cmd := &cobra.Command{
		Use:   "wind-down",
		Short: "Abort every run before an uninstall, and name the nodes still cordoned",
		Long: `Abort every run that has not ended, wait until the controller has undone what they set,
and name the nodes that are still cordoned.

A node whose host was touched is returned to service only if it passes verification. A schedule's
tick in the next 20 seconds is waited for, and its run aborted too.

helm uninstall runs this by itself. Run it yourself before you remove nodegate in any other way,
and suspend every schedule first: a later tick would start another run.

Exits 2 if a run has not ended in time: an upgrade or reboot on a host is never cut short.`,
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
	started, deadline := time.Now(), time.After(timeout)
	// The bound is for a schedule that ticks so often that it leaves no gap.
	for ticks := started.Add(2 * removalTime); ; {
		// Schedules are read first: one stores its next tick only after it has created its run.
		tickNear := time.Now().Before(ticks) && isTickNear(ctx, c)
		// The API server may be what a run is upgrading.
		if latest, err := listRuns(ctx, c); err == nil {
			runs = latest
		}
		open := runs.needingController()
		if len(open) == 0 && !tickNear {
			return nil
		}
		if slices.ContainsFunc(open, func(run v1alpha1.ClusterUpgrade) bool { return run.CreationTimestamp.Time.Before(started) }) {
			ticks = time.Now().Add(2 * removalTime)
		}
		err := a.abortAll(ctx, c, open)
		select {
		case <-ctx.Done():
			return errors.New("interrupted; the runs that were aborted go on undoing their work")
		case <-deadline:
			if err != nil || len(open) == 0 {
				return err
			}
			return a.explainOpenRuns(open)
		case <-time.After(windDownInterval):
		}
	}
}

// isTickNear reports whether a schedule may start a run before the controller is gone, which
// nobody would then undo. Waiting for that run leaves the schedules as their owners wrote them.
func isTickNear(ctx context.Context, c client.Reader) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var schedules v1alpha1.UpgradeScheduleList
	if err := c.List(ctx, &schedules); err != nil {
		return true
	}
	return slices.ContainsFunc(schedules.Items, func(s v1alpha1.UpgradeSchedule) bool {
		return s.Status.NextScheduleTime != nil && time.Until(s.Status.NextScheduleTime.Time).Abs() < removalTime
	})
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
	}
	return nil
}

func (a *app) explainOpenRuns(runs runList) error {
	for i := range runs {
		describeRun(a.errOut, &runs[i], time.Now())
	}
	fmt.Fprintln(a.errOut, `
nodegate has not undone its work yet, so it must stay for now. Try again once the run has ended.
To keep it after a helm uninstall, run: helm rollback RELEASE REVISION, with the last revision of helm history.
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
