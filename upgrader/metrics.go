package upgrader

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/rebootmark"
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
		"Nodes that are known to need a reboot, or that the run under way has yet to reboot if those are more.", nil, nil)
	rebootRequired = prometheus.NewDesc("nodegate_node_reboot_required_timestamp_seconds",
		"When a node was first found to need a reboot.", []string{"node"}, nil)
	rebootUnknown = prometheus.NewDesc("nodegate_node_reboot_unknown_timestamp_seconds",
		"Since when a node could not be asked whether it needs a reboot.", []string{"node"}, nil)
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
	for _, description := range []*prometheus.Desc{runPhase, runLastProgress, runExpectedWait, runWithoutSnapshot, pendingReboots, rebootRequired, rebootUnknown, kubernetesVersions} {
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

	reboots := collectRebootMarks(out, nodes)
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

func collectRebootMarks(out chan<- prometheus.Metric, nodes []*corev1.Node) (required int) {
	for _, node := range nodes {
		mark := rebootmark.Of(node)
		if mark.IsRequired() {
			required++
			out <- gauge(rebootRequired, float64(mark.RequiredSince.Unix()), node.Name)
		}
		if mark.IsUnknown() {
			out <- gauge(rebootUnknown, float64(mark.UnknownSince.Unix()), node.Name)
		}
	}
	return required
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
	rebootCheckDue = prometheus.NewDesc("nodegate_reboot_check_due_timestamp_seconds",
		"When a schedule's next look for pending reboots is due. It stays in the past until that look has ended.", []string{"schedule"}, nil)
	scheduleReady = prometheus.NewDesc("nodegate_schedule_ready",
		"0 while a schedule is invalid, or cannot look for releases or start its run.", []string{"schedule", "mode"}, nil)
)

// scheduleCollector reads the schedules' status from the cache at each scrape.
type scheduleCollector struct{ cache client.Reader }

func (scheduleCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{releaseAvailable, releaseChecked, rebootCheckDue, scheduleReady} {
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
		if runstate.ChecksReboots(s) {
			out <- gauge(rebootCheckDue, float64(runstate.NextRebootCheck(s).Unix()), s.Name)
		}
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

var requestSince = prometheus.NewDesc("nodegate_request_phase_timestamp_seconds",
	"When each request that has not ended began its phase.", []string{"request", "node", "phase", "reason"}, nil)

// requestCollector reads the requests from the cache at each scrape.
type requestCollector struct{ line *requestReconciler }

func (requestCollector) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- requestSince }

func (c requestCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	for _, request := range c.line.unended(ctx) {
		status := &request.Status
		since := cmp.Or(status.Since, request.CreationTimestamp)
		out <- gauge(requestSince, float64(since.Unix()), request.Name, request.Spec.Node, string(cmp.Or(status.Phase, v1alpha1.RequestWaiting)), string(status.Reason))
	}
}
