package gates

import (
	"context"
	"encoding/json"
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

// activeSilences reads silences and not Alertmanager's alerts, which it forgets
// in a restart and lets lapse when Prometheus is down.
func (env *environment) activeSilences(ctx context.Context, e *Endpoint) ([]Matchers, error) {
	if e == nil {
		return nil, nil
	}
	c, err := env.connect(ctx, "Alertmanager", e)
	if err != nil {
		return nil, err
	}
	defer c.close()
	response, body, err := c.get(ctx, c.url("/api/v2/silences")) //nolint:bodyclose // get closes it.
	if err != nil {
		return nil, c.failure(err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, c.failure(errors.New(statusText(response.StatusCode)))
	}
	active, ok := parseSilences(body)
	if !ok {
		return nil, c.failure(errors.New("the answer is not a list of silences"))
	}
	return active, nil
}

func parseSilences(body []byte) (active []Matchers, ok bool) {
	var silences []silence
	if json.Unmarshal(body, &silences) != nil || silences == nil {
		return nil, false
	}
	for _, s := range silences {
		if s.Status.State != "active" {
			continue
		}
		var matchers Matchers
		for _, m := range s.Matchers {
			matcher, err := labels.NewMatcher(m.matchType(), m.Name, m.Value)
			if err != nil {
				return nil, false
			}
			matchers.all = append(matchers.all, matcher)
		}
		if len(matchers.all) == 0 {
			return nil, false
		}
		active = append(active, matchers)
	}
	return active, true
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
