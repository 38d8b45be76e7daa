package upgrader

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

var (
	runPhase = prometheus.NewDesc("nodegate_run_phase",
		"1 for the phase and reason of each run that has not ended, and of the last that has.", []string{"run", "phase", "reason"}, nil)
	runLastProgress = prometheus.NewDesc("nodegate_run_last_progress_timestamp_seconds",
		"When a run last got further, moved on by the expected waits that have ended since.", []string{"run"}, nil)
	runExpectedWait = prometheus.NewDesc("nodegate_run_expected_wait",
		"1 while a run waits for a window, a soak, an approval or its turn, or is paused.", []string{"run"}, nil)
	runWithoutSnapshot = prometheus.NewDesc("nodegate_run_without_snapshot",
		"1 if a run upgrades with the etcd snapshot switched off.", []string{"run"}, nil)
	pendingReboots = prometheus.NewDesc("nodegate_pending_reboots",
		"Nodes that the run under way has yet to reboot.", nil, nil)
	kubernetesVersions = prometheus.NewDesc("nodegate_kubernetes_versions",
		"How many different kubelet versions the nodes run.", nil, nil)
)

// collectTimeout bounds the wait for a cache that has not synced.
const collectTimeout = 3 * time.Second

// runCollector derives every value from the cache at each scrape, so none can latch.
type runCollector struct {
	cache client.Reader
	nodes Nodes
}

func (runCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{runPhase, runLastProgress, runExpectedWait, runWithoutSnapshot, pendingReboots, kubernetesVersions} {
		descriptions <- description
	}
}

func (c runCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	var runs v1alpha1.ClusterUpgradeList
	if c.cache.List(ctx, &runs, client.UnsafeDisableDeepCopy) != nil || !c.nodes.HasReadNodes() {
		// The cache is not ready. No sample is better than a wrong one.
		return
	}

	nodes, versions := c.nodes.Nodes(), sets.New[string]()
	for _, node := range nodes {
		versions.Insert(node.Status.NodeInfo.KubeletVersion)
	}
	out <- gauge(kubernetesVersions, float64(versions.Len()))

	reboots := 0
	for _, run := range measured(runs.Items) {
		status := &run.Status
		out <- gauge(runPhase, 1, run.Name, string(status.Phase), string(status.Reason))
		out <- gauge(runLastProgress, float64(machine.StallClockStart(status).Unix()), run.Name)
		out <- gauge(runExpectedWait, oneIf(status.Reason.Expected()), run.Name)
		out <- gauge(runWithoutSnapshot, oneIf(run.Spec.Version != "" && run.Spec.Snapshot.Skip && !status.Phase.Ended()), run.Name)
		if runstate.IsOpen(run) && status.StartTime != nil && run.Spec.Version == "" && status.Plan.Complete {
			reboots = max(reboots, len(cluster.NewView(run, cluster.Objects{Nodes: nodes}).Unfinished()))
		}
	}
	out <- gauge(pendingReboots, float64(reboots))
}

// measured bounds the series: of the runs that have ended, only the last has any.
func measured(runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	var chosen []*v1alpha1.ClusterUpgrade
	var last *v1alpha1.ClusterUpgrade
	for i := range runs {
		switch run := &runs[i]; {
		case run.Spec.PlanOnly || run.Status.LastProgressTime == nil:
		case !run.Status.Phase.Ended():
			chosen = append(chosen, run)
		case last == nil || last.Status.CompletionTime.Before(run.Status.CompletionTime):
			last = run
		}
	}
	if last != nil {
		chosen = append(chosen, last)
	}
	return chosen
}

func gauge(description *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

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
