package gates

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// secret reads a value anew for each poll, so a rotated one takes effect at once.
func (env *environment) secret(ctx context.Context, ref *SecretKey) (string, error) {
	if env.Namespace == "" {
		return "", fmt.Errorf("no namespace was given in which to find the Secret %s", ref.Secret)
	}
	secret, err := env.client.CoreV1().Secrets(env.Namespace).Get(ctx, ref.Secret, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading a Secret in %s: %w", env.Namespace, plainCause(err))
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
