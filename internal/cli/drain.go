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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodegate/nodegate/drain"
)

type drainCommand struct {
	*app
	opts drain.Options

	onBlocked, dryRun         string
	nodeSelector, podSelector string
	timeout                   time.Duration
	graceSeconds, skipSeconds int32
	ignoreDaemonSets          bool
	output                    format
}

func newDrainCommand(a *app) *cobra.Command {
	c := &drainCommand{app: a}
	cmd := &cobra.Command{
		Use:   "drain (NODE... | --selector SELECTOR)",
		Short: "Cordon a node and move its pods away",
		Long: `Cordon a node and move its pods away. It needs nothing installed in the cluster.

A budget that allows no eviction although every replica is Ready is dealt with as
--on-blocked says. Any other budget is waited for. A drain that times out or is
interrupted undoes its cordon and its surges. Several nodes are drained one after
another, up to the first that fails.

Exit codes: 0 drained, 1 an error, 2 blocked.`,
		Example: `  # See what would happen to each pod
  nodegate drain worker-1 --dry-run

  # Drain, starting a replacement first where a budget demands it
  nodegate drain worker-1 --timeout 10m

  # Accept downtime for a single replica that cannot surge
  nodegate drain worker-1 --on-blocked surge,delete`,
		ValidArgsFunction: a.completeNodes,
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.addFlags(cmd)
	return cmd
}

func (c *drainCommand) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&c.onBlocked, "on-blocked", string(drain.Surge), "What to do when a budget can never allow an eviction: wait, surge, delete or surge,delete")
	flags.DurationVar(&c.opts.SurgeTimeout, "surge-timeout", drain.DefaultSurgeTimeout, "How long a replacement may stay unschedulable before its surge is undone")
	flags.DurationVar(&c.timeout, "timeout", 30*time.Minute, "When to give up on a node; 0 means never")
	flags.BoolVar(&c.opts.WaitForVolumes, "wait-for-volumes", false, "Also wait until the evicted pods' volumes have detached")
	flags.StringVar(&c.dryRun, "dry-run", "none", "Only show what would happen to each pod; kubectl's client and server mean the same")
	flags.Lookup("dry-run").NoOptDefVal = "true"

	flags.BoolVar(&c.opts.Force, "force", false, "Evict pods that no controller would recreate")
	flags.BoolVar(&c.opts.DeleteEmptyDirData, "delete-emptydir-data", false, "Evict pods that have an emptyDir, whose data is lost")
	flags.BoolVar(&c.opts.DisableEviction, "disable-eviction", false, "Delete every pod outright, ignoring all budgets")
	flags.BoolVar(&c.ignoreDaemonSets, "ignore-daemonsets", true, "Leave DaemonSet pods on the node; if false, refuse a node that has any")
	flags.Int32Var(&c.graceSeconds, "grace-period", -1, "Seconds that each pod has to shut down; negative means the pod's own")
	flags.Int32Var(&c.skipSeconds, "skip-wait-for-delete-timeout", 0, "Stop waiting for a pod this many seconds after its grace period; 0 means never")
	flags.StringVar(&c.podSelector, "pod-selector", "", "Drain only the pods with these labels")
	flags.StringVarP(&c.nodeSelector, "selector", "l", "", "Drain the nodes with these labels")
	flags.Int64("chunk-size", 0, "Accepted for kubectl's sake, and ignored")
	c.output.addFlag(cmd)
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
	case c.timeout < 0:
		return errors.New("--timeout must not be negative")
	case c.opts.SurgeTimeout <= 0:
		return errors.New("--surge-timeout must be positive")
	}
	c.opts.Owner = drainOwner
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
	ctx, stop := catchSignals(ctx)
	defer stop()
	client, err := c.connect()
	if err != nil {
		return err
	}
	nodes, err := c.nodes(ctx, client, args)
	if err != nil {
		return err
	}
	if c.dryRun != "none" && c.dryRun != "false" {
		return c.forecastAll(ctx, client, nodes)
	}
	for _, node := range nodes {
		if err := c.drain(ctx, client, node); err != nil {
			return err
		}
	}
	return nil
}

// connect shows warnings as kubectl does: under a policy that only warns, they
// are how the gates answer a cordon.
func (c *drainCommand) connect() (kubernetes.Interface, error) {
	config, err := c.restConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NewWarningWriter(c.errOut, rest.WarningWriterOptions{Deduplicate: true})
	return kubernetes.NewForConfig(config)
}

