package scale_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

const upgrade = `
apiVersion: nodegate.dev/v1alpha1
kind: ClusterUpgrade
metadata: {name: bench}
spec:
  version: ` + cluster.Version + `
  executor: {job: {template: {spec: {template: {spec: {containers: [{name: work, image: example.com/work}]}}}}}}
  pools: [{name: all, selector: {}, maxUnavailable: %d}]
`

// refreshInterval is the default of a gate that polls.
const refreshInterval = 5 * time.Second

// BenchmarkChain upgrades nodes one by one, beside as many bare Jobs.
func BenchmarkChain(b *testing.B) {
	const workers = 20
	r := newRig(b, workers)
	began := time.Now()
	for i := range workers {
		job := cluster.Job(metav1.NamespaceDefault, worker(i))
		r.check(r.cluster.Create(b.Context(), job))
		watchUntil(r, &batchv1.JobList{}, job, func(job *batchv1.Job) bool { return job.Status.CompletionTime != nil })
	}
	bare := time.Since(began) / workers

	began = time.Now()
	r.startRun(1)
	r.awaitRun(succeeded)
	chained := time.Since(began) / workers
	b.ReportMetric(bare.Seconds(), "bare-job-s")
	b.ReportMetric(chained.Seconds(), "node-s")
	b.ReportMetric((chained - bare).Seconds(), "overhead-s")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkFleet upgrades 50 nodes at a time. On the way it closes gates and opens them again.
func BenchmarkFleet(b *testing.B) {
	var fewestWrites float64
	for _, workers := range []int{500, largeCluster} {
		b.Run(fmt.Sprint("nodes=", workers), func(b *testing.B) {
			// With nothing else going on, each list from a watch cache would wait 100 ms for etcd's progress notice.
			r := newRig(b, workers, "--watch-cache-sizes=pods#0,volumeattachments.storage.k8s.io#0")
			began := time.Now()
			r.startRun(50)
			r.awaitRun(func(run *v1alpha1.ClusterUpgrade) bool { return len(run.Status.Active) > 0 })
			r.timeReactions()
			largest, mostJobs := r.followRun()

			writes := (r.metric("rest_client_requests_total") - r.metric("rest_client_requests_total", `method="GET"`)) / float64(workers)
			if fewestWrites == 0 {
				fewestWrites = writes
			}
			b.ReportMetric(writes, "writes/node")
			b.ReportMetric(writes/fewestWrites, "writes/node-x-first")
			b.ReportMetric(float64(largest)/1024, "run-KiB")
			b.ReportMetric(float64(mostJobs), "most-jobs")
			r.await("the Jobs to be cleaned up", func() bool { return r.jobs() <= 20 })
			b.ReportMetric(float64(r.jobs()), "jobs-left")
			b.ReportMetric(r.resident("VmHWM"), "peak-MiB")
			b.ReportMetric(r.metric("process_cpu_seconds_total")/time.Since(began).Seconds(), "cores")
			b.ReportMetric(time.Since(began).Minutes(), "minutes")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// timeReactions reports the slowest of three, from a source turning healthy to the run taking a node.
func (r rig) timeReactions() {
	ctx, c := r.Context(), r.cluster
	react := func(open func()) time.Duration {
		r.awaitRun(func(run *v1alpha1.ClusterUpgrade) bool {
			return run.Status.Reason == v1alpha1.ReasonGatesClosed && len(run.Status.Active) == 0
		})
		open()
		opened := time.Now()
		r.awaitRun(func(run *v1alpha1.ClusterUpgrade) bool { return len(run.Status.Active) > 0 })
		return time.Since(opened)
	}
	var polled, watched []time.Duration
	for range 3 {
		r.setAlert(true)
		polled = append(polled, react(func() { r.check(c.Prometheus.Resolve(ctx, alertName)) }))
		r.check(c.SetCondition(ctx, "cp-1", corev1.NodeReady, corev1.ConditionFalse))
		watched = append(watched, react(func() { r.check(c.SetCondition(ctx, "cp-1", corev1.NodeReady, corev1.ConditionTrue)) }))
	}
	r.ReportMetric((slices.Max(polled) - refreshInterval).Seconds(), "alert-beyond-interval-s")
	r.ReportMetric(slices.Max(watched).Seconds(), "watch-s")
}

// followRun looks at the run each second until it succeeds, and returns its largest size and the most Jobs.
func (r rig) followRun() (largest, mostJobs int) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for run := (&v1alpha1.ClusterUpgrade{}); !succeeded(run); <-ticker.C {
		stored, err := r.cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/apis/nodegate.dev/v1alpha1/clusterupgrades/bench").DoRaw(r.Context())
		r.check(err)
		r.check(json.Unmarshal(stored, run))
		r.mustBeWell(run)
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

func (r rig) startRun(atOnce int) {
	r.check(r.cluster.Apply(r.Context(), fmt.Sprintf(upgrade, atOnce)).Err())
}

func succeeded(run *v1alpha1.ClusterUpgrade) bool { return run.Status.Phase == v1alpha1.PhaseSucceeded }

func (r rig) mustBeWell(run *v1alpha1.ClusterUpgrade) {
	if run.Status.Phase == v1alpha1.PhaseFailed {
		r.Fatal(run.Status.Message)
	}
}

func (r rig) awaitRun(holds func(*v1alpha1.ClusterUpgrade) bool) {
	watchUntil(r, &v1alpha1.ClusterUpgradeList{}, &v1alpha1.ClusterUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "bench"}}, func(run *v1alpha1.ClusterUpgrade) bool {
		r.mustBeWell(run)
		return holds(run)
	})
}

// watchUntil is for timings, which polling would blur.
func watchUntil[T client.Object](r rig, list client.ObjectList, object T, holds func(T) bool) {
	for {
		events, err := r.cluster.Client.Watch(r.Context(), list, client.InNamespace(object.GetNamespace()), client.MatchingFields{"metadata.name": object.GetName()})
		r.check(err)
		for event := range events.ResultChan() {
			if current, ok := event.Object.(T); ok && holds(current) {
				events.Stop()
				return
			}
		}
	}
}
