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

// drainFlags are kubectl drain's flags and our own. read completes opts from the others.
type drainFlags struct {
	opts drain.Options

	onBlocked, dryRun         string
	nodeSelector, podSelector string
	timeout                   span
	graceSeconds, skipSeconds int32
	ignoreDaemonSets          bool
	output                    format
}

func (f *drainFlags) add(cmd *cobra.Command) {
	f.timeout, f.opts.SurgeTimeout = span(30*time.Minute), drain.DefaultSurgeTimeout
	flags := cmd.Flags()
	flags.StringVar(&f.onBlocked, "on-blocked", string(drain.Surge), "What to do when a budget can never allow an eviction: wait, surge, delete or surge,delete")
	flags.Var((*span)(&f.opts.SurgeTimeout), "surge-timeout", "How long a replacement may stay unschedulable before its surge is undone")
	flags.Var(&f.timeout, "timeout", "When to give up on a node; 0 means never")
	flags.BoolVar(&f.opts.WaitForVolumes, "wait-for-volumes", false, "Also wait until the evicted pods' volumes have detached")
	flags.StringVar(&f.dryRun, "dry-run", "none", "Only show what would happen to each pod, and why (also --explain); =server also tries the cordon")
	dryRun := flags.Lookup("dry-run")
	dryRun.NoOptDefVal = "true"
	explain := *dryRun
	explain.Name, explain.Hidden = "explain", true
	flags.AddFlag(&explain)

	flags.BoolVar(&f.opts.Force, "force", false, "Evict pods that no controller would recreate")
	flags.BoolVar(&f.opts.DeleteEmptyDirData, "delete-emptydir-data", false, "Evict pods that have an emptyDir, whose data is lost")
	flags.BoolVar(&f.opts.DisableEviction, "disable-eviction", false, "Delete every pod outright, ignoring all budgets")
	flags.BoolVar(&f.ignoreDaemonSets, "ignore-daemonsets", true, "Leave DaemonSet pods on the node; if false, refuse a node that has any")
	flags.Int32Var(&f.graceSeconds, "grace-period", -1, "Seconds that each pod has to shut down; negative means the pod's own")
	flags.Int32Var(&f.skipSeconds, "skip-wait-for-delete-timeout", 0, "Stop waiting for a pod this many seconds after its grace period; 0 means never")
	flags.StringVar(&f.podSelector, "pod-selector", "", "Drain only the pods with these labels")
	flags.StringVarP(&f.nodeSelector, "selector", "l", "", "Drain the nodes with these labels")
	flags.Int64("chunk-size", 0, "Accepted for kubectl's sake, and ignored")
	f.output.addFlag(cmd)
	offerFlagValues(cmd, "on-blocked", "wait", "surge", "delete", "surge,delete")
}

func (f *drainFlags) read() (err error) {
	if f.opts.OnBlocked, err = drain.ParseActions(f.onBlocked); err != nil {
		return fmt.Errorf("--on-blocked: %w", err)
	}
	selector, err := labels.Parse(f.podSelector)
	switch {
	case err != nil:
		return fmt.Errorf("--pod-selector: %w", err)
	case !slices.Contains([]string{"true", "client", "server", "false", "none"}, f.dryRun):
		return fmt.Errorf("--dry-run: %q is not one of client, server or none", f.dryRun)
	case f.opts.SurgeTimeout == 0:
		return errors.New("--surge-timeout must be positive")
	}
	f.opts.Owner, f.opts.RefuseDaemonSets = drainOwner, !f.ignoreDaemonSets
	f.opts.Leave = func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) }
	f.opts.SkipTerminatingAfter = time.Duration(f.skipSeconds) * time.Second
	if f.graceSeconds >= 0 {
		f.opts.GracePeriod = new(time.Duration(f.graceSeconds) * time.Second)
	}
	return nil
}
