package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	webhookserver "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/certs"
	"github.com/nodegate/nodegate/internal/defaults"
	"github.com/nodegate/nodegate/internal/leader"
	"github.com/nodegate/nodegate/internal/maintenance"
	"github.com/nodegate/nodegate/internal/notify"
	"github.com/nodegate/nodegate/internal/surges"
	"github.com/nodegate/nodegate/internal/webhookconfig"
	"github.com/nodegate/nodegate/upgrader"
	"github.com/nodegate/nodegate/webhook"
)

const (
	defaultRelease = "nodegate"
	startTimeout   = 30 * time.Second
)

type serveOptions struct {
	namespace, name, serviceAccount               string
	image, imagePullPolicy                        string
	imagePullSecrets                              []string
	webhookAddress, metricsAddress, healthAddress string
	certDir, notifySecret                         string
	jobNamespaces, drainTaints                    []string
	defaults, upgrader                            bool
}

func newServeCommand(a *app) *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the webhook and the controllers, as the chart's pods do",
		Example: `  nodegate serve --namespace nodegate --upgrader=false`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.namespace = a.namespace()
			return a.serve(cmd.Context(), &o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", defaultRelease, "The release's full name: that of its Service, Role, Lease and webhook configurations")
	flags.StringVar(&o.serviceAccount, "service-account", defaultRelease, "The service account that runs are judged as")
	flags.StringVar(&o.image, "image", "", "nodegate's own image, for the Jobs of a run")
	flags.StringVar(&o.imagePullPolicy, "image-pull-policy", string(corev1.PullIfNotPresent), "The pull policy of that image")
	flags.StringSliceVar(&o.imagePullSecrets, "image-pull-secrets", nil, "The pull Secrets of that image")
	flags.StringVar(&o.webhookAddress, "webhook-address", ":9443", "Where to serve the webhook")
	flags.StringVar(&o.metricsAddress, "metrics-address", ":8080", "Where to serve /metrics")
	flags.StringVar(&o.healthAddress, "health-address", ":8081", "Where to serve /healthz and /readyz")
	flags.StringVar(&o.certDir, "cert-dir", "", "A directory with tls.crt and tls.key; unset, nodegate issues its own")
	flags.StringVar(&o.notifySecret, "notify-secret", "", "The Secret that says where to send notifications")
	flags.StringSliceVar(&o.jobNamespaces, "job-namespaces", nil, "Namespaces whose upgrade Jobs take slots")
	flags.StringSliceVar(&o.drainTaints, "drain-taints", nil, "Taint keys that count as a cordon")
	flags.BoolVar(&o.defaults, "defaults", false, "Add the policy's default annotations to workloads")
	flags.BoolVar(&o.upgrader, "upgrader", true, "Run upgrades and reboots; false serves the webhook alone")
	return cmd
}

func (a *app) serve(ctx context.Context, o *serveOptions) error {
	listen, err := webhookListener(o.webhookAddress)
	if err != nil {
		return fmt.Errorf("--webhook-address: %w", err)
	}
	clientset, err := a.clientset()
	if err != nil {
		return err
	}
	mgr, err := a.newManager(ctx, clientset, o)
	if err != nil {
		return err
	}
	configurations := webhookconfig.New(clientset, o.name)
	routes, err := a.setUpParts(mgr, clientset, configurations, o)
	if err != nil {
		return err
	}
	if err := serveWebhook(mgr, listen, configurations, routes, o); err != nil {
		return err
	}
	mgr.GetLogger().Info("Starting", "version", buildVersion(), "namespace", o.namespace)
	return mgr.Start(ctx)
}

func (a *app) newManager(ctx context.Context, clientset kubernetes.Interface, o *serveOptions) (manager.Manager, error) {
	lock, err := newLeaderLock(ctx, clientset, o)
	if err != nil {
		return nil, err
	}
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	config.Wrap(lock.Fence)
	mgr, err := manager.New(config, manager.Options{
		Scheme: newScheme(),
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{o.namespace: {}},
			DefaultTransform:  cache.TransformStripManagedFields(),
			ByObject:          map[client.Object]cache.ByObject{&corev1.Node{}: {Transform: trimCachedNode}},
		},
		Metrics:                             metricsserver.Options{BindAddress: o.metricsAddress},
		HealthProbeBindAddress:              o.healthAddress,
		LeaderElection:                      true,
		LeaderElectionID:                    o.name,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       new(leader.LeaseDuration),
	})
	if err != nil {
		return nil, fmt.Errorf("starting: %w", err)
	}
	return mgr, mgr.AddHealthzCheck("ping", healthz.Ping)
}

