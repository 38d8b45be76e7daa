package scale_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// keptJobs is how many finished Jobs a run keeps for their logs.
const keptJobs = 20

// BenchmarkFleet upgrades every node of a cluster, up to 50 at a time. The smaller cluster is the baseline.
func BenchmarkFleet(b *testing.B) {
	var baseline float64
	for _, workers := range []int{250, largeCluster} {
		b.Run(fmt.Sprint("nodes=", workers), func(b *testing.B) {
			// With nothing else going on, each list from a watch cache would wait 100 ms for etcd's progress notice.
			r := newRig(b, workers, "pods", "volumeattachments.storage.k8s.io")
			largest, mostJobs := r.follow(r.start("fleet", "pools: [{name: all, selector: {}, maxUnavailable: 50}]"))
			r.await("the Jobs to be cleaned up", func() bool { return r.jobs() <= keptJobs })

			writes := (r.metric("rest_client_requests_total") - r.metric("rest_client_requests_total", `method="GET"`)) / float64(workers)
			if baseline == 0 {
				baseline = writes
			}
			b.ReportMetric(writes, "writes/node")
			b.ReportMetric(writes/baseline, "writes/node-x-baseline")
			b.ReportMetric(float64(largest)/1024, "run-KiB")
			b.ReportMetric(float64(mostJobs), "most-jobs")
			b.ReportMetric(float64(r.jobs()), "jobs-left")
			b.ReportMetric(r.memory(peak), "MiB")
			b.ReportMetric(r.metric("process_cpu_seconds_total")/float64(workers), "cpu-s/node")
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
