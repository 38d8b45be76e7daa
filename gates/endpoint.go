package gates

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodegate/nodegate/gates/internal/decode"
)

// Endpoint is how to reach Prometheus or Alertmanager. It has a URL or a Service.
type Endpoint struct {
	// URL is the server's base address, with any path prefix.
	URL string `json:"url,omitempty"`
	// Service is reached through the API server from outside the cluster.
	Service *Service `json:"service,omitempty"`
	// TLS sets how an https server is verified, and a client certificate.
	TLS *TLS `json:"tls,omitempty"`
	// BearerToken is sent in the Authorization header.
	BearerToken *SecretKey `json:"bearerToken,omitempty"`
	// BasicAuth is sent in the Authorization header.
	BasicAuth *BasicAuth `json:"basicAuth,omitempty"`
	// Headers are sent with each request, as X-Scope-OrgID is for Mimir.
	Headers map[string]string `json:"headers,omitempty"`
	// SecretHeaders are headers whose values are in Secrets.
	SecretHeaders map[string]SecretKey `json:"secretHeaders,omitempty"`
}

// Service is a Kubernetes Service.
type Service struct {
	// Namespace is the Service's namespace.
	Namespace string `json:"namespace"`
	// Name is the Service's name.
	Name string `json:"name"`
	// Port is the number of one of its ports.
	Port string `json:"port"`
	// HTTPS is set if that port speaks TLS.
	HTTPS bool `json:"https,omitempty"`
	// Path is the server's path prefix.
	Path string `json:"path,omitempty"`
}

// TLS holds PEM material for an https connection.
type TLS struct {
	// CA replaces the system's certificate authorities.
	CA *SecretKey `json:"ca,omitempty"`
	// Cert is a client certificate.
	Cert *SecretKey `json:"cert,omitempty"`
	// Key is the client certificate's private key.
	Key *SecretKey `json:"key,omitempty"`
	// ServerName is the name to expect in the server's certificate, if not its host.
	ServerName string `json:"serverName,omitempty"`
}

// BasicAuth is a user name and a password.
type BasicAuth struct {
	// Username is the user's name.
	Username string `json:"username"`
	// Password is where the password is.
	Password SecretKey `json:"password"`
}

// SecretKey is one value of a Secret in nodegate's namespace.
type SecretKey struct {
	// Secret is the Secret's name.
	Secret string `json:"secret"`
	// Key is the value's key in it.
	Key string `json:"key"`
}

// No message here repeats a value: it may be a credential in the wrong place.
func (e *Endpoint) validate(at decode.Field) {
	switch {
	case (e.URL == "") == (e.Service == nil):
		at.Problem("needs either url or service")
	case e.Service != nil:
		e.Service.validate(at.Child("service"))
	default:
		validateURL(at.Child("url"), e.URL)
	}
	if e.BearerToken != nil && e.BasicAuth != nil {
		at.Problem("has both bearerToken and basicAuth; choose one")
	}
	e.BearerToken.validate(at.Child("bearerToken"))
	e.BasicAuth.validate(at.Child("basicAuth"))
	e.TLS.validate(at.Child("tls"))
	if base, err := e.base(); e.TLS != nil && err == nil && base.Scheme == "http" {
		at.Child("tls").Problem("would not be used over http; use https")
	}
	e.validateHeaders(at)
}

func validateURL(at decode.Field, address string) {
	switch parsed, err := url.Parse(address); {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		at.Problem("must be like http://host:9090 or https://host/prefix")
	case parsed.User != nil:
		at.Problem("must not hold credentials; use basicAuth, which reads a Secret")
	case parsed.RawQuery != "" || parsed.Fragment != "":
		at.Problem("must end with its path, without ? or #")
	}
}

var headerName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func (e *Endpoint) validateHeaders(at decode.Field) {
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		switch header := at.Child("headers").Child(name); {
		case !headerName.MatchString(name) || strings.ContainsAny(e.Headers[name], "\r\n"):
			header.Problem("is not a valid header")
		case strings.EqualFold(name, "Authorization"):
			header.Problem("would put a credential in the policy; use bearerToken, basicAuth or secretHeaders")
		case strings.HasPrefix(strings.ToLower(name), "impersonate-"):
			header.Problem("would be taken by the API server as meant for itself")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.SecretHeaders)) {
		header := at.Child("secretHeaders").Child(name)
		if !headerName.MatchString(name) {
			header.Problem("is not a valid header")
		}
		new(e.SecretHeaders[name]).validate(header)
	}
}

var servicePath = regexp.MustCompile(`^/?([\w~-][\w.~-]*/?)*$`)

func (s *Service) validate(at decode.Field) {
	validateNamespace(at.Child("namespace"), s.Namespace)
	if len(validation.IsDNS1123Label(s.Name)) > 0 {
		at.Child("name").Problem("must be a Service's name")
	}
	if port, err := strconv.ParseUint(s.Port, 10, 16); err != nil || port == 0 {
		at.Child("port").Problem("must be a port's number, such as 9090")
	}
	if !servicePath.MatchString(s.Path) {
		at.Child("path").Problem("must be a plain path such as /prometheus")
	}
}

func (t *TLS) validate(at decode.Field) {
	if t == nil {
		return
	}
	t.CA.validate(at.Child("ca"))
	t.Cert.validate(at.Child("cert"))
	t.Key.validate(at.Child("key"))
	if (t.Cert == nil) != (t.Key == nil) {
		at.Problem("needs both cert and key, or neither")
	}
}

func (b *BasicAuth) validate(at decode.Field) {
	if b == nil {
		return
	}
	if b.Username == "" {
		at.Child("username").Problem("is required")
	}
	b.Password.validate(at.Child("password"))
}

func (k *SecretKey) validate(at decode.Field) {
	if k != nil && (len(validation.IsDNS1123Subdomain(k.Secret)) > 0 || len(validation.IsConfigMapKey(k.Key)) > 0) {
		at.Problem("must name a Secret and its key, as in {secret: prometheus-auth, key: token}")
	}
}

// base is the server's address from inside the cluster.
func (e *Endpoint) base() (*url.URL, error) {
	s := e.Service
	if s == nil {
		return url.Parse(e.URL)
	}
	base := &url.URL{Scheme: "http", Host: s.Name + "." + s.Namespace + ".svc:" + s.Port, Path: cmp.Or(s.Path, "/")}
	if s.HTTPS {
		base.Scheme = "https"
	}
	return base, nil
}

// hasCredentials tells whether a Secret proves who we are.
func (e *Endpoint) hasCredentials() bool {
	return e.BearerToken != nil || e.BasicAuth != nil || len(e.SecretHeaders) > 0 || e.TLS != nil && e.TLS.Cert != nil
}
