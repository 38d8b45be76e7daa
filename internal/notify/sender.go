package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

type sender interface {
	send(ctx context.Context, text string) error
}

func newSender(address string) (sender, error) {
	parsed, err := url.Parse(address)
	switch {
	case strings.ContainsFunc(address, unicode.IsSpace):
		return nil, errors.New("it contains a space; write one URL a line, and %20 for a space inside one")
	case err != nil || parsed.Scheme == "":
		return nil, errors.New("it is not a URL")
	case parsed.Scheme != "http" && parsed.Scheme != "https":
		return newService(address)
	case parsed.Hostname() == "":
		return nil, errors.New("it names no host")
	}
	return webhook(address), nil
}

const (
	maxReplyBytes        = 200
	maxRetryAfterSeconds = 300
)

// webhook is the URL of a Slack incoming webhook, or of a service that takes the same JSON.
type webhook string

// A followed redirect would turn the POST into a GET, and look like a delivery.
var webhookClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (w webhook) send(ctx context.Context, text string) error {
	body, err := json.Marshal(map[string]string{"text": slackText(text)})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := webhookClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	// The reply and the header only add detail, so it does not matter if they cannot be read.
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	if len(reply) == maxReplyBytes {
		// A cut could leave half of an echoed token, which redact would not know.
		reply = nil
	}
	retryAfter := time.Duration(min(seconds, maxRetryAfterSeconds)) * time.Second
	return &refusal{status: response.StatusCode, reply: string(reply), retryAfter: retryAfter}
}

// refusal is a receiver's answer other than success.
type refusal struct {
	status     int
	reply      string
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the receiver answered %d %s %q", r.status, http.StatusText(r.status), r.reply)
}

// final reports whether asking again would get the same answer.
func (r *refusal) final() bool {
	return r.status < http.StatusInternalServerError &&
		r.status != http.StatusTooManyRequests && r.status != http.StatusRequestTimeout
}

// maxOpenCalls bounds the calls left behind by a receiver that hangs, since shoutrrr cannot cancel one.
const maxOpenCalls = 8

// service sends through shoutrrr.
type service struct {
	types.Service
	openCalls chan struct{}
}

func newService(url string) (*service, error) {
	s := &service{openCalls: make(chan struct{}, maxOpenCalls)}
	err := withoutPanic(func() (err error) {
		s.Service, err = new(router.ServiceRouter).Locate(url)
		return err
	})
	switch {
	case errors.Is(err, router.ErrUnknownService):
		return nil, errors.New("its scheme is neither https nor a service that shoutrrr knows")
	case err != nil && s.Service != nil:
		return nil, fmt.Errorf("it is not a valid URL for the service %s", s.GetID())
	case err != nil:
		return nil, errors.New("shoutrrr cannot read it")
	}
	return s, nil
}

func (s *service) send(ctx context.Context, text string) error {
	select {
	case s.openCalls <- struct{}{}:
	default:
		return errors.New("the receiver has not answered earlier messages")
	}
	asText := plainText
	if s.GetID() == "slack" {
		asText = slackText
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-s.openCalls }()
		result <- withoutPanic(func() error { return s.Send(asText(text), &types.Params{}) })
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("waiting for the receiver: %w", ctx.Err())
	}
}

// withoutPanic keeps an odd URL or reply from ending the process that also serves the webhook.
func withoutPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("shoutrrr panicked: %v", cause)
		}
	}()
	return call()
}
