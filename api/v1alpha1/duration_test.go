package v1alpha1

import (
	"testing"
	"time"
)

func TestDuration(t *testing.T) {
	const fallback = 7 * time.Second
	for text, want := range map[Duration]time.Duration{
		"": fallback, "d": fallback,
		"2w": 14 * 24 * time.Hour, "1 week 2 days": 9 * 24 * time.Hour, "90 mins": 90 * time.Minute, "5ms": 5 * time.Millisecond,
		"0s": 0, "1h30m": 90 * time.Minute, "1d": 24 * time.Hour, "2d1.5h": 49*time.Hour + 30*time.Minute,
	} {
		if got := text.Or(fallback); got != want {
			t.Errorf("%q is %s, not %s", text, got, want)
		}
	}
}
