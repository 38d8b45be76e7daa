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

// outage says why the run's status may be stale. It is empty if nodegate runs, or if that cannot be found out.
func (a *app) outage(ctx context.Context, run *v1alpha1.ClusterUpgrade) string {
	if run.Status.Phase.Ended() {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	published, err := admission.ReadPublished(ctx, a.clientset, a.namespace())
	if err != nil || time.Since(published.At) < gates.MaxAge {
		return ""
	}
	return "nodegate has not reported since " + words.Time(published.At) + ", and the run stands still without it. See: nodegate doctor"
}

// outageTeller returns a function that tells of each outage once, and looks only now and then.
func (a *app) outageTeller(ctx context.Context, tell func(line string)) func(*v1alpha1.ClusterUpgrade) {
	var told string
	seldom := rate.Sometimes{Interval: gates.MaxAge / 6}
	return func(run *v1alpha1.ClusterUpgrade) {
		seldom.Do(func() {
			if outage := a.outage(ctx, run); outage != "" && outage != told {
				told = outage
				tell(outage)
			}
		})
	}
}
