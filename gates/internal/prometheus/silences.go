package prometheus

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/alertmanager/pkg/labels"
)

type silence struct {
	Status   struct{ State string }
	Matchers []silenceMatcher
}

type silenceMatcher struct {
	Name, Value string
	IsRegex     bool
	IsEqual     *bool
}

// ActiveSilences reads silences and not Alertmanager's alerts, which it forgets
// in a restart and lets lapse when Prometheus is down.
func (c *Client) ActiveSilences(ctx context.Context) (active []labels.Matchers, err error) {
	head, err := c.get(ctx, "/api/v2/silences", nil, func(s *stream) (err error) {
		active, err = readSilences(s)
		return err
	})
	switch {
	case err != nil:
		return nil, c.Failure(err)
	case head.status != http.StatusOK:
		return nil, c.Failure(errors.New(statusText(head.status)))
	case head.malformed:
		return nil, c.Failure(errors.New("the answer is not a list of silences"))
	}
	return active, nil
}

func readSilences(s *stream) (active []labels.Matchers, err error) {
	err = s.list(func() error {
		var entry silence
		if err := s.decoder.Decode(&entry); err != nil || entry.Status.State != "active" {
			return err
		}
		var matchers labels.Matchers
		for _, m := range entry.Matchers {
			matcher, err := labels.NewMatcher(m.matchType(), m.Name, m.Value)
			if err != nil {
				return err
			}
			matchers = append(matchers, matcher)
		}
		if len(matchers) == 0 {
			return errMalformed
		}
		active = append(active, matchers)
		return nil
	})()
	return active, err
}

func (m silenceMatcher) matchType() labels.MatchType {
	switch negated := m.IsEqual != nil && !*m.IsEqual; {
	case m.IsRegex && negated:
		return labels.MatchNotRegexp
	case m.IsRegex:
		return labels.MatchRegexp
	case negated:
		return labels.MatchNotEqual
	}
	return labels.MatchEqual
}
