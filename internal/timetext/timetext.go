// Package timetext reads durations and times as people write them. A policy, a
// run's spec and a flag all come here, so the same text means the same in each.
package timetext

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/words"
)

// Duration is a length of time, written as 90s, 10m, 1h30m, 1d or 2 weeks.
type Duration time.Duration

var (
	spelledUnit = regexp.MustCompile(`(?i)(second|sec|minute|min|hour|hr|day|week)s?`)
	firstTerm   = regexp.MustCompile(`^\+?([\d.]+)\s*([a-zµμ]+)\s*`)
	// hoursIn has the units that package time lacks.
	hoursIn = map[string]int64{"d": 24, "w": 7 * 24, "y": 365 * 24}
)

// UnmarshalText reads a duration that has a unit and is not negative.
func (d *Duration) UnmarshalText(data []byte) error {
	invalid := fmt.Errorf("%s is not a duration; give a unit, as in 90s, 10m, 24h or 1d", words.Quote(string(data)))
	text := spelledUnit.ReplaceAllStringFunc(string(data), func(unit string) string { return strings.ToLower(unit[:1]) })
	if text == "0" {
		text = "0s"
	}
	var sum time.Duration
	for first := true; first || text != ""; first = false {
		term := firstTerm.FindStringSubmatch(text)
		if term == nil {
			return invalid
		}
		unit, times := term[2], int64(1)
		if hours, long := hoursIn[unit]; long {
			unit, times = "h", hours
		}
		length, err := time.ParseDuration(term[1] + unit)
		if err != nil || length > (math.MaxInt64-sum)/time.Duration(times) {
			return invalid
		}
		sum, text = sum+length*time.Duration(times), text[len(term[0]):]
	}
	*d = Duration(sum)
	return nil
}

// MarshalText writes the duration as String does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String gives the duration without empty units, as in 1h30m.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// ParseTime reads an RFC 3339 time, whose seconds may be left out, or a date, which begins at
// 00:00 UTC. A time of day with no zone is one of local, and is refused if that is nil.
func ParseTime(text string, local *time.Location) (time.Time, error) {
	normal := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	zones := map[string]*time.Location{
		time.RFC3339: time.UTC, "2006-01-02T15:04Z07:00": time.UTC, time.DateOnly: time.UTC,
		"2006-01-02T15:04:05": local, "2006-01-02T15:04": local,
	}
	for layout, zone := range zones {
		if zone == nil {
			continue
		}
		// The zero time stands for "never", and JSON cannot hold a year of five digits.
		if t, err := time.ParseInLocation(layout, normal, zone); err == nil && t.UTC().Year() > 1 && t.UTC().Year() <= 9999 {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is neither a date such as 2027-01-31 nor a time with a zone such as 2027-01-31T18:00:00Z", words.Quote(text))
}
