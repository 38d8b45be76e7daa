package cli

import (
	"errors"
	"time"

	"github.com/nodegate/nodegate/internal/timetext"
)

// span is a flag for a length of time, spelt as in a policy: 90m, 2d.
type span time.Duration

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return timetext.Duration(*s).String()
}

func (s *span) Set(value string) error { return (*timetext.Duration)(s).UnmarshalText([]byte(value)) }

// instant is a flag for a point in time. A time of day without a zone is local.
type instant struct{ time *time.Time }

func (i *instant) Type() string { return "time" }

func (i *instant) String() string {
	if i.time == nil {
		return ""
	}
	return i.time.Format(time.RFC3339)
}

func (i *instant) Set(value string) error {
	parsed, err := timetext.ParseTime(value, time.Local)
	if err != nil {
		return errors.New(`write a time such as 2027-01-04T03:00:00Z, a local one such as "2027-01-04 03:00", or a date in UTC such as 2027-01-04`)
	}
	i.time = &parsed
	return nil
}
