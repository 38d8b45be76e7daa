package webhookconfig

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAReplacedPathIsAcceptedOnlyForAMoment(t *testing.T) {
	at := func(path string) *configuration {
		return &configuration{webhooks: []webhook{{"cordon.nodegate.dev", path}}}
	}
	first, second, now := "/cordon/"+strings.Repeat("a", 26), "/cordon/"+strings.Repeat("b", 26), time.Now()
	var a accepted
	a.replace(nil, at("/cordon"), now)
	a.replace(at("/cordon"), at(first), now)
	a.replace(at(first), at(second), now)
	for _, c := range []struct {
		path  string
		after time.Duration
		want  bool
	}{{"/cordon", 0, false}, {first, overlap / 2, true}, {first, overlap, false}, {second, 1000 * time.Hour, true}} {
		if got := a.has(c.path, now.Add(c.after)); got != c.want {
			t.Errorf("%s after %s: accepted is %t", c.path, c.after, got)
		}
	}
}

func TestAnOlderChartsPathIsReplacedOnlyAtAStart(t *testing.T) {
	c := &configuration{webhooks: []webhook{
		{"lock.nodegate.dev", ""}, {"labelled.job.nodegate.dev", "/job/" + strings.Repeat("a", 26)}, {"cordon.nodegate.dev", "/cordon"},
	}}
	for due, want := range map[scope][]string{missing: {"/lock/"}, secret: {"/lock/", "/job/"}, all: {"/lock/", "/job/", "/cordon/"}} {
		if got := regexp.MustCompile(`/\w+/`).FindAllString(string(c.patch(due)), -1); !slices.Equal(got, want) {
			t.Errorf("scope %d wrote %v", due, got)
		}
	}
}
