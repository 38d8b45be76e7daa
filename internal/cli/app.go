package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

const (
	defaultNamespace = "nodegate"
	defaultRelease   = "nodegate"
	// requestTimeout bounds a few requests, since a connection to a rebooting API server just goes quiet.
	requestTimeout = 30 * time.Second
)

// app is what every command shares: the terminal and the way to the cluster.
type app struct {
	in          io.Reader
	out, errOut io.Writer
	output      format
	kube        *genericclioptions.ConfigFlags
	// warnings is nil where they go to the log.
	warnings rest.WarningHandler

	// connect sets these. The client knows nodegate's own kinds as well as the built-in ones.
	config    *rest.Config
	clientset kubernetes.Interface
	client    client.WithWatch
}

// namespace is where nodegate is installed. The kubeconfig's namespace is
// where the user works, which says nothing about that.
func (a *app) namespace() string {
	return cmp.Or(*a.kube.Namespace, defaultNamespace)
}

// connect makes the clients from the kubeconfig. It sends no request.
func (a *app) connect() error {
	config, err := a.kube.ToRESTConfig()
	// With no configuration at all, kubectl's loader falls back to this address.
	unconfigured := err == nil && config.Host == clientcmd.ClusterDefaults.Server && *a.kube.APIServer == ""
	if unconfigured || clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// The API server's priority and fairness paces us better than a fixed rate.
	config.QPS = -1
	config.WarningHandler = a.warnings
	config.UserAgent = "nodegate/" + buildVersion()
	a.config = config
	if a.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	a.client, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return err
}
