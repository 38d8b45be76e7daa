package upgrader

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

var (
	releaseAvailable = prometheus.NewDesc("nodegate_release_available",
		"1 for the release that a schedule would install next.", []string{"schedule", "version"}, nil)
	releaseChecked = prometheus.NewDesc("nodegate_release_check_timestamp_seconds",
		"When a schedule last read the package index.", []string{"schedule"}, nil)
	scheduleReady = prometheus.NewDesc("nodegate_schedule_ready",
		"0 while a schedule is invalid, or cannot look for releases or start its run.", []string{"schedule", "mode"}, nil)
)

// scheduleCollector reads the schedules' status from the cache at each scrape.
type scheduleCollector struct{ cache client.Reader }

func (scheduleCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{releaseAvailable, releaseChecked, scheduleReady} {
		descriptions <- description
	}
}

func (c scheduleCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	var schedules v1alpha1.UpgradeScheduleList
	if c.cache.List(ctx, &schedules) != nil {
		return
	}
	for i := range schedules.Items {
		s := &schedules.Items[i]
		// Neither a suspended schedule nor one that has yet to be looked at should raise an alert.
		if s.Spec.Suspend || s.Status.ObservedGeneration == 0 {
			continue
		}
		out <- gauge(scheduleReady, oneIf(meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ReadyCondition)), s.Name, string(s.Spec.Mode))
		if s.Status.Available != "" {
			out <- gauge(releaseAvailable, 1, s.Name, s.Status.Available)
		}
		if checked := s.Status.LastCheckTime; checked != nil {
			out <- gauge(releaseChecked, float64(checked.Unix()), s.Name)
		}
	}
}
