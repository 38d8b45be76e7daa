package gates

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/kubernetes/fake"
)

// BenchmarkLargeAnswer reports the most heap that gates add while they read a storm of
// alerts at once, as a ratio to the size of the larger of the two answers.
func BenchmarkLargeAnswer(b *testing.B) {
	const alerts = 100_000
	storm := alerting("Disk severity=critical")
	for i := range alerts {
		storm = storm.firing(fmt.Sprintf("node=n%04d disk=%d namespace=storage pod=%s", i%5000, i, strings.Repeat("x", 110)))
	}
	answers, size := map[string][]byte{}, 0
	for _, address := range []string{"/api/v1/rules", "/api/v1/query?query=ALERTS", "/api/v1/status/runtimeinfo"} {
		request, answer := httptest.NewRequestWithContext(b.Context(), http.MethodGet, address, http.NoBody), httptest.NewRecorder()
		serving(storm).ServeHTTP(answer, request)
		answers[request.URL.Path], size = answer.Body.Bytes(), max(size, answer.Body.Len())
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(answers[r.URL.Path]) }))
	b.Cleanup(server.Close)

	for _, gates := range []int{1, 3, 10} {
		b.Run(fmt.Sprint("gates=", gates), func(b *testing.B) {
			lines := []string{"gates:"}
			for i := range gates {
				lines = append(lines, fmt.Sprintf("- {name: g%d, alerts: {prometheus: {url: %q}, targetLabels: node, timeout: 9m, ignore: A%[1]d}}", i, server.URL))
			}
			text := strings.Join(lines, "\n")
			for b.Loop() {
				var snapshot *Snapshot
				var err error
				peak := liveHeapDuring(func() { snapshot, err = Collect(b.Context(), fake.NewClientset(), mustParse(b, text), Options{}) })
				NewWithT(b).Expect(snapshot.data["g0"].Obstacles.Total, err).To(Equal(alerts))
				NewWithT(b).Expect(json.Marshal(snapshot)).To(WithTransform(func(data []byte) int { return len(data) }, BeNumerically("<", gates*32<<10)))
				b.ReportMetric(peak/float64(size), "x-answer")
			}
			b.ReportMetric(float64(size)/(1<<20), "answer-MiB")
		})
	}
}

// liveHeapDuring returns the most bytes that were in use during work, beyond those before it.
func liveHeapDuring(work func()) float64 {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before, most, done := live(), 0.0, make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return most
		case <-time.After(100 * time.Millisecond):
			most = max(most, live()-before)
		}
	}
}
