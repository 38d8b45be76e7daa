package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runclient"
)

func newRebootCommand(a *app) *cobra.Command {
	var flags startFlags
	cmd := &cobra.Command{
		Use:   "reboot [NODE...]",
		Short: "Drain and reboot the named nodes, or those that need it",
		Long: `Drain and reboot nodes, each when its gates are open. Named nodes are always rebooted;
with no names, those that have /var/run/reboot-required are.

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
		all, err := a.listNodes(ctx)
		if err != nil {
			return err
		}
		if spec.Nodes, err = runclient.HostnameSelector(all, distinct(nodes, nodeName)); err != nil {
			return err
		}
	}
	return a.startRun(ctx, run, time.Now().UTC().Format("reboot-20060102-1504"), flags)
}
