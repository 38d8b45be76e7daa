package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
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
		if spec.Nodes, err = hostnameSelector(all, distinct(nodes, nodeName)); err != nil {
			return err
		}
	}
	return a.startRun(ctx, run, time.Now().UTC().Format("reboot-20060102-1504"), flags)
}

// hostnameSelector selects exactly the named nodes. The hostname label need not equal the name, nor be unique.
func hostnameSelector(nodes []metav1.PartialObjectMetadata, names []string) (*metav1.LabelSelector, error) {
	var hostnames []string
	for _, name := range names {
		i := slices.IndexFunc(nodes, func(node metav1.PartialObjectMetadata) bool { return node.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no node named %q", name)
		}
		hostname := nodes[i].Labels[corev1.LabelHostname]
		if hostname == "" {
			return nil, fmt.Errorf("node %s has no %s label: label it and use --selector", name, corev1.LabelHostname)
		}
		hostnames = append(hostnames, hostname)
	}
	for i := range nodes {
		if node := &nodes[i]; slices.Contains(hostnames, node.Labels[corev1.LabelHostname]) && !slices.Contains(names, node.Name) {
			return nil, fmt.Errorf("node %s would be rebooted too, as it has the same %s label: use --selector", node.Name, corev1.LabelHostname)
		}
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpIn, Values: hostnames},
	}}, nil
}
