package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/kured"
)

func newImportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import",
		Short:   "Turn another tool's settings into a policy",
		Example: "  nodegate import kured > policy.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return errors.New("say what to import: kured") },
	}
	cmd.AddCommand(newImportKuredCommand(a))
	return cmd
}

type kuredImport struct {
	file, name string
	schedule   bool
}

func newImportKuredCommand(a *app) *cobra.Command {
	var options kuredImport
	cmd := &cobra.Command{
		Use:   "kured [FILE]",
		Short: "Print kured's settings as a policy, or as a reboot schedule",
		Long: `Print kured's flags and KURED_* variables as a policy, or as a reboot schedule.

FILE (- for standard input) holds kured's DaemonSet, a Flux HelmRelease or the values
of kured's chart. Without FILE it finds the DaemonSet in the cluster: in the namespace
given with -n, or in any. It changes nothing. Each setting that cannot be carried over
is named on standard error.`,
		Example: `  nodegate import kured > policy.yaml
  helm get manifest kured -n kured | nodegate import kured - -n kured
  nodegate import kured --schedule | kubectl apply -f -`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if options.file != "" {
					return errors.New("give one manifest")
				}
				options.file = args[0]
			}
			return a.importKured(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVarP(&options.file, "filename", "f", "", "The manifest to read, in place of FILE")
	cmd.Flags().StringVar(&options.name, "name", "", "The DaemonSet's name, if several run kured")
	cmd.Flags().BoolVar(&options.schedule, "schedule", false, "Print the UpgradeSchedule that takes over kured's reboots, not the policy")
	return a.withOutputFlag(cmd)
}

func (a *app) importKured(ctx context.Context, options kuredImport) error {
	found, err := a.findKured(ctx, options.file)
	if err != nil {
		return err
	}
	installation, err := kured.Choose(found, options.name)
	if err != nil {
		return err
	}
	var nodes []corev1.Node
	if options.schedule && options.file == "" {
		list, err := a.clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("listing nodes, to see which taints keep kured off: %w", err)
		}
		nodes = list.Items
	}
	result, err := installation.Import(nodes)
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		fmt.Fprintln(a.errOut, "note:", printable(note))
	}
	var document any = result.Policy
	if options.schedule {
		document = result.Schedule
	}
	if a.output == formatJSON {
		return a.print(document)
	}
	return kured.WriteYAML(a.out, document)
}

func (a *app) findKured(ctx context.Context, file string) ([]kured.Installation, error) {
	if file != "" {
		data, err := a.readFileUpTo(file, kured.MaxManifestSize)
		if err != nil {
			return nil, err
		}
		return kured.InManifest(data, a.kubeconfig.namespace())
	}
	if err := a.connect(); err != nil {
		return nil, err
	}
	sets, err := a.clientset.AppsV1().DaemonSets(a.kubeconfig.namespace()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing DaemonSets: %w", err)
	}
	return kured.InDaemonSets(sets.Items)
}
