package scale_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// keptJobs is how many finished Jobs a run keeps for their logs.
const keptJobs = 20

// BenchmarkFleet upgrades nodes up to 50 at a time: all of a small cluster, which is the baseline, as many of a large one, and all of that.
func BenchmarkFleet(b *testing.B) {
	const few = 250
	var baseline float64
	for _, size := range []struct{ upgraded, workers int }{{few, few}, {few, largeCluster}, {largeCluster, largeCluster}} {
		b.Run(fmt.Sprintf("%d-of-%d", size.upgraded, size.workers), func(b *testing.B) {
			// With nothing else going on, each list from a watch cache would wait 100 ms for etcd's progress notice.
			r := newRig(b, size.workers, "pods", "volumeattachments.storage.k8s.io")
			var racks []string
			for i := range size.upgraded / rackSize {
				racks = append(racks, fmt.Sprint("r", i))
			}
			cpuBefore := r.metric("process_cpu_seconds_total")
			largest, mostJobs := r.follow(r.start("fleet", "pools: [{name: all, selector: {}, maxUnavailable: 50}]\n"+
				"  nodes: {matchExpressions: [{key: rack, operator: In, values: ["+strings.Join(racks, ", ")+"]}]}"))
			r.await("the Jobs to be cleaned up", func() bool { return r.jobs() <= keptJobs })

			nodes := float64(size.upgraded)
			cpu := (r.metric("process_cpu_seconds_total") - cpuBefore) / nodes
			baseline = cmp.Or(baseline, cpu)
			b.ReportMetric((r.metric("rest_client_requests_total")-r.metric("rest_client_requests_total", `method="GET"`))/nodes, "writes/node")
			b.ReportMetric(float64(largest)/1024, "run-KiB")
			b.ReportMetric(float64(mostJobs), "most-jobs")
			b.ReportMetric(float64(r.jobs()), "jobs-left")
			b.ReportMetric(r.memory(peak), "MiB")
			b.ReportMetric(cpu, "cpu-s/node")
			b.ReportMetric(cpu/baseline, "cpu-x-baseline")
		})
	}
}

// follow looks at a run each second until it succeeds, and returns its largest size as stored and the most Jobs.
func (r rig) follow(name run) (largest, mostJobs int) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for current := (&v1alpha1.ClusterUpgrade{}); !succeeded(&current.Status); <-ticker.C {
		stored, err := r.cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/apis/nodegate.dev/v1alpha1/clusterupgrades", string(name)).DoRaw(r.Context())
		r.check(err)
		r.check(json.Unmarshal(stored, current))
		if current.Status.Phase == v1alpha1.PhaseFailed {
			r.Fatal(current.Status.Message)
		}
		largest, mostJobs = max(largest, len(stored)), max(mostJobs, r.jobs())
	}
	return largest, mostJobs
}

func (r rig) jobs() int {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("JobList"))
	r.check(r.cluster.Client.List(r.Context(), list, client.InNamespace(r.release.Namespace)))
	return len(list.Items)
}
