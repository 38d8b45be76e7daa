package v1alpha1

import (
	"time"

	"github.com/nodegate/nodegate/internal/timetext"
)

// Duration is a length of time such as 90s, 1h30m, 2d or 2 weeks, read as in a policy.
// It stays a string so that it is stored as typed, and GitOps tools see no difference.
//
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule="size(self) > 0 && self.matches('^([0-9]{1,3} ?(w|weeks?) ?)?([0-9]{1,4} ?(d|days?) ?)?([0-9]{1,5}([.][0-9]{1,9})? ?(ms|s|m|h|(sec|second|min|minute|hr|hour)s?) ?){0,4}$')",message="write a duration with its unit, such as 90s, 1h30m or 2d"
type Duration string

// Or returns the duration, or fallback if it is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	var parsed timetext.Duration
	if parsed.UnmarshalText([]byte(d)) != nil {
		return fallback
	}
	return time.Duration(parsed)
}
