package cli

import (
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/server"
)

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
	flags.StringVar(&o.NodeName, "node-name", "", "The node that this replica runs on")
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
	return os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv("KUBECONFIG") == "" && a.kubeconfig.path == ""
}
