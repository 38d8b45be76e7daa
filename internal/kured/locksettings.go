package kured

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// LeavesLockEntries tells whether kured has both a --lock-ttl above zero and a
// --concurrency above 1. It is an error if the DaemonSet alone does not tell.
func (in *Installation) LeavesLockEntries() (bool, error) {
	s, err := readSettings(&in.container)
	if err != nil {
		return false, err
	}
	// kured takes a negative time for none, so that is no error here.
	ttl, err := time.ParseDuration(s.text("lock-ttl"))
	if err != nil {
		s.check("lock-ttl", fmt.Errorf("%q is not a duration such as 30m", s.text("lock-ttl")))
	}
	expires, shared := ttl > 0, s.count("concurrency") > 1
	switch {
	case len(s.errors) > 0:
		return false, errors.Join(s.errors...)
	case expires && shared:
		return true, nil
	case !expires && !s.mayBeSetOutside("lock-ttl"), !shared && !s.mayBeSetOutside("concurrency"):
		return false, nil
	}
	return false, errors.New("a ConfigMap or Secret may set --lock-ttl or --concurrency")
}

// mayBeSetOutside rests on two rules: a variable beats the flag, and env beats envFrom.
func (s *settings) mayBeSetOutside(name string) bool {
	pinned := s.env.hasAny("KURED_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	return s.unread[name] || s.env.incomplete && !pinned
}
