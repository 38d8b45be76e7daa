package surges

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/drain"
)

var noon = time.Date(2027, time.January, 4, 12, 0, 0, 0, time.UTC)

// surging is a pod whose lease of a minute was renewed then, by the drainer's clock.
func surging(renewed time.Time) []corev1.Pod {
	record := fmt.Sprintf(`{"renewed": %q, "leaseSeconds": 60}`, renewed.Format(time.RFC3339))
	return []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{
		UID: "web", Labels: map[string]string{drain.SurgeLabel: "true"}, Annotations: map[string]string{"nodegate.dev/surge": record},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", Controller: new(true)}},
	}}}
}

func TestALeaseRunsFromWhenWeSawItsRenewalWhateverTheDrainersClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, 0, time.Hour} {
		g, pods := NewWithT(t), surging(noon.Add(skew))
		seen := leases{}.observe(pods, noon).observe(pods, noon.Add(30*time.Second))
		g.Expect(seen.expired("web", noon.Add(59*time.Second))).To(BeFalse(), "%s", skew)
		g.Expect(seen.expired("web", noon.Add(61*time.Second))).To(BeTrue(), "%s", skew)

		seen = seen.observe(surging(noon.Add(skew+time.Second)), noon.Add(50*time.Second))
		g.Expect(seen.expired("web", noon.Add(109*time.Second))).To(BeFalse(), "%s", skew)
		g.Expect(seen.expired("web", noon.Add(111*time.Second))).To(BeTrue(), "%s", skew)
	}
}

func TestALeaseIsForgottenWithItsSurge(t *testing.T) {
	g, handedBack := NewWithT(t), surging(noon)
	handedBack[0].Labels = nil
	for _, pods := range [][]corev1.Pod{nil, handedBack} {
		seen := leases{}.observe(surging(noon), noon).observe(pods, noon)
		g.Expect(seen).To(BeEmpty())
		g.Expect(seen.expired("web", noon.Add(time.Hour))).To(BeFalse())
	}
}
