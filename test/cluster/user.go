package cluster

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// User is one identity's way into the cluster. Its clients are not rate-limited.
type User struct {
	Config    *rest.Config
	Clientset kubernetes.Interface
	// Client knows nodegate's kinds as well as the built-in ones. It has no cache.
	Client client.WithWatch
	// Kubeconfig is the path of a self-contained kubeconfig file.
	Kubeconfig string

	cluster *Cluster
}

// As returns a user who has only the permissions that RBAC grants; see [Cluster.Grant].
func (c *Cluster) As(name string, groups ...string) (*User, error) {
	pair, err := c.authority.issue(name, groups)
	if err != nil {
		return nil, err
	}
	return c.newUser(&clientcmdapi.AuthInfo{ClientCertificateData: pair.cert, ClientKeyData: pair.key})
}

// AsServiceAccount returns a user with a token of the service account, which it creates if need be.
func (c *Cluster) AsServiceAccount(ctx context.Context, namespace, name string) (*User, error) {
	accounts := c.Clientset.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year))}}
	token, err := accounts.CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return c.newUser(&clientcmdapi.AuthInfo{Token: token.Status.Token})
}

// Grant binds a ClusterRole, such as cluster-admin, to a user's name.
func (c *Cluster) Grant(ctx context.Context, clusterRole, user string) error {
	name := fmt.Sprintf("grant-%d", c.serial.Add(1))
	return c.Kubectl(ctx, "create", "clusterrolebinding", name, "--clusterrole", clusterRole, "--user", user).Err()
}

func (c *Cluster) newUser(credentials *clientcmdapi.AuthInfo) (*User, error) {
	const name = "nodegate-local"
	u := &User{cluster: c, Kubeconfig: c.sandbox.path(fmt.Sprintf("kubeconfig-%d", c.serial.Add(1)))}
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + c.address, CertificateAuthorityData: c.authority.pem}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: credentials},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, u.Kubeconfig)
	if err != nil {
		return nil, err
	}
	if u.Config, err = clientcmd.BuildConfigFromFlags("", u.Kubeconfig); err != nil {
		return nil, err
	}
	u.Config.QPS = -1
	u.Config.WarningHandler = rest.NoWarnings{}
	if u.Clientset, err = kubernetes.NewForConfig(u.Config); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	u.Client, err = client.NewWithWatch(u.Config, client.Options{Scheme: scheme, Log: klog.Background()})
	return u, err
}
