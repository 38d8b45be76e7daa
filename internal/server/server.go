// Package server wires one replica together: the leader's lock, the serving certificate,
// admission, the webhook and the controllers, all under one controller-runtime manager.
// Every replica answers the webhook, and the leader also runs the controllers.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	webhookserver "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/nodegate/nodegate/gates/recovery"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/certs"
	"github.com/nodegate/nodegate/internal/defaults"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/leader"
	"github.com/nodegate/nodegate/internal/notify"
	"github.com/nodegate/nodegate/internal/surges"
	"github.com/nodegate/nodegate/internal/webhookconfig"
	"github.com/nodegate/nodegate/upgrader"
	"github.com/nodegate/nodegate/webhook"
)

const startTimeout = 30 * time.Second

// Options are the flags of nodegate serve, and what it knows of its surroundings.
type Options struct {
	// NodeName is that of the replica's own node, if it runs in a pod.
	NodeName string
	Version  string
	// Name is the release's full name.
	Namespace, Name, ServiceAccount               string
	Image, ImagePullPolicy                        string
	ImagePullSecrets                              []string
	WebhookAddress, MetricsAddress, HealthAddress string
	CertDir, NotifySecret                         string
	JobNamespaces, DrainTaints                    []string
	Defaults, Upgrader, InCluster                 bool
}

// Run serves until the context ends. Config is for the controllers, and only the leader can write with it.
func Run(ctx context.Context, config *rest.Config, clientset kubernetes.Interface, scheme *runtime.Scheme, o *Options) error {
	listen, err := webhookListener(o.WebhookAddress)
	if err != nil {
		return fmt.Errorf("--webhook-address: %w", err)
	}
	mgr, err := newManager(ctx, config, clientset, scheme, o)
	if err != nil {
		return err
	}
	configurations := webhookconfig.New(clientset, o.Name)
	routes, err := setUpParts(mgr, clientset, configurations, o)
	if err != nil {
		return err
	}
	if err := serveWebhook(mgr, listen, configurations, routes, o); err != nil {
		return err
	}
	mgr.GetLogger().Info("Starting", "version", o.Version, "namespace", o.Namespace)
	return mgr.Start(ctx)
}

func newManager(ctx context.Context, config *rest.Config, clientset kubernetes.Interface, scheme *runtime.Scheme, o *Options) (manager.Manager, error) {
	lock, err := newLeaderLock(ctx, clientset, o)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Wrap(lock.Fence)
	mgr, err := manager.New(config, manager.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{o.Namespace: {}},
			DefaultTransform:  cache.TransformStripManagedFields(),
		},
		Metrics:                             metricsserver.Options{BindAddress: o.MetricsAddress},
		HealthProbeBindAddress:              o.HealthAddress,
		LeaderElection:                      true,
		LeaderElectionID:                    o.Name,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       new(leader.LeaseDuration),
	})
	if err != nil {
		return nil, fmt.Errorf("starting: %w", err)
	}
	return mgr, mgr.AddHealthzCheck("ping", healthz.Ping)
}

func newLeaderLock(ctx context.Context, clientset kubernetes.Interface, o *Options) (*leader.Lock, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("reading the host's name: %w", err)
	}
	meta, err := kube.OwnedMeta(ctx, clientset, o.Namespace, o.Name, o.Name)
	if err != nil {
		return nil, err
	}
	// No two processes on one host can listen on the same address.
	return leader.OnLease(ctx, clientset, meta, host+"_"+o.WebhookAddress)
}

// setUpParts adds admission and the controllers to mgr, and returns the webhook's routes.
func setUpParts(mgr manager.Manager, clientset kubernetes.Interface, configurations *webhookconfig.Writer, o *Options) (map[string]http.Handler, error) {
	notifier, err := notify.Setup(mgr, o.Namespace, o.NotifySecret)
	if err != nil {
		return nil, err
	}
	admitter, err := admission.Setup(mgr, clientset, admission.Options{
		Namespace: o.Namespace, Name: o.Name, ServiceAccount: o.ServiceAccount,
		DrainTaints: o.DrainTaints,
		Runs:        o.Upgrader, InCluster: o.InCluster, Notify: notifier.Send, Configurations: configurations,
	})
	if err != nil {
		return nil, err
	}
	tracker := recovery.New(clientset, admitter.Collector, admitter, recovery.Options{
		Namespace: o.Namespace, OwnerRole: o.Name, Image: o.Image, ImagePullPolicy: corev1.PullPolicy(o.ImagePullPolicy), ImagePullSecrets: o.ImagePullSecrets,
	})
	if err := mgr.Add(tracker); err != nil {
		return nil, err
	}
	if o.Upgrader {
		err := upgrader.Setup(mgr, upgrader.Options{
			Namespace: o.Namespace, ServiceAccount: o.ServiceAccount, Notify: notifier.Send, RequestEnded: admitter.RecordEnd,
			Admitter: admitter, Nodes: admitter.Collector, Recovery: tracker, Changes: admitter.Subscribe(), Configuration: configurations.Owner,
			Image: o.Image, ImagePullPolicy: corev1.PullPolicy(o.ImagePullPolicy), ImagePullSecrets: o.ImagePullSecrets,
		})
		if err != nil {
			return nil, err
		}
	}
	// Only the upgrader has the right to patch pods.
	if err := surges.Setup(mgr, clientset, surges.Options{ReportOnly: !o.Upgrader}); err != nil {
		return nil, err
	}
	routes := webhook.Routes(webhook.Options{
		Admitter: admitter, Nodes: admitter.Collector, Client: clientset, JobNamespaces: o.JobNamespaces, Configuration: configurations.Owner,
	})
	if o.Defaults {
		filler, err := defaults.Setup(mgr, admitter)
		if err != nil {
			return nil, err
		}
		routes["/defaults"] = webhook.Defaults(filler.Missing)
	}
	return routes, mgr.AddReadyzCheck("gates", func(probe *http.Request) error {
		if err := admitter.Ready(); err != nil {
			return err
		}
		policy, snapshot := admitter.View(nil)
		return standAside(probe.Context(), clientset, o, snapshot.Unproven(policy))
	})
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

func serveWebhook(mgr manager.Manager, listen webhookserver.Options, configurations *webhookconfig.Writer, routes map[string]http.Handler, o *Options) error {
	certificate, err := certs.Setup(mgr, certs.Options{Namespace: o.Namespace, Name: o.Name, Dir: o.CertDir})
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
