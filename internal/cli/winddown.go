package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/doctor"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/nodecondition"
	"github.com/nodegate/nodegate/internal/rebootmark"
	"github.com/nodegate/nodegate/internal/runclient"
)

func newWindDownCommand(a *app) *cobra.Command {
	// Helm gives a hook five minutes, and prints its log only if it ends by then.
	timeout, upgrader := span(4*time.Minute), true
	cmd := &cobra.Command{
		Use:   "wind-down",
		Short: "Abort every run before an uninstall, and name the nodes still cordoned",
		Long: `Abort every run that has not ended, wait until the controller has undone what they set,
and name the nodes that are still cordoned. It also ends every NodeRequest, whose node stays as it is,
and takes nodegate's conditions and marks of pending reboots off the Nodes.

A node whose host was touched is returned to service only if it passes verification. A schedule's
tick in the next 20 seconds is waited for, and its run aborted too.

helm uninstall runs this by itself. Run it yourself before you remove nodegate in any other way,
and suspend every schedule first: a later tick would start another run.

Exits 2 if a run has not ended in time: an upgrade or reboot on a host is never cut short.`,
		Example: "  nodegate wind-down\n  nodegate wind-down --timeout 1h",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			if upgrader {
				if err := a.endRuns(cmd.Context(), time.Duration(timeout)); err != nil {
					return err
				}
				ended := func(r *v1alpha1.NodeRequest) { fmt.Fprintf(a.out, "Ended request %s for %s.\n", r.Name, r.Spec.Node) }
				if err := runclient.EndRequests(cmd.Context(), a.client, ended); err != nil {
					return err
				}
			}
			return a.leaveNodes(cmd.Context())
		},
	}
	cmd.Flags().Var(&timeout, "timeout", "How long to wait for the runs to end; 0 aborts them and does not wait")
	cmd.Flags().BoolVar(&upgrader, "upgrader", true, "False for an install with the webhook alone, which has no runs")
	return cmd
}

func (a *app) endRuns(ctx context.Context, timeout time.Duration) error {
	runs, err := runclient.WindDown(ctx, a.client, timeout, func(name string) { fmt.Fprintf(a.out, "Aborted run %s.\n", name) })
	if err != nil || len(runs) == 0 {
		return err
	}
	for i := range runs {
		describeRun(a.errOut, &runs[i], time.Now())
	}
	fmt.Fprintln(a.errOut, `
nodegate has not undone its work yet, so it must stay for now. Try again once the run has ended.
To keep it after a helm uninstall, run: helm rollback RELEASE REVISION, with the last revision of helm history.
If its pods cannot run, see "Uninstall" in docs/install.md.`)
	return exitBlocked
}

// leaveNodes takes our conditions off, and names the cordons that stay.
func (a *app) leaveNodes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	cordoned, err := nodecondition.NewWriter(a.clientset, a.namespace()).Retire(ctx, spentMarks)
	if cordoned == nil {
		return err
	} else if err != nil {
		// A condition that is left harms less than an uninstall that fails.
		a.warn(err.Error())
	}
	if len(cordoned) == 0 {
		fmt.Fprintln(a.out, "No node is cordoned.")
	}
	for _, node := range cordoned {
		fmt.Fprintln(a.out, "Still cordoned:", printable(doctor.DescribeCordon(node, time.Now())))
	}
	return nil
}

// spentMarks are the node's annotations that no later install would use.
func spentMarks(node *corev1.Node) (keys []string) {
	if node.Annotations[rebootmark.Annotation] != "" {
		keys = append(keys, rebootmark.Annotation)
	}
	if strings.HasPrefix(node.Annotations[kube.CordonOwnerAnnotation], slots.RequestCordonOwner("")) {
		keys = append(keys, kube.CordonOwnerAnnotation)
	}
	if node.Annotations[kube.ContainedByAnnotation] != "" {
		keys = append(keys, kube.ContainmentAnnotations...)
	}
	return keys
}
