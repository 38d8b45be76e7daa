package upgrader

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// announce tells of what differs from the status that was stored before, so a restart repeats nothing.
func (r *scheduleReconciler) announce(s *v1alpha1.UpgradeSchedule, before *v1alpha1.UpgradeScheduleStatus, result scheduleResult) {
	tell := func(kind, reason, text string) {
		r.recorder.Eventf(s, nil, kind, reason, "Schedule", "%s", text)
		r.Notify(fmt.Sprintf("Schedule %s: %s", s.Name, text))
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
