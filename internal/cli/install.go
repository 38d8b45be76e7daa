package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/doctor"
	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/server"
)

const doctorTimeout = time.Minute

func newDoctorCommand(a *app) *cobra.Command {
	return a.withOutputFlag(&cobra.Command{
		Use:   "doctor",
		Short: "Check the install, and look for what will get in a drain's way",
		Long: `Check the install, and look for what will get in a drain's way.

It changes nothing: its cordon and its privileged pod are dry runs. A check that
you lack the permission for is reported as unknown, and the others go on.

Exit codes: 0 nothing worse than a warning, 1 an error, 2 a check failed,
3 a check could not be made.`,
		Example: `  nodegate doctor
  nodegate doctor -n platform -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context()) },
	})
}

func (a *app) doctor(ctx context.Context) error {
	if err := a.connect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
	defer cancel()
	facts, err := doctor.Gather(ctx, a.clientset, a.client, a.namespace())
	if err != nil {
		return err
	}
	report := doctor.Examine(facts)
	if a.output == formatText {
		printFindings(a.out, report.Findings)
	} else if err := a.print(report); err != nil {
		return err
	}
	return map[doctor.Level]error{doctor.Fail: exitBlocked, doctor.Unknown: exitUnknown}[report.Level]
}

func printFindings(out io.Writer, findings []doctor.Finding) {
	colours := map[doctor.Level]colour{doctor.OK: green, doctor.Warn: yellow, doctor.Unknown: yellow, doctor.Fail: red}
	for _, finding := range findings {
		level := string(finding.Level)
		if finding.Level != doctor.OK {
			level = strings.ToUpper(level)
		}
		fmt.Fprintf(out, "%s  %-14s  %s\n", paint(out, colours[finding.Level], fmt.Sprintf("%-7s", level)), finding.Check, printable(finding.Message))
		if finding.Remedy != "" {
			fmt.Fprintf(out, "%25s-> %s\n", "", printable(finding.Remedy))
		}
	}
}

func newWindDownCommand(a *app) *cobra.Command {
	// Helm gives a hook five minutes, and prints its log only if it ends by then.
	timeout, upgrader := span(4*time.Minute), true
	cmd := &cobra.Command{
		Use:   "wind-down",
		Short: "Abort every run before an uninstall, and name the nodes still cordoned",
		Long: `Abort every run that has not ended, wait until the controller has undone what they set,
and name the nodes that are still cordoned.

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
			}
			return a.printCordons(cmd.Context())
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

func (a *app) printCordons(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	nodes, err := a.clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: "spec.unschedulable=true"})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	if len(nodes.Items) == 0 {
		fmt.Fprintln(a.out, "No node is cordoned.")
	}
	for i := range nodes.Items {
		fmt.Fprintln(a.out, "Still cordoned:", printable(doctor.DescribeCordon(&nodes.Items[i], time.Now())))
	}
	return nil
}

func newServeCommand(a *app) *cobra.Command {
	var o server.Options
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the webhook and the controllers, as the chart's pods do",
		Example: `  nodegate serve --namespace nodegate --upgrader=false`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			o.Namespace, o.Version, o.InCluster = a.namespace(), buildVersion(), a.inCluster()
			return server.Run(cmd.Context(), a.config, a.clientset, a.client.Scheme(), &o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Name, "name", defaultRelease, "The release's full name: that of its Service, Role, Lease and webhook configurations")
	flags.StringVar(&o.ServiceAccount, "service-account", defaultRelease, "The service account that runs are judged as")
	flags.StringVar(&o.Image, "image", "", "nodegate's own image, for the Jobs of a run")
	flags.StringVar(&o.ImagePullPolicy, "image-pull-policy", string(corev1.PullIfNotPresent), "The pull policy of that image")
	flags.StringSliceVar(&o.ImagePullSecrets, "image-pull-secrets", nil, "The pull Secrets of that image")
	flags.StringVar(&o.WebhookAddress, "webhook-address", ":9443", "Where to serve the webhook")
	flags.StringVar(&o.MetricsAddress, "metrics-address", ":8080", "Where to serve /metrics")
	flags.StringVar(&o.HealthAddress, "health-address", ":8081", "Where to serve /healthz and /readyz")
	flags.StringVar(&o.CertDir, "cert-dir", "", "A directory with tls.crt and tls.key; unset, nodegate issues its own")
	flags.StringVar(&o.NotifySecret, "notify-secret", "", "The Secret that says where to send notifications")
	flags.StringSliceVar(&o.JobNamespaces, "job-namespaces", nil, "Namespaces whose upgrade Jobs take slots")
	flags.StringSliceVar(&o.DrainTaints, "drain-taints", nil, "Taint keys that count as a cordon")
	flags.BoolVar(&o.Defaults, "defaults", false, "Add the policy's default annotations to workloads")
	flags.BoolVar(&o.Upgrader, "upgrader", true, "Run upgrades and reboots; false serves the webhook alone")
	return cmd
}

// inCluster reports whether we run in a pod, on its service account.
func (a *app) inCluster() bool {
	return os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv("KUBECONFIG") == "" && *a.kube.KubeConfig == ""
}

// version is set by the linker in release builds.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

type versionInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand(a *app) *cobra.Command {
	return a.withOutputFlag(&cobra.Command{
		Use:     "version",
		Short:   "Print the version of this binary",
		Example: "  nodegate version -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			info := versionInfo{Version: buildVersion(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			if a.output != formatText {
				return a.print(info)
			}
			_, err := fmt.Fprintf(a.out, "nodegate %s (%s, %s)\n", info.Version, info.Go, info.Platform)
			return err
		},
	})
}
