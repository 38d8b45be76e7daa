package kured

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// maxPoolWidth is the most nodes that a run works on at once.
const maxPoolWidth = 50

func (in *Installation) schedule(s *settings, concurrency int, nodes []corev1.Node) *v1alpha1.UpgradeSchedule {
	if in.isStopped() {
		s.suspend("someone has stopped kured with a lock on its DaemonSet", "find out whether nodes may reboot again")
	}
	template := v1alpha1.RunSettings{
		Reboot:      v1alpha1.RebootIfRequired,
		Sentinel:    in.sentinel(s),
		Nodes:       in.nodeSelector(s, nodes),
		RebootDelay: apiDuration(s.duration("reboot-delay")),
		// kured evicts pods that have no controller too.
		Drain: v1alpha1.Drain{Timeout: apiDuration(s.duration("drain-timeout")), Force: true},
	}
	if concurrency > 1 {
		template.Pools = []v1alpha1.Pool{{Name: "workers", MaxUnavailable: new(intstr.FromInt(min(concurrency, maxPoolWidth)))}}
	}
	period := s.duration("period")
	if period < shortestPeriod {
		s.note("--period is under an hour, but the schedule looks hourly: each look probes every node, and a run waits for its gates by itself")
	}
	return &v1alpha1.UpgradeSchedule{
		TypeMeta:   metav1.TypeMeta{APIVersion: gates.APIVersion, Kind: "UpgradeSchedule"},
		ObjectMeta: metav1.ObjectMeta{Name: "reboots"},
		Spec:       v1alpha1.UpgradeScheduleSpec{Schedule: cronEvery(period), Suspend: s.suspended, Mode: v1alpha1.ModeReboots, Template: template},
	}
}

func apiDuration(d time.Duration) v1alpha1.Duration {
	if d = d.Round(time.Second); d == 0 {
		return ""
	}
	return v1alpha1.Duration(gates.Duration(d).String())
}

const shortestPeriod = time.Hour

func cronEvery(period time.Duration) string {
	switch hours := int(max(period, shortestPeriod).Hours()); {
	case period > 24*time.Hour:
		return "@every " + string(apiDuration(period))
	case hours == 1:
		return "@hourly"
	case hours < 24:
		return fmt.Sprintf("0 */%d * * *", hours)
	}
	return "@daily"
}
