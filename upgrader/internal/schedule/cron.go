package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
)

// maxLateness is how long after its tick a run may still start. Later than
// that, nobody expects it: it waits for the next tick.
const maxLateness = time.Hour

// Cron is a cron expression in a time zone.
type Cron struct {
	schedule cron.Schedule
	zone     *time.Location
}

// ParseCron reads five fields, or a name such as @daily. An empty zone is UTC.
func ParseCron(expression, zone string) (Cron, error) {
	location, err := time.LoadLocation(strings.TrimSpace(zone))
	if err != nil || location == time.Local {
		return Cron{}, fmt.Errorf("timeZone %q is not an IANA name such as Europe/London", zone)
	}
	if strings.Contains(expression, "TZ=") {
		return Cron{}, errors.New("schedule must not name a zone: set timeZone")
	}
	schedule, err := cron.ParseStandard(strings.TrimSpace(expression))
	if err != nil {
		return Cron{}, fmt.Errorf("schedule %q is not a cron expression: %w", expression, err)
	}
	// The library looks five years ahead from any start, which includes a 29 February.
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Cron{}, fmt.Errorf("schedule %q names a date that never comes", expression)
	}
	return Cron{schedule: schedule, zone: location}, nil
}

// Next returns the first tick after a time.
func (c Cron) Next(after time.Time) time.Time { return c.schedule.Next(after.In(c.zone)).UTC() }

// Pending returns the tick to act on next, which is due if it is not after now.
// It is planned, unless that is zero or was missed by more than an hour.
func (c Cron) Pending(planned, now time.Time) time.Time {
	switch {
	case planned.IsZero():
		return c.Next(now)
	case now.Sub(planned) > maxLateness:
		return c.Next(now.Add(-maxLateness))
	}
	return planned
}
