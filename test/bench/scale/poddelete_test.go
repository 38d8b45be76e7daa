package scale_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BenchmarkPodDelete takes turns between two namespaces. The webhook's selector leaves out the first.
func BenchmarkPodDelete(b *testing.B) {
	r := newRig(b, samples)
	r.measure("ByAnAdmin", func(r rig) {
		namespaces := []string{r.addPods(samples), r.addPods(samples)}
		r.check(r.cluster.Kubectl(r.Context(), "patch", "validatingwebhookconfiguration", r.release.Name, "--patch",
			`{"webhooks":[{"name":"pod-delete.nodegate.dev","namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"`+namespaces[1]+`"}}}]}`).Err())
		times := make([][]time.Duration, len(namespaces))
		for i := range len(namespaces) * samples {
			side, began := i%len(namespaces), time.Now()
			r.check(r.cluster.Clientset.CoreV1().Pods(namespaces[side]).Delete(r.Context(), worker(i/len(namespaces)), metav1.DeleteOptions{}))
			times[side] = append(times[side], time.Since(began))
		}
		r.report(times[0], times[1])
	})
}
