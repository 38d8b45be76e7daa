package secretpaths

import (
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

func TestOnlyAPathThatIsUnfitIsWrittenBetweenRenewals(t *testing.T) {
	secret := strings.Repeat("a", 26)
	c := &configuration{webhooks: []webhook{
		{"labelled.job.nodegate.dev", "/job/" + secret}, {"cordon.nodegate.dev", "/cordon"}, {"lock.nodegate.dev", "/job/" + secret},
	}}
	if patch := string(c.patch(false)); strings.Contains(patch, "/job/") || !strings.Contains(patch, `"/cordon/`) || !strings.Contains(patch, `"/lock/`) {
		t.Errorf("wrote %s", patch)
	}
	if patch := string(c.patch(true)); !strings.Contains(patch, `"/job/`) || strings.Contains(patch, secret) {
		t.Errorf("a renewal wrote %s", patch)
	}
}
