package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/words"
)

func newPlanCommand(a *app) *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "plan --to VERSION",
		Short: "Show what an upgrade would do, and what would stop it",
		Long: `Show what an upgrade would do, and what would stop it.

The controller runs every preflight check, on the nodes too, and takes no node out of service.
Exits 2 if a check blocks the upgrade.`,
		Example: `  nodegate plan --to v1.34.3
  nodegate plan --reboot IfRequired
  nodegate plan -f upgrade.yaml -o json`,
		Args:              versionGoesInAFlag,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.plan(cmd.Context(), &flags) },
	}
	flags.add(cmd)
	flags.addUpgrade(cmd)
	return a.withOutputFlag(cmd)
}

func (a *app) plan(ctx context.Context, flags *runFlags) error {
	run, err := flags.build(a)
	if err != nil {
		return err
	}
	if run.Spec.Version == "" && (run.Spec.Reboot == "" || run.Spec.Reboot == v1alpha1.RebootNever) {
		return errors.New("say what to plan: --to VERSION, or --reboot IfRequired")
	}
	if _, err := a.connectToRuns(ctx); err != nil {
		return err
	}
	plan, err := a.makePlan(ctx, run.Spec)
	if err != nil {
		return err
	}
	if a.output != formatText {
		err = a.print(plan)
	} else if err = printPlan(a.out, plan); err == nil {
		fmt.Fprintln(a.out, "\nNothing was changed.")
	}
	if err == nil && plan.Blocked() {
		return exitBlocked
	}
	return err
}

// makePlan has the controller run preflight on a plan-only copy of spec, which it then deletes.
func (a *app) makePlan(ctx context.Context, spec v1alpha1.ClusterUpgradeSpec) (*v1alpha1.Plan, error) {
	spec.PlanOnly, spec.Paused, spec.Abort = true, false, false
	run := &v1alpha1.ClusterUpgrade{ObjectMeta: metav1.ObjectMeta{GenerateName: "plan-"}, Spec: spec}
	if err := a.client.Create(ctx, run); err != nil {
		return nil, fmt.Errorf("asking for a plan: %w", err)
	}
	defer a.deletePlan(ctx, a.client, run)

	follower := &runFollower{client: a.client, run: run, notices: a.errOut}
	follower.seen = planWaiter(follower, time.Now())
	if err := follower.follow(ctx); ctx.Err() != nil {
		return nil, errors.New("interrupted; nothing was changed")
	} else if err != nil {
		return nil, err
	}
	if run.Status.Phase != v1alpha1.PhaseSucceeded && !run.Status.Plan.Blocked() {
		return nil, fmt.Errorf("the plan could not be made: %s", run.Status.Message)
	}
	return &run.Status.Plan, nil
}

// planWaiter gives up on a controller that never answers, and says now and then what a slow plan waits for.
func planWaiter(f *runFollower, began time.Time) func(*v1alpha1.ClusterUpgrade) error {
	last, quietUntil := "", began.Add(3*time.Second)
	return func(run *v1alpha1.ClusterUpgrade) error {
		now, message := time.Now(), "Checking: "+run.Status.Message
		if run.Status.Phase == "" {
			// The controller could not answer while the API server was away.
			if min(now.Sub(began), now.Sub(f.backAt)) > controllerPatience {
				return fmt.Errorf("no controller answered within %s; %s", controllerPatience, noControllerHint)
			}
			message = "Waiting for the controller."
		}
		if now.After(quietUntil) && message != last && !runSettled(run) {
			printTimedLine(f.notices, printable(message))
			last, quietUntil = message, now.Add(followRound)
		}
		return nil
	}
}

func (a *app) deletePlan(ctx context.Context, c client.Client, run *v1alpha1.ClusterUpgrade) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), followRound)
	defer cancel()
	if err := c.Delete(ctx, run, client.Preconditions{UID: &run.UID}); client.IgnoreNotFound(err) != nil {
		fmt.Fprintf(a.errOut, "warning: the plan was left behind (kubectl delete clusterupgrade %s): %s\n", run.Name, printable(err.Error()))
	}
}

// plannedRowsShown keeps a plan and its findings on one screen.
const plannedRowsShown = 20

func printPlan(out io.Writer, plan *v1alpha1.Plan) error {
	fmt.Fprintln(out, printable(planHeadline(plan)))
	if shown := plan.Nodes[:min(len(plan.Nodes), plannedRowsShown)]; len(shown) > 0 {
		rows := [][]string{{"STEP", "NODE", "POOL", "DOES", "EVICTS"}}
		for i, node := range shown {
			rows = append(rows, []string{strconv.Itoa(i + 1), node.Name, cmp.Or(node.Pool, "-"), node.Does, strconv.Itoa(int(node.Evictions))})
		}
		fmt.Fprintln(out)
		if err := printTable(out, rows); err != nil {
			return err
		}
		if more := int(plan.NodeCount) - len(shown); more > 0 {
			fmt.Fprintf(out, "... and %d more\n", more)
		}
	}
	if len(plan.Findings) > 0 {
		fmt.Fprintln(out)
	}
	for _, finding := range plan.Findings {
		c := yellow
		if finding.Severity == v1alpha1.SeverityBlocker {
			c = red
		}
		fmt.Fprintf(out, "%s  %s\n", paint(out, c, printable(strings.ToUpper(string(finding.Severity)))), printable(findingText(finding)))
	}
	return nil
}

func planHeadline(plan *v1alpha1.Plan) string {
	work := "Reboots"
	if len(plan.Hops) > 0 {
		work = strings.Join(append([]string{plan.From}, plan.Hops...), " -> ")
	}
	nodes := words.Count(int(plan.NodeCount), "node")
	switch least := plan.LeastTime.Or(0); {
	case plan.NodeCount == 0 && plan.Blocked():
		return "Preflight blocks this run."
	case plan.NodeCount == 0:
		return "No node needs any work."
	case least > 0:
		return fmt.Sprintf("%s: %s. Soaks and windows alone take %s.", work, nodes, roughDuration(least))
	}
	return fmt.Sprintf("%s: %s.", work, nodes)
}

func findingText(finding v1alpha1.Finding) string {
	if finding.Node == "" {
		return finding.Check + ": " + finding.Message
	}
	return finding.Check + " on " + finding.Node + ": " + finding.Message
}
