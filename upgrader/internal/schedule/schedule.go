// Package schedule decides when an UpgradeSchedule acts and which release comes next.
//
// [Cron] gives the ticks. [Survey] sums up what the cluster runs, a [Repository] lists
// what is published, [Remember] dates it and [Choose] picks. Only Repository makes requests.
package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
)

// maxLateness is how long after its tick a run may still start. Later than
// that, nobody expects it: it waits for the next tick.
const maxLateness = time.Hour

// Cron is a cron expression in a time zone.
type Cron struct {
	schedule cron.Schedule
	zone     *time.Location
}

// ParseCron reads five fields, or a name such as @daily. An empty zone is UTC.
func ParseCron(expression, zone string) (Cron, error) {
	location, err := time.LoadLocation(strings.TrimSpace(zone))
	if err != nil || location == time.Local {
		return Cron{}, fmt.Errorf("timeZone %q is not an IANA name such as Europe/London", zone)
	}
	if strings.Contains(expression, "TZ=") {
		return Cron{}, errors.New("schedule must not name a zone: set timeZone")
	}
	schedule, err := cron.ParseStandard(strings.TrimSpace(expression))
	if err != nil {
		return Cron{}, fmt.Errorf("schedule %q is not a cron expression: %w", expression, err)
	}
	// The library looks five years ahead from any start, which includes a 29 February.
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Cron{}, fmt.Errorf("schedule %q names a date that never comes", expression)
	}
	return Cron{schedule: schedule, zone: location}, nil
}

// Next returns the first tick after a time.
func (c Cron) Next(after time.Time) time.Time { return c.schedule.Next(after.In(c.zone)).UTC() }

// Pending returns the tick to act on next, which is due if it is not after now.
// It is planned, unless that is zero or was missed by more than an hour.
func (c Cron) Pending(planned, now time.Time) time.Time {
	switch {
	case planned.IsZero():
		return c.Next(now)
	case now.Sub(planned) > maxLateness:
		return c.Next(now.Add(-maxLateness))
	}
	return planned
}

// RunName names the run of a tick, so that acting on a tick twice cannot start two.
func RunName(schedule string, tick time.Time) string {
	return schedule + tick.UTC().Format("-20060102-150405")
}

const defaultHistoryLimit = 3

// Obsolete returns the schedule's runs that are to be deleted: the ended ones but for
// the newest few, and the failed ones whose work a later one has taken over.
func Obsolete(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	// The run of a tick that is still due is the only record that the tick was acted on.
	pending := ""
	if tick := s.Status.NextScheduleTime; tick != nil {
		pending = RunName(s.Name, tick.Time)
	}
	var ended, superseded []*v1alpha1.ClusterUpgrade
	for _, run := range kube.PointersTo(runs) {
		if run.Labels[v1alpha1.ScheduleLabel] != s.Name {
			continue
		}
		if run.Status.Phase.Ended() && run.Name != pending {
			ended = append(ended, run)
		}
		if runstate.GivenUp(run) && !run.Spec.PlanOnly && run.Name != s.Status.LastRun {
			superseded = append(superseded, run)
		}
	}
	slices.SortFunc(ended, func(x, y *v1alpha1.ClusterUpgrade) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	excess := max(len(ended)-int(ptr.Deref(s.Spec.HistoryLimit, defaultHistoryLimit)), 0)
	return slices.Concat(ended[:excess], superseded)
}
