package upgrader

import (
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// announce tells of what differs from the status that was stored before, so a restart repeats nothing.
func (r *scheduleReconciler) announce(s *v1alpha1.UpgradeSchedule, before *v1alpha1.UpgradeScheduleStatus, result scheduleResult) {
	tell := func(kind, reason, text string) {
		r.recorder.Eventf(s, nil, kind, reason, "Schedule", "%s", text)
		r.notifier.Send(fmt.Sprintf("Schedule %s: %s", s.Name, text))
	}
	if len(result.news) > 0 {
		tell(corev1.EventTypeNormal, "ReleaseFound", fmt.Sprintf("Found Kubernetes %s. %s", strings.Join(result.news, " and "), result.message))
	}
	last := meta.FindStatusCondition(before.Conditions, v1alpha1.ReadyCondition)
	if !result.reason.Ready() && (last == nil || last.Reason != string(result.reason)) {
		tell(corev1.EventTypeWarning, string(result.reason), result.message)
	}
	// The run sends its own notification.
	if s.Status.LastRun != before.LastRun {
		r.recorder.Eventf(s, nil, corev1.EventTypeNormal, "RunStarted", "Schedule", "Started run %s.", s.Status.LastRun)
	}
}

var (
	releaseAvailable = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodegate_release_available",
		Help: "1 for the release that a schedule would install next.",
	}, []string{"schedule", "version"})
	releaseChecked = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodegate_release_check_timestamp_seconds",
		Help: "When a schedule last read the package index.",
	}, []string{"schedule"})
	scheduleReady = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodegate_schedule_ready",
		Help: "0 while a schedule is invalid, or cannot look for releases or start its run.",
	}, []string{"schedule"})
)

func registerScheduleMetrics() error {
	return errors.Join(metrics.Registry.Register(releaseAvailable), metrics.Registry.Register(releaseChecked), metrics.Registry.Register(scheduleReady))
}

// exportScheduleMetrics exports nothing for a suspended schedule, which should raise no alert.
func exportScheduleMetrics(s *v1alpha1.UpgradeSchedule) {
	forgetScheduleMetrics(s.Name)
	if s.Spec.Suspend {
		return
	}
	ready := scheduleReady.WithLabelValues(s.Name)
	if meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ReadyCondition) {
		ready.Set(1)
	}
	if s.Status.Available != "" {
		releaseAvailable.WithLabelValues(s.Name, s.Status.Available).Set(1)
	}
	if checked := s.Status.LastCheckTime; checked != nil {
		releaseChecked.WithLabelValues(s.Name).Set(float64(checked.Unix()))
	}
}

func forgetScheduleMetrics(name string) {
	for _, gauges := range []*prometheus.GaugeVec{releaseAvailable, releaseChecked, scheduleReady} {
		gauges.DeletePartialMatch(prometheus.Labels{"schedule": name})
	}
}
