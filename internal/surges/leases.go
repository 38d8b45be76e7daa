package surges

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/drain"
)

// leases times each surge's lease by our own clock, since a laptop's may be far off.
type leases map[types.UID]observedLease

type observedLease struct {
	drain.SurgeLease
	since time.Time // when we first saw this renewal
}

// observe returns the leases of these pods alone.
func (l leases) observe(pods []corev1.Pod, now time.Time) leases {
	after := leases{}
	for i := range pods {
		lease, surging := drain.SurgeLeaseOf(&pods[i])
		if !surging {
			continue
		}
		observed, known := l[pods[i].UID]
		if !known || !observed.Renewed.Equal(lease.Renewed) {
			observed = observedLease{SurgeLease: lease, since: now}
		}
		after[pods[i].UID] = observed
	}
	return after
}

func (l leases) expired(pod types.UID, now time.Time) bool {
	observed, known := l[pod]
	return known && now.Sub(observed.since) > observed.Duration
}
