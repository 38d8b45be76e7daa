// Package prometheus asks Prometheus, its look-alikes and Alertmanager. Unlike the
// official client it reads an answer an entry at a time, so a storm of alerts costs
// little memory, and it takes a partial answer for a failure.
package prometheus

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

	"github.com/nodegate/nodegate/internal/words"
)

// Client asks one server.
type Client struct {
	// Name is how errors refer to the server.
	Name   string
	Base   *url.URL
	Header http.Header
	// Transport is the default one if nil.
	Transport http.RoundTripper
	// Confidential is set if requests carry credentials. A server may echo
	// those in any form, so nothing that it says is then repeated in an error.
	Confidential bool
}

// Failure names the server in an error.
func (c *Client) Failure(err error) error { return fmt.Errorf("%s: %w", c.Name, err) }

// url places an API path under the server's prefix.
func (c *Client) url(apiPath string) *url.URL {
	address := *c.Base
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
func (c *Client) get(ctx context.Context, apiPath string, parameters url.Values, read func(*stream) error) (answerHead, error) {
	address := c.url(apiPath)
	address.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return answerHead{}, words.PlainCause(err)
	}
	request.Header = c.Header.Clone()
	request.Host = cmp.Or(c.Header.Get("Host"), request.Host)
	// A redirect would take our headers elsewhere, and usually leads to a login page.
	client := http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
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

func (c *Client) transportError(err error) error {
	err = words.PlainCause(err)
	// net/http quotes the bytes of a malformed answer.
	if c.Confidential && strings.Contains(err.Error(), `"`) {
		return errors.New("the request or its answer is not valid HTTP")
	}
	return err
}

// refusal describes an answer that is not a success, with the server's own
// words where those are safe to show.
func (c *Client) refusal(summary, said string) error {
	if said == "" || c.Confidential {
		return errors.New(summary)
	}
	return fmt.Errorf("%s: %s", summary, words.Line(said, 240))
}

func statusText(code int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
}
