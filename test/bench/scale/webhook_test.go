package scale_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/test/cluster"
)

// samples is how many requests each side of a comparison answers, in turns of samplesPerTurn.
const samples, samplesPerTurn = 500, 25

// trial is one kind of request. Each of the 2*samples has a number of its own.
type trial struct {
	allowed bool
	request func(i int) error
	// undo is off the clock.
	undo func(i int)
}

func BenchmarkLargeCluster(b *testing.B) {
	// From its watch cache, the budgets of each eviction would take 100 ms to list, and hide our share.
	r := newRig(b, largeCluster, "poddisruptionbudgets.policy")
	r.measure("OrdinaryTraffic", rig.countCalls)
	r.measure("Eviction", func(r rig) {
		namespace := r.addPods(2 * samples)
		r.compare(trial{allowed: true, request: func(i int) error {
			return r.cluster.Clientset.CoreV1().Pods(namespace).EvictV1(r.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: worker(i)}})
		}})
	})
	r.measure("Admission", func(r rig) {
		r.compare(trial{
			allowed: true,
			request: func(i int) error { return r.setCordon(worker(i), true) },
			undo:    func(i int) { r.check(r.setCordon(worker(i), false)) },
		})
	})
	r.measure("Chain", rig.chain)
	r.measure("Recovery", rig.recovery)
	r.measure("Reaction", rig.reaction)

	r.setAlert(true)
	r.measure("DryRunRefusal", func(r rig) {
		r.compare(trial{request: func(i int) error { return r.setCordon(worker(i), true, metav1.DryRunAll) }})
	})
	r.measure("RepeatedRefusal", func(r rig) {
		r.compare(trial{request: func(int) error { return r.setCordon(worker(largeCluster-1), true) }})
	})
	r.measure("FirstRefusal", func(r rig) {
		const standing = 1000
		r.routeTo(r.replica)
		r.inParallel(standing, func(_ context.Context, i int) error {
			if err := r.setCordon(worker(i), true); !apierrors.IsForbidden(err) {
				return errors.Join(errors.New("a cordon was not refused"), err)
			}
			return nil
		})
		r.compare(trial{request: func(i int) error { return r.setCordon(worker(2*samples+i), true) }})
	})
}

// compare times requests through the API server. nodegate and the baseline take
// turns behind one Service, so that the machine's load falls on both.
func (r rig) compare(t trial) {
	backends := []*cluster.Replica{r.baseline(t.allowed), r.replica}
	times := make([][]time.Duration, len(backends))
	for i := range len(backends) * samples {
		side := i / samplesPerTurn % len(backends)
		if i%samplesPerTurn == 0 {
			r.routeTo(backends[side])
		}
		began := time.Now()
		err := t.request(i)
		times[side] = append(times[side], time.Since(began))
		if t.allowed && err != nil || !t.allowed && !apierrors.IsForbidden(err) {
			r.Fatalf("request %d ended with: %v", i, err)
		}
		if t.undo != nil {
			t.undo(i)
		}
	}
	r.report(times[0], times[1])
}

func (r rig) report(baseline, times []time.Duration) {
	for name, share := range map[string]float64{"p50": 0.5, "p99": 0.99} {
		theirs, ours := quantile(baseline, share), quantile(times, share)
		r.ReportMetric(ours.Seconds()*1000, name+"-ms")
		r.ReportMetric(ours.Seconds()/theirs.Seconds(), name+"-x-baseline")
	}
}

// routeTo returns once the API server has a connection to the backend.
func (r rig) routeTo(backend *cluster.Replica) {
	r.release.RouteTo(backend)
	r.await("the webhook's answer", func() bool {
		err := r.setCordon("cp-1", true, metav1.DryRunAll)
		return err == nil || apierrors.IsForbidden(err)
	})
}

func quantile(times []time.Duration, share float64) time.Duration {
	slices.Sort(times)
	return times[int(share*float64(len(times)-1))]
}

// countCalls has nodes report, pods start and go, and Jobs run.
func (r rig) countCalls() {
	ctx, c := r.Context(), r.cluster
	count := func() (calls, writes float64) {
		metrics, err := c.APIServerMetrics(ctx)
		r.check(err)
		for _, verb := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			writes += cluster.SumSeries(metrics, "apiserver_request_total", `verb="`+verb+`"`)
		}
		return cluster.SumSeries(metrics, "apiserver_admission_webhook_request_total", "nodegate.dev"), writes
	}
	callsBefore, writesBefore := count()
	namespace := r.addPods(100)
	for i := range 100 {
		r.check(c.SetCondition(ctx, worker(i), "KernelDeadlock", "False"))
		r.check(c.Clientset.CoreV1().Pods(namespace).Delete(ctx, worker(i), metav1.DeleteOptions{}))
		r.check(c.Create(ctx, cluster.Job(namespace, worker(i))))
	}
	r.check(c.Kubectl(ctx, "wait", "--for=condition=Complete", "jobs", "--all", "--namespace", namespace, "--timeout=3m").Err())
	calls, writes := count()
	r.ReportMetric(calls-callsBefore, "webhook-calls")
	r.ReportMetric(writes-writesBefore, "api-writes")
}
