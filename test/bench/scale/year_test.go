package scale_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/test/cluster"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/journal"
)

const rebootedNightly = 20

const nightly = `
apiVersion: nodegate.dev/v1alpha1
kind: UpgradeSchedule
metadata: {name: nightly}
spec:
  schedule: "@every 1s"
  mode: Reboots
  suspend: %t
  template:
    reboot: Always
    nodes: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]}
    pools: [{name: all, selector: {}, maxUnavailable: 100%%}]
    executor: {job: {template: {spec: {template: {spec: {containers: [{name: work, image: example.com/work}]}}}}}}
`

// BenchmarkYear has one process reboot 20 nodes on 365 nights, which follow each other at once. The baseline is the first month.
func BenchmarkYear(b *testing.B) {
	r := newRig(b, 0, "pods", "volumeattachments.storage.k8s.io")
	r.check(r.cluster.AddNodes(b.Context(), cluster.Nodes(0, rebootedNightly, "")...))
	baseline := map[string]float64{}
	for _, period := range []struct {
		name   string
		nights int
	}{{"FirstMonth", 31}, {"Rest", 365 - 31}} {
		r.measure(period.name, func(r rig) {
			r.rebootNightly(period.nights)
			r.compare(trial{allowed: true, request: func(int) error { return r.setCordon("cp-1", true, metav1.DryRunAll) }})
			objects, bytes := r.stored()
			for unit, value := range map[string]float64{
				"MiB": r.memory(peak), "goroutines": r.metric("go_goroutines"), "series": r.series(), "objects": objects, "stored-KiB": bytes / 1024,
			} {
				baseline[unit] = cmp.Or(baseline[unit], value)
				r.ReportMetric(value, unit)
				r.ReportMetric(value/baseline[unit], unit+"-x-month")
			}
		})
	}
}

func (r rig) rebootNightly(nights int) {
	r.release.RouteTo(r.replica)
	schedule := &v1alpha1.UpgradeSchedule{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}}
	r.check(r.cluster.Apply(r.Context(), fmt.Sprintf(nightly, false)).Err())
	for night := range nights {
		watchUntil(r, &v1alpha1.UpgradeScheduleList{}, schedule, func(current *v1alpha1.UpgradeSchedule) bool {
			isNew := current.Status.LastRun != schedule.Status.LastRun
			schedule.Status = current.Status
			return isNew
		})
		if night == nights-1 {
			r.check(r.cluster.Apply(r.Context(), fmt.Sprintf(nightly, true)).Err())
		}
		r.awaitRun(run(schedule.Status.LastRun), func(status *v1alpha1.ClusterUpgradeStatus) bool {
			return succeeded(status) && status.Progress == fmt.Sprintf("%d/%[1]d", rebootedNightly)
		})
		r.ageJournal(24 * time.Hour)
	}
	r.awaitGate("smoke", "open")
}

// ageJournal stands in for the passing of time, as the journal is the one thing that only age bounds.
func (r rig) ageJournal(by time.Duration) {
	key := configmap.Key{Ref: configmap.Ref{Client: r.cluster.Clientset, Namespace: r.release.Namespace, Name: journal.Name}, Key: journal.Key}
	r.check(key.Update(r.Context(), func(stored []byte) []byte {
		var aged journal.Journal
		r.check(json.Unmarshal(stored, &aged))
		for i := range aged.Entries {
			if entry := &aged.Entries[i]; !entry.IsOpen() {
				entry.From, entry.Until = entry.From.Add(-by), entry.Until.Add(-by)
			}
		}
		text, err := json.Marshal(aged)
		r.check(err)
		return text
	}))
}

// stored counts what nodegate creates or writes to, but for Events, which the API server drops after an hour.
func (r rig) stored() (objects, bytes float64) {
	listed := r.cluster.Kubectl(r.Context(), "get", "clusterupgrades,upgradeschedules,jobs,pods,configmaps,secrets,leases,nodes", "-n", r.release.Namespace, "-o", "json", "--show-managed-fields")
	r.check(listed.Err())
	var list corev1.List
	r.check(json.Unmarshal([]byte(listed.Stdout), &list))
	compact, err := json.Marshal(list)
	r.check(err)
	return float64(len(list.Items)), float64(len(compact))
}

func (r rig) series() float64 {
	metrics, err := r.replica.Metrics(r.Context())
	r.check(err)
	return float64(strings.Count(metrics, "\n") - strings.Count(metrics, "\n#"))
}
