package gates

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

// query runs an instant query at the server's own time. A scalar comes back as
// one sample with no labels.
func (c *connection) query(ctx context.Context, expression string) (model.Vector, error) {
	value, _, _, err := prometheusv1.NewAPI(&strictClient{connection: c}).Query(ctx, expression, time.Time{})
	if refused, ok := errors.AsType[strictError](err); ok {
		return nil, c.failure(refused.error)
	}
	if err != nil {
		return nil, c.failure(c.refusal("the answer is not a query result", err.Error()))
	}
	switch value := value.(type) {
	case model.Vector:
		if !slices.Contains(value, nil) {
			return value, nil
		}
	case *model.Scalar:
		return model.Vector{{Value: value.Value}}, nil
	}
	return nil, c.failure(errors.New("the result is neither an instant vector nor a scalar"))
}

// uptime goes by the server's own clock where the server tells it.
func (c *connection) uptime(ctx context.Context, now time.Time) (started time.Time, uptime time.Duration, err error) {
	response, body, err := c.getComplete(ctx, c.url("/api/v1/status/runtimeinfo")) //nolint:bodyclose // get closes it.
	if err != nil {
		return time.Time{}, 0, c.failure(fmt.Errorf("reading its uptime: %w", err))
	}
	var info struct {
		Data struct{ StartTime, ServerTime time.Time }
	}
	if json.Unmarshal(body, &info) != nil || info.Data.StartTime.IsZero() {
		return time.Time{}, 0, c.failure(errors.New("it does not tell its start time, which minUptime needs"))
	}
	date, _ := http.ParseTime(response.Header.Get("Date")) // Zero if absent.
	return info.Data.StartTime, cmp.Or(info.Data.ServerTime, date, now).Sub(info.Data.StartTime), nil
}

// envelope is what surrounds every answer of the Prometheus API.
type envelope struct {
	Status   string
	Error    string
	Warnings []string
	// IsPartial is VictoriaMetrics' mark of missing data.
	IsPartial bool
	// Message is set if it was the API server's proxy that answered.
	Message string
}

// getComplete fails unless the answer is a success with nothing missing.
func (c *connection) getComplete(ctx context.Context, address *url.URL) (*http.Response, []byte, error) {
	response, body, err := c.get(ctx, address)
	if err != nil {
		return nil, nil, err
	}
	var answer envelope
	switch malformed := json.Unmarshal(body, &answer) != nil; {
	case response.StatusCode != http.StatusOK:
		err = c.refusal(statusText(response.StatusCode), cmp.Or(answer.Error, answer.Message))
	case malformed || answer.Status != "success":
		err = c.refusal("the answer is not a success of the Prometheus API", answer.Error)
	case answer.IsPartial || len(answer.Warnings) > 0:
		err = c.refusal("the answer may be incomplete", strings.Join(answer.Warnings, "; "))
	}
	return response, body, err
}

// strictClient carries the Prometheus client's queries. It sends them as GET,
// which read-only proxies allow, and lets only complete answers through.
type strictClient struct{ *connection }

// strictError is an error whose text is already fit to show.
type strictError struct{ error }

func (s *strictClient) URL(apiPath string, _ map[string]string) *url.URL { return s.url(apiPath) }

func (s *strictClient) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	form, err := io.ReadAll(cmp.Or[io.Reader](request.Body, http.NoBody))
	if err != nil {
		return nil, nil, err
	}
	address := *request.URL
	// Thanos and VictoriaMetrics would otherwise answer with what they have.
	address.RawQuery = string(form) + "&partial_response=false&deny_partial_response=1"
	response, body, err := s.getComplete(ctx, &address)
	if err != nil {
		return nil, nil, strictError{err}
	}
	// The client would take a null for an empty result.
	var answer struct {
		Data struct{ Result *[]struct{} }
	}
	if _ = json.Unmarshal(body, &answer); answer.Data.Result == nil {
		return nil, nil, strictError{errors.New("the answer has no result")}
	}
	return response, body, nil
}
