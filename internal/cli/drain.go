package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/kube"
)

const (
	// drainOwner is the same for every run of the command, so that a second run
	// takes over from one that was killed.
	drainOwner = "nodegate drain"
	// askingManager is the field manager by which the chart's match condition knows our question.
	askingManager = "nodegate-drain-request"

	drainUndone = "Its surges are undone, and its cordon if that was ours."
)

// drainCommand holds kubectl drain's flags and our own. readFlags completes opts from the others.
type drainCommand struct {
	*app
	opts drain.Options

	onBlocked, dryRun         string
	nodeSelector, podSelector string
	timeout                   span
	graceSeconds, skipSeconds int32
	ignoreDaemonSets          bool
}

func newDrainCommand(a *app) *cobra.Command {
	c := &drainCommand{app: a}
	cmd := &cobra.Command{
		Use:   "drain (NODE... | --selector SELECTOR)",
		Short: "Cordon a node and move its pods away",
		Long: `Cordon a node and move its pods away. It needs nothing installed in the cluster.

A Deployment whose Ready pods are all on the node keeps one until a replacement is Ready,
and a Job that an eviction would fail is waited for.

A budget that allows no eviction although every replica is Ready is dealt with as
--on-blocked says. Any other budget is waited for. While a pod is blocked, none is
evicted. A drain that times out or is interrupted undoes its cordon and its surges.
Several nodes are drained one after another, up to the first that fails.

Exit codes: 0 drained, 1 an error, 2 blocked.`,
		Example: `  # See what would happen to each pod, and what would go down
  nodegate drain worker-1 --dry-run

  # Drain, starting a replacement first where a budget demands it
  nodegate drain worker-1 --timeout 10m

  # Accept downtime for a single replica that cannot surge
  nodegate drain worker-1 --on-blocked surge,delete`,
		ValidArgsFunction: completeEach(a.nodeNames),
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.addFlags(cmd)
	return a.withOutputFlag(cmd)
}

func (c *drainCommand) addFlags(cmd *cobra.Command) {
	c.timeout, c.opts.SurgeTimeout = span(30*time.Minute), drain.DefaultSurgeTimeout
	flags := cmd.Flags()
	addConsentFlags(cmd, &c.onBlocked, &c.opts.Force, &c.opts.DeleteEmptyDirData)
	flags.Var((*span)(&c.opts.SurgeTimeout), "surge-timeout", "How long a replacement may stay unschedulable before its surge is undone")
	flags.Var(&c.timeout, "timeout", "When to give up on a node; 0 means never")
	flags.BoolVar(&c.opts.WaitForVolumes, "wait-for-volumes", false, "Also wait until the evicted pods' volumes have detached")
	flags.StringVar(&c.dryRun, "dry-run", "none", "Only show what would happen to each pod, and why (also --explain); =server also tries the cordon")
	dryRun := flags.Lookup("dry-run")
	dryRun.NoOptDefVal = "true"
	explain := *dryRun
	explain.Name, explain.Hidden = "explain", true
	flags.AddFlag(&explain)

	flags.BoolVar(&c.opts.DisableEviction, "disable-eviction", false, "Delete every pod outright, ignoring all budgets")
	flags.BoolVar(&c.ignoreDaemonSets, "ignore-daemonsets", true, "Leave DaemonSet pods on the node; if false, refuse a node that has any")
	flags.Int32Var(&c.graceSeconds, "grace-period", -1, "Seconds that each pod has to shut down; negative means the pod's own")
	flags.Int32Var(&c.skipSeconds, "skip-wait-for-delete-timeout", 0, "Stop waiting for a pod this many seconds after its grace period; 0 means never")
	flags.StringVar(&c.podSelector, "pod-selector", "", "Drain only the pods with these labels")
	flags.StringVarP(&c.nodeSelector, "selector", "l", "", "Drain the nodes with these labels")
	flags.Int64("chunk-size", 0, "Accepted for kubectl's sake, and ignored")
}

// addConsentFlags adds those with which drain and take accept a risk to a workload.
func addConsentFlags(cmd *cobra.Command, onBlocked *string, force, deleteEmptyDirData *bool) {
	flags := cmd.Flags()
	flags.StringVar(onBlocked, "on-blocked", string(drain.Surge), "What to do when a budget can never allow an eviction: wait, surge, delete or surge,delete")
	flags.BoolVar(force, "force", false, "Evict pods that no controller would recreate")
	flags.BoolVar(deleteEmptyDirData, "delete-emptydir-data", false, "Evict pods that have an emptyDir, whose data is lost")
	offerFlagValues(cmd, "on-blocked", "wait", "surge", "delete", "surge,delete")
}

func (c *drainCommand) readFlags() (err error) {
	if c.opts.OnBlocked, err = drain.ParseActions(c.onBlocked); err != nil {
		return fmt.Errorf("--on-blocked: %w", err)
	}
	selector, err := labels.Parse(c.podSelector)
	switch {
	case err != nil:
		return fmt.Errorf("--pod-selector: %w", err)
	case !slices.Contains([]string{"true", "client", "server", "false", "none"}, c.dryRun):
		return fmt.Errorf("--dry-run: %q is not one of client, server or none", c.dryRun)
	case c.opts.SurgeTimeout == 0:
		return errors.New("--surge-timeout must be positive")
	}
	c.opts.Owner, c.opts.RefuseDaemonSets, c.opts.WaitForJobs = drainOwner, !c.ignoreDaemonSets, true
	c.opts.Leave = func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) }
	c.opts.SkipTerminatingAfter = time.Duration(c.skipSeconds) * time.Second
	if c.graceSeconds >= 0 {
		c.opts.GracePeriod = new(time.Duration(c.graceSeconds) * time.Second)
	}
	return nil
}

