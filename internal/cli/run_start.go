package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/runstate"
)

const startHelp = `It shows the context and the plan, asks, creates a ClusterUpgrade and follows it. The controller
does the work, so the run goes on after Ctrl-C or a lost connection.

Exits 0 once the run has succeeded, 2 if preflight blocks it, and 1 otherwise. With a blocker or no
work, no run is created, and -o json prints one without a name.`

// startFlags are the flags of the commands that start a run.
type startFlags struct {
	runFlags
	name      string
	yes, wait bool
}

func (f *startFlags) add(cmd *cobra.Command) {
	f.runFlags.add(cmd)
	cmd.Flags().StringVar(&f.name, "name", "", "The run's name (default made from the version or the time)")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "Start without asking")
	cmd.Flags().BoolVar(&f.wait, "wait", true, "Follow the run until it ends or fails")
}

var notForNames = regexp.MustCompile(`[^a-z0-9]+`)

func newUpgradeCommand(a *app) *cobra.Command {
	var flags startFlags
	cmd := &cobra.Command{
		Use:   "upgrade --to VERSION",
		Short: "Upgrade the cluster, one safe step at a time",
		Long: `Upgrade the cluster: the control plane first, then the workers, each when its gates are open.

` + startHelp,
		Example: `  nodegate upgrade --to v1.34.3
  nodegate upgrade --to v1.34.3 --reboot IfRequired --on-blocked surge,delete
  nodegate upgrade --to v1.34.3 --ssh-secret node-ssh --ssh-user ubuntu
  nodegate upgrade -f upgrade.yaml --yes --wait=false`,
		Args:              versionGoesInAFlag,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run, err := flags.build(a)
			if err != nil {
				return err
			}
			if run.Spec.Version == "" {
				return errors.New("name the version: --to v1.34.3, for example")
			}
			name := strings.Trim(notForNames.ReplaceAllString(strings.ToLower(string(run.Spec.Version)), "-"), "-")
			return a.startRun(cmd.Context(), run, name, &flags)
		},
	}
	flags.add(cmd)
	flags.addUpgrade(cmd)
	return a.withOutputFlag(cmd)
}

func newRebootCommand(a *app) *cobra.Command {
	var flags startFlags
	cmd := &cobra.Command{
		Use:   "reboot [NODE...]",
		Short: "Drain and reboot the named nodes, or those that need it",
		Long: `Drain and reboot nodes, each when its gates are open. Named nodes are always rebooted;
with no names, those that need a reboot are.

` + startHelp,
		Example: `  nodegate reboot
  nodegate reboot worker-1 worker-2
  nodegate reboot -l pool=gpu --when Always --yes`,
		ValidArgsFunction: completeEach(a.nodeNames),
		RunE:              func(cmd *cobra.Command, nodes []string) error { return a.reboot(cmd.Context(), nodes, &flags) },
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&flags.reboot, "when", "", "IfRequired or Always (default Always for named nodes, otherwise IfRequired)")
	offerFlagValues(cmd, "when", "IfRequired", "Always")
	return a.withOutputFlag(cmd)
}

func (a *app) reboot(ctx context.Context, nodes []string, flags *startFlags) error {
	run, err := flags.build(a)
	if err != nil {
		return err
	}
	spec := &run.Spec
	switch {
	case spec.Version != "":
		return fmt.Errorf("%s names the version %s: use nodegate upgrade", flags.file, spec.Version)
	case spec.Reboot == v1alpha1.RebootNever:
		return errors.New("reboot is set to Never: use --when IfRequired or --when Always")
	case len(nodes) > 0 && spec.Nodes != nil:
		return errors.New("name the nodes or select them, not both")
	case spec.Reboot == "" && len(nodes) > 0:
		spec.Reboot = v1alpha1.RebootAlways
	case spec.Reboot == "":
		spec.Reboot = v1alpha1.RebootIfRequired
	}
	if len(nodes) > 0 {
		if spec.Nodes, err = a.selectorOfNamed(ctx, distinct(nodes, nodeName)); err != nil {
			return err
		}
	}
	return a.startRun(ctx, run, time.Now().UTC().Format("reboot-20060102-1504"), flags)
}

