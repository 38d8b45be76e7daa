package gates

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gates/internal/decode"
)

func init() { register[*Windows](kindInfo{name: "window", planned: true}) }

// Windows is closed outside all of its windows.
type Windows []Window

// Window is a time of the week, by the wall clock of a zone.
type Window struct {
	// Days are the days on which the window starts. The default is every day.
	Days Days `json:"days,omitzero"`
	// From is when it starts. Leave out both from and to for whole days.
	From *TimeOfDay `json:"from,omitempty"`
	// To is when it ends, exclusive. If earlier than from, it is on the next day.
	To *TimeOfDay `json:"to,omitempty"`
	// TimeZone is an IANA name such as Europe/London. The default is UTC.
	TimeZone Zone `json:"timeZone,omitzero"`
}

func (ws *Windows) validate(at decode.Field) {
	refuseEmpty(at, *ws, "give a window, or use nodegate freeze to stop all maintenance")
	for i, w := range *ws {
		w.validate(at.Index(i))
	}
}

func (w *Window) validate(at decode.Field) {
	switch {
	case w.From == nil && w.To == nil:
		if !at.Child("days").IsWritten() {
			at.Problem("needs from and to, or days")
		}
	case w.From == nil:
		at.Child("from").Problem("is required with to")
	case w.To == nil:
		at.Child("to").Problem("is required with from")
	case *w.From == EndOfDay:
		at.Child("from").Problem("24:00 is the end of a day; start at 00:00 of the next")
	case *w.From == *w.To:
		at.Child("to").Problem("equals from, which could mean never or always; leave both out for whole days")
	}
}

func (ws *Windows) evaluate(_ *data, e *evaluation) Result {
	closed := Result{State: Closed}
	names := make([]string, len(*ws))
	for i, w := range *ws {
		if w.contains(e.now) {
			return found(Open, "within %s", w.describe())
		}
		if next := w.nextStart(e.now); closed.OpensAt.IsZero() || next.Before(closed.OpensAt) {
			closed.OpensAt = next
		}
		names[i] = w.describe()
	}
	closed.Evidence = "outside " + strings.Join(names, " and ")
	return closed
}

func (w *Window) bounds() (from, to TimeOfDay) {
	if w.From == nil || w.To == nil {
		return 0, EndOfDay
	}
	return *w.From, *w.To
}

func (w *Window) contains(t time.Time) bool {
	t = t.In(w.TimeZone.location())
	from, to := w.bounds()
	clock, today := timeOfDay(t), w.Days.Has(t.Weekday())
	if from < to {
		return today && from <= clock && clock < to
	}
	return today && from <= clock || w.Days.Has((t.Weekday()+6)%7) && clock < to
}

// nextStart returns the first instant from t on that the window contains. The
// wall clock is regular only between two changes of the zone's offset, and a
// change can itself jump into the window, so it looks at one such span at a time.
func (w *Window) nextStart(t time.Time) time.Time {
	t = t.In(w.TimeZone.location())
	for !w.contains(t) {
		start := w.nextStartAtFixedOffset(t)
		if _, spanEnd := t.ZoneBounds(); spanEnd.After(t) && spanEnd.Before(start) {
			start = spanEnd
		}
		t = start
	}
	return t.UTC()
}

func (w *Window) nextStartAtFixedOffset(t time.Time) time.Time {
	from, _ := w.bounds()
	start := t.Truncate(time.Second).Add(time.Duration(from - timeOfDay(t)))
	for day := t.Weekday(); !start.After(t) || !w.Days.Has(day%7); day++ {
		start = start.Add(24 * time.Hour)
	}
	return start
}

func (w *Window) describe() string {
	from, to := w.bounds()
	return fmt.Sprintf("%s %s-%s %s", w.Days, from, to, w.TimeZone)
}
