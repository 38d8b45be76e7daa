package schedule

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func at(text string) time.Time {
	t, err := time.Parse(time.DateTime, text)
	if err != nil {
		panic(err)
	}
	return t
}

func TestTicksFollowTheZone(t *testing.T) {
	for _, c := range []struct{ expression, zone, after, next string }{
		{"0 3 * * *", "", "2026-07-01 12:00:00", "2026-07-02 03:00:00"},
		{"0 3 * * *", "Europe/London", "2026-07-01 12:00:00", "2026-07-02 02:00:00"},
		{"0 3 * * *", "Europe/London", "2026-12-01 12:00:00", "2026-12-02 03:00:00"},
		{" 0 3  * * SUN\n", "UTC", "2026-12-01 12:00:00", "2026-12-06 03:00:00"},
		{"@daily", "Asia/Kolkata", "2026-12-01 12:00:00", "2026-12-01 18:30:00"},
		{"0 0 29 2 *", "", "2026-12-01 12:00:00", "2028-02-29 00:00:00"},
		// The clocks skip 01:30 on 29 March.
		{"30 1 * * *", "Europe/London", "2026-03-28 12:00:00", "2026-03-30 00:30:00"},
		// They repeat it on 25 October.
		{"30 1 * * *", "Europe/London", "2026-10-25 00:30:00", "2026-10-25 01:30:00"},
	} {
		g := NewWithT(t)
		cron, err := ParseCron(c.expression, c.zone)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(cron.Next(at(c.after))).To(Equal(at(c.next)), "%+v", c)
	}
}

func TestBadScheduleNamesItsCause(t *testing.T) {
	for _, c := range []struct{ expression, zone, cause string }{
		{"", "", "not a cron expression"},
		{"0 3 * *", "", "expected exactly 5 fields"},
		{"0 25 * * *", "", "above maximum"},
		{"0 0 30 2 *", "", "never comes"},
		{"TZ=UTC", "", "set timeZone"},
		{"CRON_TZ=UTC 0 3 * * *", "", "set timeZone"},
		{"@daily", "London", "not an IANA name"},
		{"@daily", "Local", "not an IANA name"},
	} {
		_, err := ParseCron(c.expression, c.zone)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(c.cause)), "%+v", c)
	}
}

func TestTickIsHonouredUpToAnHourLate(t *testing.T) {
	g := NewWithT(t)
	cron, err := ParseCron("0 3 * * *", "")
	g.Expect(err).NotTo(HaveOccurred())
	planned := at("2026-12-01 03:00:00")
	for now, pending := range map[string]string{
		"2026-12-01 02:00:00": "2026-12-01 03:00:00",
		"2026-12-01 04:00:00": "2026-12-01 03:00:00",
		"2026-12-01 04:00:01": "2026-12-02 03:00:00",
		"2026-12-05 03:10:00": "2026-12-05 03:00:00",
	} {
		g.Expect(cron.Pending(planned, at(now))).To(Equal(at(pending)), "at %s", now)
	}
	g.Expect(cron.Pending(time.Time{}, at("2026-12-01 03:10:00"))).To(Equal(at("2026-12-02 03:00:00")), "a new schedule has missed nothing")
}

func TestRunNameIsTheSameInEveryZone(t *testing.T) {
	tick := at("2026-12-01 03:00:00").In(time.FixedZone("", 3600))
	NewWithT(t).Expect(RunName("patches", tick)).To(Equal("patches-20261201-030000"))
}

func FuzzCron(f *testing.F) {
	for _, expression := range []string{"0 3 * * mon-thu", "*/15 1,2 29 feb ?", "@daily", "@every 90m", "TZ=UTC", "0 0 31 4 *"} {
		f.Add(expression)
	}
	now := at("2026-03-28 12:00:00")
	f.Fuzz(func(t *testing.T, expression string) {
		cron, err := ParseCron(expression, "Europe/London")
		if err == nil && !cron.Next(now).After(now) {
			t.Fatalf("the next tick of %q is %s", expression, cron.Next(now))
		}
	})
}
