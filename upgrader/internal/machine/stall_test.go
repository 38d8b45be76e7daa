package machine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func afterNoon(d time.Duration) metav1.Time { return metav1.NewTime(noon.Add(d)) }

func TestAnExpectedWaitStopsTheStallClockAndDoesNotResetIt(t *testing.T) {
	for name, c := range map[string]struct {
		reason      v1alpha1.Reason
		since, want time.Duration
	}{
		"a pause of an hour":                {v1alpha1.ReasonPaused, 2 * time.Hour, time.Hour},
		"closed gates":                      {v1alpha1.ReasonGatesClosed, 2 * time.Hour, 0},
		"a soak that began before progress": {v1alpha1.ReasonWindowOrSoak, -time.Hour, 3 * time.Hour},
	} {
		status := &v1alpha1.ClusterUpgradeStatus{Reason: c.reason, Since: new(afterNoon(c.since)), LastProgressTime: new(afterNoon(0))}
		endWait(status, afterNoon(3*time.Hour))
		NewWithT(t).Expect(StallClockStart(status)).To(Equal(noon.Add(c.want)), name)
	}
}

func TestASoakIsExpectedOnlyIfTheRunsOwnWorkBeganIt(t *testing.T) {
	policy := &gates.Policy{Gates: []gates.Gate{
		{Name: "settled", Condition: &gates.Soak{Duration: gates.Duration(time.Hour)}},
		{Name: "night", Condition: &gates.Windows{{}}},
	}}
	soakFrom := func(d time.Duration) gates.Result {
		return gates.Result{Name: "settled", State: gates.Closed, OpensAt: noon.Add(d + time.Hour)}
	}
	for name, c := range map[string]struct {
		results   []gates.Result
		restarted bool
	}{
		"begun by the last node":  {[]gates.Result{soakFrom(time.Second)}, false},
		"begun by a flap":         {[]gates.Result{soakFrom(time.Minute)}, true},
		"a flap in a shut window": {[]gates.Result{soakFrom(time.Minute), {Name: "night", State: gates.Closed}}, false},
	} {
		NewWithT(t).Expect(restartedSoak(gates.Verdict{Gates: c.results}, policy, noon)).To(Equal(c.restarted), name)
	}
}
