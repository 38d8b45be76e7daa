package cli

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/words"
)

// lastReport is when nodegate last published its state. It is zero if that cannot be found out.
func (a *app) lastReport(ctx context.Context) time.Time {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	published, err := admission.ReadPublished(ctx, a.clientset, a.namespace())
	if err != nil {
		return time.Time{}
	}
	return published.At
}

func outageLine(lastReport time.Time) string {
	return "nodegate has not reported since " + words.Time(lastReport) + ", and the run stands still without it. See: nodegate doctor"
}

func (a *app) warnOfOutage(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	if run.Status.Phase.Ended() {
		return
	}
	if at := a.lastReport(ctx); !at.IsZero() && time.Since(at) >= gates.MaxAge {
		a.warn(outageLine(at))
	}
}

// silentLooks are spread over at least gates.MaxAge.
const silentLooks = 6

// silence counts the looks that found no new report. Time would count a restart of the API server too.
type silence struct {
	lastReport time.Time
	looks      int
}

// becomesOutage takes in a look, and is true once for each outage.
func (s *silence) becomesOutage(lastReport time.Time) bool {
	if lastReport.IsZero() {
		return false
	}
	if s.looks++; !lastReport.Equal(s.lastReport) {
		*s = silence{lastReport: lastReport}
	}
	return s.looks == silentLooks
}

// outageTeller returns a function to call while a run is followed. It looks only now and then.
func (a *app) outageTeller(ctx context.Context, tell func(line string)) func() {
	seldom, quiet := rate.Sometimes{Interval: gates.MaxAge / silentLooks}, silence{}
	return func() {
		seldom.Do(func() {
			if at := a.lastReport(ctx); quiet.becomesOutage(at) {
				tell(outageLine(at))
			}
		})
	}
}
