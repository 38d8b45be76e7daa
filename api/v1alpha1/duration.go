package v1alpha1

import "time"

// Duration is a length of time such as 90s, 30m or 1h30m. It stays a string
// so that it is stored as typed, and GitOps tools see no difference.
//
// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
type Duration string

// Or returns the duration, or fallback if it is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return fallback
	}
	return parsed
}