func newLeaderLock(ctx context.Context, clientset kubernetes.Interface, o *serveOptions) (*leader.Lock, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("reading the host's name: %w", err)
	}
	meta, err := maintenance.OwnedMeta(ctx, clientset, o.namespace, o.name, o.name)
	if err != nil {
		return nil, err
	}
	// No two processes on one host can listen on the same address.
	return leader.OnLease(ctx, clientset, meta, host+"_"+o.webhookAddress)
}

// trimCachedNode drops what makes up most of a Node. Whatever needs more reads the Node live.
func trimCachedNode(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	var ours map[string]string
	for key, value := range node.Annotations {
		if strings.HasPrefix(key, "nodegate.dev/") {
			ours = labels.Merge(ours, labels.Set{key: value})
		}
	}
	if drain.CordonOwner(node) == "" {
		// Only the managed fields tell that it is left over from an earlier cordon.
		delete(ours, drain.OwnerAnnotation)
	}
	node.Annotations, node.ManagedFields = ours, nil
	ready := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type != corev1.NodeReady })
	node.Status = corev1.NodeStatus{Conditions: slices.Clone(ready), Addresses: node.Status.Addresses, NodeInfo: node.Status.NodeInfo}
	return node, nil
}

// setUpParts adds the keeper and the controllers to mgr, and returns the webhook's routes.
func (a *app) setUpParts(mgr manager.Manager, clientset kubernetes.Interface, configurations *webhookconfig.Writer, o *serveOptions) (map[string]http.Handler, error) {
	notifier, err := notify.Setup(mgr, o.namespace, o.notifySecret)
	if err != nil {
		return nil, err
	}
	keeper, err := maintenance.Setup(mgr, clientset, maintenance.Options{
		Namespace: o.namespace, Name: o.name, ServiceAccount: o.serviceAccount,
		JobNamespaces: o.jobNamespaces, DrainTaints: o.drainTaints,
		Runs: o.upgrader, InCluster: a.inCluster(), Notify: notifier.Send, Configurations: configurations,
	})
	if err != nil {
		return nil, err
	}
	if o.upgrader {
		err := upgrader.Setup(mgr, upgrader.Options{
			Namespace: o.namespace, Keeper: keeper, Notifier: notifier,
			Image: o.image, ImagePullPolicy: corev1.PullPolicy(o.imagePullPolicy), ImagePullSecrets: o.imagePullSecrets,
		})
		if err != nil {
			return nil, err
		}
	}
	// Only the upgrader has the right to patch pods.
	if err := surges.Setup(mgr, clientset, surges.Options{ReportOnly: !o.upgrader}); err != nil {
		return nil, err
	}
	routes := webhook.Routes(keeper, clientset, configurations.Owner)
	if o.defaults {
		filler, err := defaults.Setup(mgr, keeper)
		if err != nil {
			return nil, err
		}
		routes["/defaults"] = webhook.Defaults(filler)
	}
	return routes, mgr.AddReadyzCheck("gates", func(*http.Request) error { return keeper.Ready() })
}

// inCluster reports whether we run in a pod, on its service account.
func (a *app) inCluster() bool {
	return os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv("KUBECONFIG") == "" && *a.kube.KubeConfig == ""
}

func webhookListener(address string) (webhookserver.Options, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return webhookserver.Options{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return webhookserver.Options{}, fmt.Errorf("%q is not a port", portText)
	}
	return webhookserver.Options{Host: host, Port: int(port)}, nil
}

func serveWebhook(mgr manager.Manager, listen webhookserver.Options, configurations *webhookconfig.Writer, routes map[string]http.Handler, o *serveOptions) error {
	certificate, err := certs.Setup(mgr, certs.Options{Namespace: o.namespace, Name: o.name, Dir: o.certDir})
	if err != nil {
		return err
	}
	listen.TLSOpts = append(listen.TLSOpts, func(config *tls.Config) { config.GetCertificate = certificate.GetCertificate })
	// This one is never started. It counts the calls by handler, and no secret reaches a metric.
	counted := webhookserver.NewServer(webhookserver.Options{})
	for path, handler := range routes {
		counted.Register(path, handler)
	}
	listen.WebhookMux = http.NewServeMux()
	listen.WebhookMux.Handle("/", configurations.Guard(counted.WebhookMux()))
	server := webhookserver.NewServer(listen)
	return errors.Join(
		mgr.Add(configurations),
		mgr.AddReadyzCheck("paths", configurations.Ready),
		mgr.Add(server),
		mgr.AddReadyzCheck("certificate", certificate.Ready),
		mgr.AddReadyzCheck("webhook", server.StartedChecker()),
	)
}
