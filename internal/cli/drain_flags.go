package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/drain"
)

func (c *drainCommand) addFlags(cmd *cobra.Command) {
	c.timeout, c.opts.SurgeTimeout = span(30*time.Minute), drain.DefaultSurgeTimeout
	flags := cmd.Flags()
	flags.StringVar(&c.onBlocked, "on-blocked", string(drain.Surge), "What to do when a budget can never allow an eviction: wait, surge, delete or surge,delete")
	flags.Var((*span)(&c.opts.SurgeTimeout), "surge-timeout", "How long a replacement may stay unschedulable before its surge is undone")
	flags.Var(&c.timeout, "timeout", "When to give up on a node; 0 means never")
	flags.BoolVar(&c.opts.WaitForVolumes, "wait-for-volumes", false, "Also wait until the evicted pods' volumes have detached")
	flags.StringVar(&c.dryRun, "dry-run", "none", "Only show what would happen to each pod, and why (also --explain); =server also tries the cordon")
	dryRun := flags.Lookup("dry-run")
	dryRun.NoOptDefVal = "true"
	explain := *dryRun
	explain.Name, explain.Hidden = "explain", true
	flags.AddFlag(&explain)

	flags.BoolVar(&c.opts.Force, "force", false, "Evict pods that no controller would recreate")
	flags.BoolVar(&c.opts.DeleteEmptyDirData, "delete-emptydir-data", false, "Evict pods that have an emptyDir, whose data is lost")
	flags.BoolVar(&c.opts.DisableEviction, "disable-eviction", false, "Delete every pod outright, ignoring all budgets")
	flags.BoolVar(&c.ignoreDaemonSets, "ignore-daemonsets", true, "Leave DaemonSet pods on the node; if false, refuse a node that has any")
	flags.Int32Var(&c.graceSeconds, "grace-period", -1, "Seconds that each pod has to shut down; negative means the pod's own")
	flags.Int32Var(&c.skipSeconds, "skip-wait-for-delete-timeout", 0, "Stop waiting for a pod this many seconds after its grace period; 0 means never")
	flags.StringVar(&c.podSelector, "pod-selector", "", "Drain only the pods with these labels")
	flags.StringVarP(&c.nodeSelector, "selector", "l", "", "Drain the nodes with these labels")
	flags.Int64("chunk-size", 0, "Accepted for kubectl's sake, and ignored")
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
	c.opts.Owner, c.opts.RefuseDaemonSets = drainOwner, !c.ignoreDaemonSets
	c.opts.Leave = func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) }
	c.opts.SkipTerminatingAfter = time.Duration(c.skipSeconds) * time.Second
	if c.graceSeconds >= 0 {
		c.opts.GracePeriod = new(time.Duration(c.graceSeconds) * time.Second)
	}
	return nil
}
