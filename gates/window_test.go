package gates

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/internal/words"
)

func TestWindow(t *testing.T) {
	const fridayNight = `{days: fri, from: "22:00", to: "04:00"}`
	const london = `{from: "01:30", to: "03:00", timeZone: Europe/London}`
	cases := map[string]struct{ window, now, opensAt string }{
		"across midnight: Friday night":            {fridayNight, "2026-06-12T23:00:00Z", ""},
		"across midnight: early Saturday":          {fridayNight, "2026-06-13T02:00:00Z", ""},
		"across midnight: not early Friday":        {fridayNight, "2026-06-12T02:00:00Z", "2026-06-12T22:00:00Z"},
		"the start is inclusive":                   {fridayNight, "2026-06-12T22:00:00Z", ""},
		"the end is exclusive":                     {fridayNight, "2026-06-13T04:00:00Z", "2026-06-19T22:00:00Z"},
		"until midnight":                           {`{days: fri, from: "22:00", to: "00:00"}`, "2026-06-13T00:00:00Z", "2026-06-19T22:00:00Z"},
		"until 24:00":                              {`{days: fri, from: "22:00", to: "24:00"}`, "2026-06-12T23:59:59Z", ""},
		"whole days":                               {`{days: sat-sun}`, "2026-06-10T12:00:00Z", "2026-06-13T00:00:00Z"},
		"the day is the zone's":                    {`{days: thu, timeZone: Pacific/Auckland}`, "2026-06-10T12:00:00Z", ""},
		"summer time":                              {london, "2026-06-10T12:00:00Z", "2026-06-11T00:30:00Z"},
		"winter time":                              {london, "2026-12-10T12:00:00Z", "2026-12-11T01:30:00Z"},
		"a start that the clocks skip":             {london, "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z"},
		"a start that comes twice":                 {london, "2026-10-25T01:10:00Z", "2026-10-25T01:30:00Z"},
		"a window that the clocks skip altogether": {`{from: "01:10", to: "01:50", timeZone: Europe/London}`, "2026-03-28T12:00:00Z", "2026-03-30T00:10:00Z"},
		"the nearest of several":                   {`[{days: sun}, {from: 6pm, to: 7pm}]`, "2026-06-10T12:00:00Z", "2026-06-10T18:00:00Z"},
		"within any of several":                    {`[{days: sun}, {from: 11am, to: 1pm}]`, "2026-06-10T12:00:00Z", ""},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			result := Survey(oneGate(t, "window: "+c.window), nil, nil, at(c.now))[0]
			if c.opensAt == "" {
				g.Expect(result.State).To(Equal(Open), result.Evidence)
				return
			}
			g.Expect(result.State).To(Equal(Closed), result.Evidence)
			g.Expect(words.Time(result.OpensAt)).To(Equal(c.opensAt))
		})
	}
}

func TestWindowRefusalNamesTheNextOpening(t *testing.T) {
	verdict := Decide(oneGate(t, `window: {days: fri, from: "22:00", to: "04:00", timeZone: Europe/London}`), nil, cordon("a"), noon)
	NewWithT(t).Expect(verdict.Message).To(ContainSubstring("g is closed: outside fri 22:00-04:00 Europe/London; opens at 2026-06-12T21:00:00Z."))
}

// awkwardZones have, between them, every habit of the zone database: offsets of
// 30 and 45 minutes, shifts of 30 minutes and two hours, shifts at midnight,
// negative summer time, four shifts a year, and both ends of the date line.
var awkwardZones = []string{
	"UTC", "Europe/London", "Europe/Dublin", "Europe/Berlin", "America/New_York", "America/Los_Angeles", "America/St_Johns",
	"America/Santiago", "America/Havana", "America/Nuuk", "America/Sao_Paulo", "Atlantic/Azores", "Africa/Casablanca", "Africa/Cairo",
	"Asia/Kolkata", "Asia/Kathmandu", "Asia/Beirut", "Asia/Gaza", "Asia/Jerusalem", "Asia/Tokyo", "Australia/Lord_Howe", "Australia/Adelaide",
	"Pacific/Chatham", "Pacific/Auckland", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Pacific/Easter", "Antarctica/Troll",
}

func TestWindowOpensWhenSteppingTheClockFirstFindsItOpen(t *testing.T) {
	for _, zone := range awkwardZones {
		location, err := time.LoadLocation(zone)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		t.Run(zone, func(t *testing.T) {
			checkProperty(t, func(r *rapid.T) { checkOpening(t, r, location) })
		})
	}
}

// step divides every offset and every time that the property draws.
const step = 15 * time.Minute

func checkOpening(t *testing.T, r *rapid.T, location *time.Location) {
	t.Helper()
	const day = int(24 * time.Hour / step)
	days := Days(rapid.IntRange(1, 127).Draw(r, "days"))
	from := rapid.IntRange(0, day-1).Draw(r, "from")
	to := (from + rapid.IntRange(1, day-1).Draw(r, "length")) % day
	clock := func(steps int) TimeOfDay { return TimeOfDay(time.Duration(steps) * step) }
	list, _ := days.MarshalJSON()
	policy := oneGate(t, fmt.Sprintf(`window: {days: %s, from: "%s", to: "%s", timeZone: %s}`, list, clock(from), clock(to), location))

	// isOpen counts back along the wall clock to the start, as a person would.
	isOpen := func(instant time.Time) bool {
		local := instant.In(location)
		wall := time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
		for range (to - from + day) % day {
			if timeOfDay(wall) == clock(from) {
				return days.Has(wall.Weekday())
			}
			wall = wall.Add(-step)
		}
		return false
	}
	now := drawInstant(r, location)
	first := now
	for !isOpen(first) {
		first = first.Add(step)
	}
	asked := now.Add(time.Duration(rapid.Int64Range(0, int64(step-1)).Draw(r, "between steps")))
	result := Survey(policy, nil, nil, asked)[0]
	if open := first.Equal(now); open != (result.State == Open) || !open && !result.OpensAt.Equal(first) {
		r.Fatalf("at %s stepping opens at %s, but the gate is %s until %s", asked, first, result.State, result.OpensAt)
	}
}

// drawInstant covers twenty years, and favours the days before a change of offset.
func drawInstant(r *rapid.T, location *time.Location) time.Time {
	now := time.Date(rapid.IntRange(2024, 2044).Draw(r, "year"), 1, rapid.IntRange(1, 366).Draw(r, "day"), 0, 0, 0, 0, time.UTC)
	if _, change := now.In(location).ZoneBounds(); !change.IsZero() && rapid.Bool().Draw(r, "near a change") {
		now = change.UTC().Truncate(step)
	}
	return now.Add(time.Duration(rapid.IntRange(-200, 96).Draw(r, "steps")) * step)
}
