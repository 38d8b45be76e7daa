package upgrader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/baseline"
	"github.com/nodegate/nodegate/upgrader/internal/schedule"
)

// scheduleResult is how a pass ended.
type scheduleResult struct {
	reason  v1alpha1.ScheduleReason
	message string
	// news are the releases that this pass was the first to see.
	news []string
}

func (r *scheduleReconciler) pass(ctx context.Context, s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade, now time.Time) scheduleResult {
	status := &s.Status
	var planned time.Time
	// After an edit, or a suspension, only ticks from now on count.
	if status.NextScheduleTime != nil && status.ObservedGeneration == s.Generation {
		planned = status.NextScheduleTime.Time
	}
	status.NextScheduleTime = nil
	cron, err := parseSchedule(&s.Spec)
	switch {
	case s.Spec.Suspend:
		return scheduleResult{reason: v1alpha1.ScheduleSuspended, message: "The schedule is suspended."}
	case err != nil:
		return scheduleResult{reason: v1alpha1.ScheduleInvalid, message: err.Error()}
	}
	tick := cron.Pending(planned, now)
	status.NextScheduleTime = new(metav1.NewTime(tick))

	result, wanted := r.look(ctx, s, now)
	if result.reason.Ready() {
		if reason, message := r.start(ctx, s, runs, wanted, tick, now); reason != "" {
			result.reason, result.message = reason, message
		}
	}
	if !isRetried(result.reason) && !tick.After(now) {
		status.LastScheduleTime, status.NextScheduleTime = status.NextScheduleTime, new(metav1.NewTime(cron.Next(now)))
	}
	return result
}

// parseSchedule also finds a requirement that no run could use.
func parseSchedule(spec *v1alpha1.UpgradeScheduleSpec) (schedule.Cron, error) {
	cron, err := schedule.ParseCron(spec.Schedule, spec.TimeZone)
	if err != nil {
		return schedule.Cron{}, err
	}
	for i := range spec.Requires {
		if _, err := runstate.GateOf(&spec.Requires[i]); err != nil {
			return schedule.Cron{}, err
		}
	}
	return cron, nil
}

// isRetried is true if the tick stays due, and is tried again until it is too late.
func isRetried(reason v1alpha1.ScheduleReason) bool {
	return !reason.Ready() || reason == v1alpha1.ScheduleRequirementNotMet
}

// look updates what the schedule knows of releases, and returns the run that a tick should start, if any.
func (r *scheduleReconciler) look(ctx context.Context, s *v1alpha1.UpgradeSchedule, now time.Time) (scheduleResult, *v1alpha1.ClusterUpgradeSpec) {
	status, wanted := &s.Status, &v1alpha1.ClusterUpgradeSpec{RunSettings: s.Spec.Template}
	if s.Spec.Mode == v1alpha1.ModeReboots {
		status.Available, status.Releases, status.LastCheckTime = "", nil, nil
		if err := schedule.CheckScope(r.Nodes.Nodes(), s.Spec.Template.Nodes); err != nil {
			return scheduleResult{reason: v1alpha1.ScheduleInvalid, message: err.Error()}, nil
		}
		wanted.Reboot = cmp.Or(wanted.Reboot, v1alpha1.RebootIfRequired)
		return scheduleResult{reason: v1alpha1.ScheduleWaiting, message: "Each tick starts a run of reboots."}, wanted
	}
	running, published, err := r.versions(ctx, &s.Spec)
	if err != nil {
		return scheduleResult{reason: v1alpha1.ScheduleLookupFailed, message: "It is not known whether there is a new release: " + err.Error()}, nil
	}
	result := scheduleResult{reason: v1alpha1.ScheduleReleaseAvailable}
	status.Releases, result.news = schedule.Remember(status.Releases, published, running.Newest, now)
	choice := schedule.Choose(&s.Spec, running, status.Releases, now)
	status.Available, status.LastCheckTime, result.message = choice.Version.String(), new(metav1.NewTime(now)), choice.Message
	if status.Available == "" {
		result.reason = v1alpha1.ScheduleUpToDate
	}
	if !choice.Start {
		return result, nil
	}
	wanted.Version, wanted.Requires = v1alpha1.Version(status.Available), s.Spec.Requires
	return result, wanted
}

// versions reads what the cluster runs, and what its repository offers.
func (r *scheduleReconciler) versions(ctx context.Context, spec *v1alpha1.UpgradeScheduleSpec) (schedule.Cluster, []schedule.Version, error) {
	components, err := baseline.ControlPlane(ctx, r.live)
	if err != nil {
		return schedule.Cluster{}, nil, err
	}
	running, err := schedule.Survey(r.Nodes.Nodes(), components, spec.Template.Nodes)
	if err != nil {
		return schedule.Cluster{}, nil, err
	}
	published, err := cmp.Or(schedule.Repository(spec.Repository), schedule.DefaultRepository).Releases(ctx, running)
	return running, published, err
}

// maxScheduleMessage leaves room in an Event, whose note may hold 1,024 bytes.
const maxScheduleMessage = 900

func (result *scheduleResult) record(s *v1alpha1.UpgradeSchedule) {
	result.message = words.Truncate(result.message, maxScheduleMessage)
	ready := metav1.Condition{
		Type: v1alpha1.ReadyCondition, Status: metav1.ConditionFalse, ObservedGeneration: s.Generation,
		Reason: string(result.reason), Message: result.message,
	}
	if result.reason.Ready() {
		ready.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&s.Status.Conditions, ready)
	s.Status.ObservedGeneration = s.Generation
}

// start creates the tick's run if one is wanted and may start. Its reason is empty if it has nothing to tell.
func (r *scheduleReconciler) start(ctx context.Context, s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade,
	wanted *v1alpha1.ClusterUpgradeSpec, tick, now time.Time,
) (reason v1alpha1.ScheduleReason, message string) {
	name := schedule.RunName(s.Name, tick)
	// The run is already there if we were killed between creating it and storing the status.
	if slices.ContainsFunc(runs, func(run v1alpha1.ClusterUpgrade) bool { return run.Name == name }) {
		return noteStarted(s, name)
	}
	if wanted == nil {
		return "", ""
	}
	// With no owner reference, deleting the schedule cannot abort a run halfway.
	run := &v1alpha1.ClusterUpgrade{Spec: *wanted, ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.ScheduleLabel: s.Name}}}
	for _, other := range kube.PointersTo(runs) {
		// Two schedules with the same tick take turns in the queue. Otherwise one could lose every night.
		if runstate.GoesBefore(other, run) && other.Name != schedule.RunName(other.Labels[v1alpha1.ScheduleLabel], tick) {
			return v1alpha1.ScheduleRunActive, fmt.Sprintf("No run starts until %s has ended.", other.Name)
		}
	}
	if reason, message := r.requirements.holdSchedule(ctx, wanted); reason != "" {
		return reason, message
	}
	if tick.After(now) {
		return "", ""
	}
	if err := r.client.Create(ctx, run); err != nil {
		return v1alpha1.ScheduleStartFailed, fmt.Sprintf("Run %s could not be created: %v", name, err)
	}
	return noteStarted(s, name)
}

func noteStarted(s *v1alpha1.UpgradeSchedule, run string) (reason v1alpha1.ScheduleReason, message string) {
	s.Status.LastRun = run
	return v1alpha1.ScheduleRunActive, fmt.Sprintf("Started run %s.", run)
}