// selectorOfNamed refuses a node that the run would leave out, and succeed without.
func (a *app) selectorOfNamed(ctx context.Context, names []string) (*metav1.LabelSelector, error) {
	all, err := a.listNodes(ctx)
	if err != nil {
		return nil, err
	}
	ignored, err := a.clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: gates.IgnoreLabel})
	if err != nil {
		return nil, fmt.Errorf("listing ignored nodes: %w", err)
	}
	for _, node := range kube.PointersTo(ignored.Items) {
		if slices.Contains(names, node.Name) && runstate.IsDeadAndIgnored(node) {
			return nil, fmt.Errorf("node %s would be %s: remove the label to reboot it", node.Name, runstate.DeadAndIgnored)
		}
	}
	return runclient.HostnameSelector(all, names)
}

// startRun plans, asks, creates and follows. A run without a name gets a free one like usualName.
func (a *app) startRun(ctx context.Context, run *v1alpha1.ClusterUpgrade, usualName string, flags *startFlags) error {
	runs, err := a.connectToRuns(ctx)
	if err != nil {
		return err
	}
	run.Name = cmp.Or(flags.name, run.Name, runs.FreeName(usualName))
	if err := runs.CheckNew(run); err != nil {
		return err
	}
	// A bad name or setting should not come to light only after the question.
	if err := runclient.Create(ctx, a.client, run.DeepCopy(), client.DryRunAll); err != nil {
		return fmt.Errorf("checking the run: %w", err)
	}
	switch plan, err := a.showPlan(ctx, run); {
	case err != nil:
		return err
	case plan.Blocked() || plan.NodeCount == 0:
		return a.endAtPlan(run, plan)
	case !flags.yes:
		fmt.Fprintf(a.errOut, "Start run %s? [y/N] ", run.Name)
		if err := awaitYes(ctx, a.in, "no run was started"); err != nil {
			return err
		}
	}
	if err := runclient.Create(ctx, a.client, run); err != nil {
		return fmt.Errorf("creating the run: %w", err)
	}
	fmt.Fprintf(a.textOut(), "clusterupgrade.nodegate.dev/%s created\n", run.Name)
	switch {
	case flags.wait:
		return a.followRun(ctx, run)
	case a.output != formatText:
		return a.printRun(run)
	}
	fmt.Fprintf(a.out, "Follow it with: nodegate status --watch %s\n", run.Name)
	return nil
}

// showPlan prints where the run would go and what it would do.
func (a *app) showPlan(ctx context.Context, run *v1alpha1.ClusterUpgrade) (*v1alpha1.Plan, error) {
	text := a.textOut()
	fmt.Fprintln(text, printable(fmt.Sprintf("Context: %s (%s)", a.kubeconfig.contextName(), a.config.Host)))
	plan, err := a.makePlan(ctx, run.Spec)
	if err != nil {
		return nil, err
	}
	if err := printPlan(text, plan); err != nil {
		return nil, err
	}
	fmt.Fprintln(text)
	return plan, nil
}

// endAtPlan reports a run that is not worth creating. Scripts get the shape and
// the phase that they would get from a run, but no name.
func (a *app) endAtPlan(run *v1alpha1.ClusterUpgrade, plan *v1alpha1.Plan) error {
	fmt.Fprintln(a.textOut(), "No run was started.")
	run.Name = ""
	run.Status = v1alpha1.ClusterUpgradeStatus{Phase: v1alpha1.PhaseSucceeded, Reason: v1alpha1.ReasonSucceeded, Plan: *plan}
	if plan.Blocked() {
		run.Status.Phase, run.Status.Reason = v1alpha1.PhaseFailed, v1alpha1.ReasonPreflightFailed
	}
	return cmp.Or(a.printRun(run), runExit(run))
}

// awaitYes says otherwise in its error.
func awaitYes(ctx context.Context, in io.Reader, otherwise string) error {
	answers := make(chan string, 1)
	go func() {
		// Whatever ends the input, what was typed until then is the answer.
		answer, _ := bufio.NewReader(io.LimitReader(in, 100)).ReadString('\n')
		answers <- answer
	}()
	select {
	case <-ctx.Done():
	case answer := <-answers:
		if answer == "" {
			return fmt.Errorf("there is no input to answer from, so %s: pass --yes", otherwise)
		}
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
			return nil
		}
	}
	return errors.New(otherwise)
}
