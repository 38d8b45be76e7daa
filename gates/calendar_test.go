package gates

import (
	"encoding"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/internal/timetext"
)

// fuzzText checks that whatever a type reads is sound, and is written in a way
// that reads back the same; and that what it refuses, it refuses in one short line.
func fuzzText[T comparable, P interface {
	*T
	encoding.TextUnmarshaler
}](f *testing.F, write func(T) string, sound func(T) bool, seeds ...string) {
	f.Helper()
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second T
		if err := P(&first).UnmarshalText([]byte(text)); err != nil {
			if len(err.Error()) > 1000 || strings.ContainsAny(err.Error(), "\n\r\x1b") {
				t.Fatalf("%q is refused with %q", text, err)
			}
			return
		}
		if err := P(&second).UnmarshalText([]byte(write(first))); err != nil || first != second || !sound(first) {
			t.Fatalf("%q is read as %q, and that as %q: %v", text, write(first), write(second), err)
		}
	})
}

func FuzzDuration(f *testing.F) {
	fuzzText(f, Duration.String, func(d Duration) bool { return d >= 0 },
		"90s", "1h30m", "1h0m30s", "1d", "2 weeks", "1.5 Hours", "1µs", "0", "10", "-1s", "1 0m", "292y", "293y", "\x1b[2J")
}

func FuzzTimeOfDay(f *testing.F) {
	fuzzText(f, TimeOfDay.String, func(t TimeOfDay) bool { return 0 <= t && t <= EndOfDay },
		"02:00", "2", "12am", "12:30 P.M.", "23:59:59", "24:00", "24:01", "13pm", "2:60", "")
}

func FuzzDays(f *testing.F) {
	// No text may give the empty set, which stands for every day.
	fuzzText(f, func(d Days) string { return strings.Join(d.names(), ",") }, func(d Days) bool { return d != 0 && d <= everyDay },
		"mon", "mon-wed, Friday, su", "fri to mon", "mon–sun", "1-5", "0-7", "t", "someday", "mon,", "")
}

// instant gives ParseTime the form of the other readers.
type instant struct{ time.Time }

func (i *instant) UnmarshalText(data []byte) (err error) {
	i.Time, err = timetext.ParseTime(string(data), nil)
	return err
}

func FuzzInstant(f *testing.F) {
	// The zero time would stand for "never".
	fuzzText(f, func(i instant) string { return i.Format(time.RFC3339Nano) }, func(i instant) bool { return !i.IsZero() },
		"2027-01-31", "2027-01-31T18:00:00.5+05:45", "2027-01-31 18:00:00Z", "2027-01-31T18:00-08:00", "2027-01-31T18:00:00",
		"2027-02-29", "0001-01-01", "9999-12-31T23:00:00-02:00")
}

// FuzzWindow checks that a closed window opens exactly when it says that it will.
func FuzzWindow(f *testing.F) {
	beforeSummer := uint32(at("2026-03-28T12:00:00Z").Unix())
	for zone := range uint8(len(awkwardZones)) {
		f.Add(uint8(0), uint32(70*60), uint32(110*60), zone, beforeSummer, uint32(0))
		f.Add(uint8(1<<time.Friday), uint32(22*3600), uint32(4*3600), zone, uint32(noon.Unix()), uint32(90_000))
	}
	f.Fuzz(func(t *testing.T, days uint8, fromSecond, toSecond uint32, zone uint8, second, later uint32) {
		const day = 24 * 3600
		from, to := clockTime(0, 0, int(fromSecond%day)), clockTime(0, 0, int(toSecond%(day+1)))
		if from == to {
			return
		}
		window := Window{Days: Days(days), From: &from, To: &to}
		if err := window.TimeZone.UnmarshalText([]byte(awkwardZones[int(zone)%len(awkwardZones)])); err != nil {
			t.Fatal(err)
		}
		ask := func(now time.Time) Result { return (&Windows{window}).evaluate(nil, &evaluation{now: now}) }
		now := time.Unix(int64(second), 0)
		closed := ask(now)
		if closed.State == Open {
			return
		}
		// The clocks may skip a weekly window once.
		wait := closed.OpensAt.Sub(now)
		if wait <= 0 || wait > 15*24*time.Hour || ask(closed.OpensAt).State != Open {
			t.Fatalf("%s, closed at %s, is said to open at %s", window.describe(), now, closed.OpensAt)
		}
		for _, sooner := range []time.Time{now.Add(time.Duration(later) * time.Second % wait), closed.OpensAt.Add(-1)} {
			if again := ask(sooner); again.State != Closed || !again.OpensAt.Equal(closed.OpensAt) {
				t.Fatalf("%s is said at %s to open at %s, but at %s: %+v", window.describe(), now, closed.OpensAt, sooner, again)
			}
		}
	})
}