func (c *drainCommand) nodes(ctx context.Context, client kubernetes.Interface, args []string) ([]string, error) {
	var names []string
	for _, arg := range args {
		names = append(names, strings.TrimPrefix(strings.TrimPrefix(arg, "node/"), "nodes/"))
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	if c.nodeSelector == "" {
		return names, checkLaterNodes(ctx, client, names)
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: c.nodeSelector})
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

// checkLaterNodes finds a misspelt name before the nodes ahead of it are drained.
func checkLaterNodes(ctx context.Context, client kubernetes.Interface, names []string) error {
	for _, name := range names[1:] {
		if _, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (c *drainCommand) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.timeout)
}

func (c *drainCommand) forecastAll(ctx context.Context, client kubernetes.Interface, nodes []string) error {
	var outcome error
	for _, node := range nodes {
		result, err := c.forecast(ctx, client, node)
		if err != nil {
			return err
		}
		if c.output == formatText {
			err = printDrainForecast(c.out, result)
		} else {
			err = c.printResult(result)
		}
		if err != nil {
			return err
		}
		if len(result.In(drain.Blocked)) > 0 {
			outcome = exitBlocked
		}
	}
	return outcome
}

func (c *drainCommand) forecast(ctx context.Context, client kubernetes.Interface, node string) (drain.Result, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	result, err := drain.Forecast(ctx, client, node, c.opts)
	for _, pod := range result.Pods {
		if pod.Reason == drain.ReasonDaemonSet && !c.ignoreDaemonSets {
			return result, fmt.Errorf("%s, and --ignore-daemonsets is false", pod)
		}
	}
	return result, err
}

func (c *drainCommand) drain(ctx context.Context, client kubernetes.Interface, node string) error {
	if !c.ignoreDaemonSets {
		if _, err := c.forecast(ctx, client, node); err != nil {
			return err
		}
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	progress := newDrainProgress(c.out)
	if c.output != formatText {
		progress = newDrainProgress(c.errOut)
	}
	opts := c.opts
	opts.Progress = progress.update
	result, err := drain.Run(ctx, client, node, opts)
	progress.finish(result)
	if err == nil {
		if err := keepCordon(ctx, client, node); err != nil {
			fmt.Fprintf(c.errOut, "Warning: a later drain of node/%s that fails will uncordon it: %s\n", node, printable(err.Error()))
		}
	}
	if c.output != formatText && result.Pods != nil {
		if err := c.printResult(result); err != nil {
			return err
		}
	}
	return c.explain(result, err)
}

// printResult prints one document for each node.
func (c *drainCommand) printResult(result drain.Result) error {
	if c.output == formatYAML {
		fmt.Fprintln(c.out, "---")
	}
	return c.output.print(c.out, result)
}

func (c *drainCommand) explain(result drain.Result, err error) error {
	if err == nil {
		return nil
	}
	_, cordonRefused := errors.AsType[*apierrors.StatusError](err)
	switch {
	case errors.Is(err, context.Canceled) && errors.Is(err, drain.ErrNotUndone):
		return fmt.Errorf("node/%s is not drained: interrupted: %w", result.Node, err)
	case errors.Is(err, context.Canceled):
		fmt.Fprintf(c.errOut, "node/%s is not drained: interrupted. %s\n", result.Node, drainUndone)
		return exitError
	case !errors.Is(err, drain.ErrBlocked):
		return err
	case cordonRefused || errors.Is(err, drain.ErrNotUndone):
		fmt.Fprintf(c.errOut, "node/%s is not drained: %s\n", result.Node, printableLines(err.Error()))
	case errors.Is(err, context.DeadlineExceeded):
		fmt.Fprintf(c.errOut, "node/%s is not drained after %s. %s\n", result.Node, c.timeout, drainUndone)
		printDrainObstacles(c.errOut, result.Remaining())
		if len(result.Volumes) > 0 {
			fmt.Fprintln(c.errOut, result.Summary())
		}
	default:
		fmt.Fprintf(c.errOut, "node/%s is not drained, and nothing was changed.\n", result.Node)
		printDrainObstacles(c.errOut, result.In(drain.Blocked))
	}
	return exitBlocked
}
