package v1alpha1

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time such as 90s, 1h30m or 2d. It stays a string
// so that it is stored as typed, and GitOps tools see no difference.
//
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule="size(self) > 0 && self.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)){0,4}$')",message="write a duration with its unit, such as 90s, 1h30m or 2d"
type Duration string

// Or returns the duration, or fallback if it is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	days, rest := "0", string(d)
	if before, after, found := strings.Cut(rest, "d"); found {
		days, rest = before, cmp.Or(after, "0s")
	}
	count, daysErr := strconv.Atoi(days)
	parsed, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil {
		return fallback
	}
	return time.Duration(count)*24*time.Hour + parsed
}
