package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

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
	body, err := json.Marshal(struct {
		Text string `json:"text"`
	}{slackText(text)})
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
	return newRefusal(response)
}

// refusal is a receiver's answer other than success.
type refusal struct {
	status     int
	reply      string
	retryAfter time.Duration
}

func newRefusal(response *http.Response) *refusal {
	// The reply and the header only add detail, so it does not matter if they cannot be read.
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	if len(reply) == maxReplyBytes {
		// A cut could leave half of an echoed token, which redact would not know.
		reply = nil
	}
	return &refusal{
		status:     response.StatusCode,
		reply:      string(reply),
		retryAfter: time.Duration(min(seconds, maxRetryAfterSeconds)) * time.Second,
	}
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the receiver answered %d %s %q", r.status, http.StatusText(r.status), r.reply)
}

// final reports whether asking again would get the same answer.
func (r *refusal) final() bool {
	return r.status < http.StatusInternalServerError &&
		r.status != http.StatusTooManyRequests && r.status != http.StatusRequestTimeout
}
