package runstate

import (
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// ChecksReboots is true of a schedule that keeps track of pending reboots. Only host and ssh can read a sentinel.
func ChecksReboots(schedule *v1alpha1.UpgradeSchedule) bool {
	return schedule.Spec.Mode == v1alpha1.ModeReboots && schedule.Spec.Template.Executor.BuiltIn()
}

// CheckEvery is that of the spec, or its default.
func CheckEvery(schedule *v1alpha1.UpgradeSchedule) time.Duration {
	return schedule.Spec.CheckEvery.Or(time.Hour)
}

// NextRebootCheck is when the schedule's next look at its nodes is due.
func NextRebootCheck(schedule *v1alpha1.UpgradeSchedule) time.Time {
	if last := schedule.Status.LastRebootCheckTime; last != nil {
		return last.Add(CheckEvery(schedule))
	}
	return schedule.CreationTimestamp.Time
}
