package gates

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodegate/nodegate/gates/internal/prometheus"
	"github.com/nodegate/nodegate/internal/words"
)

// connect returns a client for one poll, and a function that ends its connections.
func (env *environment) connect(ctx context.Context, product string, e *Endpoint) (client *prometheus.Client, disconnect func(), err error) {
	base, err := e.base()
	if err != nil {
		return nil, nil, fmt.Errorf("the URL of %s is not valid", product)
	}
	client = &prometheus.Client{Name: product + " at " + base.Host, Base: base, Header: http.Header{}, Confidential: e.hasCredentials()}
	for name, value := range e.Headers {
		client.Header.Set(name, value)
	}
	direct := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	if e.Service != nil && !env.InCluster {
		err = env.viaAPIServer(client, e.Service)
	} else if err = env.credentialHeaders(ctx, e, client.Header); err == nil {
		client.Transport = direct
		direct.TLSClientConfig, err = env.tlsConfig(ctx, e.TLS)
	}
	if err != nil {
		return nil, nil, client.Failure(err)
	}
	return client, direct.CloseIdleConnections, nil
}

func (env *environment) viaAPIServer(client *prometheus.Client, s *Service) error {
	if client.Confidential {
		return errors.New("the API server's proxy cannot pass credentials on; from outside the cluster, give a url")
	}
	api, ok := env.client.CoreV1().RESTClient().(*rest.RESTClient)
	if !ok || api == nil {
		return errors.New("this client cannot use the API server's proxy")
	}
	client.Base = api.Get().Namespace(s.Namespace).Resource("services").Name(client.Base.Scheme + ":" + s.Name + ":" + s.Port).
		SubResource("proxy").Suffix(path.Clean("/" + s.Path)).URL()
	if api.Client != nil {
		client.Transport = api.Client.Transport
	}
	return nil
}

// secret reads a value anew for each poll, so a rotated one takes effect at once.
func (env *environment) secret(ctx context.Context, ref *SecretKey) (string, error) {
	if env.Namespace == "" {
		return "", fmt.Errorf("no namespace was given in which to find the Secret %s", ref.Secret)
	}
	secret, err := env.client.CoreV1().Secrets(env.Namespace).Get(ctx, ref.Secret, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading a Secret in %s: %w", env.Namespace, words.PlainCause(err))
	}
	// A file that was made into a Secret usually ends with a newline.
	value := strings.TrimRight(string(secret.Data[ref.Key]), "\r\n")
	if value == "" {
		return "", fmt.Errorf("the Secret %s/%s has nothing under the key %s", env.Namespace, ref.Secret, ref.Key)
	}
	return value, nil
}

// credentialHeaders adds the endpoint's secret headers to header.
func (env *environment) credentialHeaders(ctx context.Context, e *Endpoint, header http.Header) error {
	for name, ref := range e.SecretHeaders {
		value, err := env.secret(ctx, &ref)
		if err != nil {
			return err
		}
		header.Set(name, value)
	}
	switch {
	case e.BearerToken != nil:
		token, err := env.secret(ctx, e.BearerToken)
		header.Set("Authorization", "Bearer "+token)
		return err
	case e.BasicAuth != nil:
		password, err := env.secret(ctx, &e.BasicAuth.Password)
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(e.BasicAuth.Username+":"+password)))
		return err
	}
	return nil
}

func (env *environment) tlsConfig(ctx context.Context, t *TLS) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t == nil {
		return config, nil
	}
	config.ServerName = t.ServerName
	if t.CA != nil {
		authorities, err := env.secret(ctx, t.CA)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fmt.Errorf("the key %s of the Secret %s holds no PEM certificate", t.CA.Key, t.CA.Secret)
		}
	}
	if t.Cert == nil || t.Key == nil {
		return config, nil
	}
	certificate, err := env.clientCertificate(ctx, t)
	config.Certificates = []tls.Certificate{certificate}
	return config, err
}

func (env *environment) clientCertificate(ctx context.Context, t *TLS) (tls.Certificate, error) {
	cert, err := env.secret(ctx, t.Cert)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := env.secret(ctx, t.Key)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		// The cause may quote the key.
		return tls.Certificate{}, errors.New("the client certificate and key are not a PEM pair")
	}
	return pair, nil
}
