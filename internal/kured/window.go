package kured

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gates"
)

func (in *Installation) windowGate(s *settings) gates.Windows {
	window := gates.Window{Days: rebootDays(s), TimeZone: in.timeZone(s)}
	var from, to gates.TimeOfDay
	s.parse("start-time", &from)
	s.parse("end-time", &to)
	// kured's end is inclusive, which matters only where it stands for midnight.
	if to >= gates.EndOfDay-gates.TimeOfDay(time.Second) || to == 0 && from > 0 {
		to = gates.EndOfDay
	}
	const everyDay = gates.Days(1<<7 - 1)
	if window.Days == everyDay {
		window.Days = 0
	}
	span := func(from, to gates.TimeOfDay) gates.Window {
		window.From, window.To = &from, &to
		return window
	}
	switch {
	case len(s.errors) > 0 && from == to, from == 0 && to == gates.EndOfDay && window.Days == 0:
		return nil
	case from == to:
		s.check("end-time", errors.New("equals --start-time, so kured would all but never reboot"))
		return nil
	case from < to || window.Days == 0:
		return gates.Windows{span(from, to)}
	}
	s.note("kured tests the day of each instant, so its window across midnight became two; for one that runs on into the next day, join them as from: %q, to: %q", from, to)
	return gates.Windows{span(0, to), span(from, gates.EndOfDay)}
}

// rebootDays skips empty items, as kured does.
func rebootDays(s *settings) (days gates.Days) {
	names := strings.FieldsFunc(s.text("reboot-days"), func(r rune) bool { return r == ',' })
	if len(names) == 0 {
		s.check("reboot-days", errors.New("names no day, so kured would never reboot"))
		return 0
	}
	s.check("reboot-days", days.UnmarshalText([]byte(strings.Join(names, ","))))
	return days
}

func (in *Installation) timeZone(s *settings) (zone gates.Zone) {
	name := s.text("time-zone")
	hasWindow := len(s.values["reboot-days"])+len(s.values["start-time"])+len(s.values["end-time"]) > 0
	switch {
	case name == "Local" && !hasWindow:
		return zone
	case name == "Local":
		name = in.localZone(s)
	case hasWindow && len(s.values["time-zone"]) == 0 && s.env.hasAny("TZ"):
		s.note("TZ is not carried over: kured's window follows it only with --time-zone=Local")
	}
	s.check("time-zone", zone.UnmarshalText([]byte(cmp.Or(name, "UTC"))))
	return zone
}

// localZone names the zone of kured's container, whose image keeps UTC.
func (in *Installation) localZone(s *settings) string {
	const zoneDirectory = "/usr/share/zoneinfo/"
	unknown := func(source string) string {
		s.check("time-zone", errors.New("the local zone is "+source+", which the input does not show; import a copy that names the zone, such as Europe/London"))
		return ""
	}
	tz, set := s.env.values["TZ"]
	name := strings.TrimPrefix(tz.text, ":")
	if !tz.isKnown() || !set && s.env.incomplete {
		return unknown("a TZ that a ConfigMap or Secret may set")
	}
	if set && name != "/etc/localtime" {
		return strings.TrimPrefix(name, zoneDirectory)
	}
	mount, _ := in.container.mountOf("/etc/localtime")
	if mount == nil {
		s.note("--time-zone=Local became UTC, the zone of kured's image")
		return "UTC"
	}
	if name, named := strings.CutPrefix(in.pod.hostPathOf(mount), zoneDirectory); named {
		return name
	}
	return unknown("that of a mounted /etc/localtime")
}
