package gates

import (
	"fmt"
	"strings"
	"time"
)

// Windows is a gate that is open during any of its windows.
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

func (ws Windows) validate(at field) {
	refuseEmpty(at, ws, "give a window, or use nodegate freeze to stop all maintenance")
	for i := range ws {
		ws[i].validate(at.index(i))
	}
}

func (w *Window) validate(at field) {
	switch {
	case w.From == nil && w.To == nil:
		if !at.child("days").isWritten() {
			at.problem("needs from and to, or days")
		}
	case w.From == nil:
		at.child("from").problem("is required with to")
	case w.To == nil:
		at.child("to").problem("is required with from")
	case *w.From == EndOfDay:
		at.child("from").problem("24:00 is the end of a day; start at 00:00 of the next")
	case *w.From == *w.To:
		at.child("to").problem("equals from, which could mean never or always; leave both out for whole days")
	}
}

func (ws Windows) judge(_ *reading, q *question) finding {
	closed := finding{state: Closed}
	names := make([]string, len(ws))
	for i := range ws {
		w := &ws[i]
		if w.contains(q.now) {
			return found(Open, "within %s", w.describe())
		}
		if next := w.nextStart(q.now); closed.opensAt.IsZero() || next.Before(closed.opensAt) {
			closed.opensAt = next
		}
		names[i] = w.describe()
	}
	closed.evidence = "outside " + strings.Join(names, " and ")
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
