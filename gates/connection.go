package gates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

// connection asks one server, for the length of one poll.
type connection struct {
	// name is how errors refer to the server.
	name   string
	base   *url.URL
	header http.Header
	client *http.Client
	// confidential is set if requests carry credentials. A server may echo
	// those in any form, so nothing that it says is then repeated in an error.
	confidential bool
	close        func()
}

func (env *environment) connect(ctx context.Context, product string, e *Endpoint) (*connection, error) {
	base, err := e.base()
	if err != nil {
		return nil, fmt.Errorf("the URL of %s is not valid", product)
	}
	c := &connection{name: product + " at " + base.Host, base: base, header: http.Header{}, confidential: e.hasCredentials(), close: func() {}}
	for name, value := range e.Headers {
		c.header.Set(name, value)
	}
	if e.Service != nil && !env.InCluster {
		err = env.viaAPIServer(c, e)
	} else {
		err = env.directly(ctx, c, e)
	}
	if err != nil {
		return nil, c.failure(err)
	}
	// A redirect would take our headers elsewhere, and usually leads to a login page.
	c.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

func (env *environment) directly(ctx context.Context, c *connection, e *Endpoint) error {
	if err := env.credentialHeaders(ctx, e, c.header); err != nil {
		return err
	}
	config, err := env.tlsConfig(ctx, e.TLS)
	if err != nil {
		return err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true}
	c.client, c.close = &http.Client{Transport: transport}, transport.CloseIdleConnections
	return nil
}

func (env *environment) viaAPIServer(c *connection, e *Endpoint) error {
	if c.confidential {
		return errors.New("the API server's proxy cannot pass credentials on; from outside the cluster, give a url")
	}
	api, ok := env.client.CoreV1().RESTClient().(*rest.RESTClient)
	if !ok || api == nil {
		return errors.New("this client cannot use the API server's proxy")
	}
	s := e.Service
	c.base = api.Get().Namespace(s.Namespace).Resource("services").Name(c.base.Scheme + ":" + s.Name + ":" + s.Port).
		SubResource("proxy").Suffix(path.Clean("/" + s.Path)).URL()
	c.client = &http.Client{}
	if api.Client != nil {
		c.client.Transport = api.Client.Transport
	}
	return nil
}

func (c *connection) failure(err error) error { return fmt.Errorf("%s: %w", c.name, err) }

// url places an API path under the server's prefix.
func (c *connection) url(apiPath string) *url.URL {
	address := *c.base
	address.Path, address.RawPath, address.RawQuery = path.Join("/", address.Path, apiPath), "", ""
	return &address
}

// answerHead is what get knows of an answer besides its content.
type answerHead struct {
	status int
	// date is zero if the server did not tell its time.
	date      time.Time
	malformed bool
}

// get reads the answer's body, whatever its status. It fails if there is no whole answer.
func (c *connection) get(ctx context.Context, apiPath string, parameters url.Values, read func(*stream) error) (answerHead, error) {
	address := c.url(apiPath)
	address.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return answerHead{}, plainCause(err)
	}
	request.Header = c.header.Clone()
	request.Host = cmp.Or(c.header.Get("Host"), request.Host)
	response, err := c.client.Do(request)
	if err != nil {
		return answerHead{}, c.transportError(err)
	}
	defer response.Body.Close()
	body := newStream(response.Body)
	head := answerHead{status: response.StatusCode, malformed: read(body) != nil || body.decoder.More()}
	head.date, _ = http.ParseTime(response.Header.Get("Date"))
	switch {
	case body.broken == nil:
		return head, nil
	case errors.Is(body.broken, errAnswerTooLarge), errors.Is(body.broken, errEntryTooLarge):
		return head, body.broken
	}
	return head, fmt.Errorf("the answer broke off: %w", c.transportError(body.broken))
}

func (c *connection) transportError(err error) error {
	// net/http quotes the bytes of a malformed answer.
	if err = plainCause(err); c.confidential && strings.Contains(err.Error(), `"`) {
		return errors.New("the request or its answer is not valid HTTP")
	}
	return err
}

// refusal describes an answer that is not a success, with the server's own
// words where those are safe to show.
func (c *connection) refusal(summary, said string) error {
	if said == "" || c.confidential {
		return errors.New(summary)
	}
	return fmt.Errorf("%s: %s", summary, clip(said, 240))
}

func statusText(code int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
}
