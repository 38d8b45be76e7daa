package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gates"
)

// span is a flag for a length of time, spelt as in a policy: 90m, 2d.
type span time.Duration

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return gates.Duration(*s).String()
}

func (s *span) Set(value string) error { return (*gates.Duration)(s).UnmarshalText([]byte(value)) }

// instant is a flag for a point in time. Without a zone it is local.
type instant struct{ time *time.Time }

var instantLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

func (i *instant) Type() string { return "time" }
func (i *instant) isSet() bool  { return i.time != nil }

func (i *instant) String() string {
	if !i.isSet() {
		return ""
	}
	return i.time.Format(time.RFC3339)
}

func (i *instant) Set(value string) error {
	value = strings.Replace(strings.ToUpper(strings.TrimSpace(value)), " ", "T", 1)
	for _, layout := range instantLayouts {
		if parsed, err := time.ParseInLocation(layout, value, time.Local); err == nil {
			i.time = &parsed
			return nil
		}
	}
	return errors.New(`write a time such as 2027-01-04T03:00:00Z, or a local one such as "2027-01-04 03:00" or 2027-01-04`)
}

func (i *instant) or(fallback time.Time) time.Time {
	if !i.isSet() {
		return fallback
	}
	return *i.time
}