func (c *drainCommand) run(ctx context.Context, args []string) error {
	if (len(args) == 0) == (c.nodeSelector == "") {
		return errors.New("name a node or pass --selector, but not both; see 'nodegate drain --help'")
	}
	if err := c.readFlags(); err != nil {
		return err
	}
	// A closed pipe must not kill a drain in the middle of a surge.
	signal.Ignore(syscall.SIGPIPE)
	if err := c.connect(); err != nil {
		return err
	}
	nodes, err := c.nodes(ctx, args)
	if err != nil {
		return err
	}
	if c.dryRun != "none" && c.dryRun != "false" {
		return c.forecastAll(ctx, nodes)
	}
	for _, node := range nodes {
		if err := c.drain(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

func (c *drainCommand) nodes(ctx context.Context, args []string) ([]string, error) {
	names := distinct(args, nodeName)
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	if c.nodeSelector == "" {
		// A misspelt name is found before the nodes ahead of it are drained.
		return names, c.findNodes(ctx, names[1:])
	}
	nodes, err := c.clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: c.nodeSelector})
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	for i := range nodes.Items {
		names = append(names, nodes.Items[i].Name)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no node matches %q", c.nodeSelector)
	}
	return names, nil
}

func (c *drainCommand) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(c.timeout))
}

// forecastAll takes the nodes as out together, since each stays cordoned after its drain.
func (c *drainCommand) forecastAll(ctx context.Context, nodes []string) (outcome error) {
	bounded, cancel := c.withTimeout(ctx)
	defer cancel()
	results, err := drain.ForecastSeries(bounded, c.clientset, drain.Series{Turns: [][]string{nodes}}, c.opts)
	if err != nil {
		return err
	}
	for _, result := range results {
		if blocked, err := c.printForecast(ctx, result); err != nil {
			return err
		} else if blocked {
			outcome = exitBlocked
		}
	}
	return outcome
}

// printForecast also reports whether anything would block the drain.
func (c *drainCommand) printForecast(ctx context.Context, result drain.Result) (blocked bool, err error) {
	node := result.Node
	refusal, err := c.tryCordon(ctx, node)
	if err != nil {
		return false, err
	}
	if c.output == formatText {
		err = printDrainForecast(c.out, result)
	} else {
		err = c.printResult(result, refusal)
	}
	if err == nil && refusal != nil {
		fmt.Fprintf(c.errOut, "node/%s would not be drained: %s\n", node, printableLines(refusal.Error()))
	}
	return refusal != nil || len(result.In(drain.Blocked)) > 0, err
}

// tryCordon is for --dry-run=server alone, since a forecast needs no right to write.
func (c *drainCommand) tryCordon(ctx context.Context, node string) (refusal, err error) {
	if c.dryRun != "server" {
		return nil, nil
	}
	return c.ask(ctx, node, `{"spec":{"unschedulable":true}}`, metav1.DryRunAll)
}

// ask has the webhook judge a node that is cordoned already, of which it sees no cordon and perhaps no eviction.
func (c *drainCommand) ask(ctx context.Context, node, patch string, dryRun ...string) (refusal, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	opts := metav1.PatchOptions{FieldManager: askingManager, DryRun: dryRun}
	_, err = c.clientset.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(patch), opts)
	if err == nil || kube.IsDenial(err) {
		return err, nil
	}
	return nil, fmt.Errorf("asking to drain %s: %w", node, err)
}

func (c *drainCommand) drain(ctx context.Context, node string) error {
	switch refusal, err := c.ask(ctx, node, "{}"); {
	case err != nil:
		return err
	case refusal != nil:
		fmt.Fprintf(c.errOut, "node/%s is not drained: %s\n", node, printableLines(refusal.Error()))
		if c.output != formatText {
			err = c.printResult(drain.Result{Node: node, Pods: []drain.Verdict{}}, refusal)
		}
		return cmp.Or[error](err, exitBlocked)
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	progress := newDrainProgress(c.textOut())
	opts := c.opts
	opts.Progress = progress.update
	result, err := drain.Run(ctx, c.clientset, node, opts)
	progress.finish(result)
	if c.output != formatText && result.Pods != nil {
		if err := c.printResult(result, err); err != nil {
			return err
		}
	}
	return c.explain(result, err)
}
