package history

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodegate/nodegate/internal/configmap"
)

var (
	noon                 = time.Date(2026, 6, 10, 12, 0, 0, 0, time.UTC)
	firstBoot, rebootedA = nodeA("first"), nodeA("second")
)

func nodeA(bootID string) []*corev1.Node {
	return []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: corev1.NodeStatus{
		NodeInfo: corev1.NodeSystemInfo{BootID: bootID}, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}}
}

func recorderOn(client kubernetes.Interface) *Recorder {
	return NewRecorder(configmap.Key{Ref: configmap.Ref{Client: client, Namespace: "ns", Name: "h"}, Key: configmap.HistoryKey}, nil)
}

// replace stores a history, and returns the one before it.
func replace(t *testing.T, r *Recorder, next History) (old History) {
	t.Helper()
	NewWithT(t).Expect(r.update(t.Context(), func(stored History) History { old = stored; return next })).To(Succeed())
	return old
}

func TestAChangeRecordedByAClockThatWasAheadCountsFromNow(t *testing.T) {
	g := NewWithT(t)
	stored := History{}.After(firstBoot, noon).After(rebootedA, noon.AddDate(10, 0, 0))
	ours := stored.After(rebootedA, noon)
	g.Expect(ours["a"].ChangedAt).To(Equal(noon))
	g.Expect(ours.mergedInto(stored, noon)["a"].ChangedAt).To(Equal(noon))
}

func TestALaggingReplicaNeitherUndoesNorRepeatsAReboot(t *testing.T) {
	g := NewWithT(t)
	lagging := History{}.After(firstBoot, noon)
	stored := lagging.After(rebootedA, noon)

	merged := lagging.mergedInto(stored, noon)
	g.Expect(merged).To(Equal(stored))
	later := noon.Add(time.Hour)
	g.Expect(lagging.agreeingWith(merged).After(firstBoot, later)["a"].ChangedAt).To(BeZero())
}

func TestTheHistoryOf5000NodesFitsInAConfigMap(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 2))
	history := History{}
	for range 5000 {
		history[fmt.Sprintf("gke-production-europe-pool-%016x-%016x", random.Uint64(), random.Uint64())] = Record{
			State:     State{UID: random.Uint32(), Boot: random.Uint32(), Kubelet: random.Uint32(), Ready: random.Uint32()},
			ChangedAt: noon.Add(time.Duration(random.IntN(1e7)) * time.Second), Change: "got a new kubelet",
		}
	}
	client := fake.NewClientset()
	replace(t, recorderOn(client), history)
	stored, err := client.CoreV1().ConfigMaps("ns").Get(t.Context(), "h", metav1.GetOptions{})
	g.Expect(stored.Size(), err).To(BeNumerically("<", 300<<10))
	g.Expect(replace(t, recorderOn(client), nil)).To(Equal(history))
}

func TestADamagedHistoryIsStartedAfresh(t *testing.T) {
	notGzip := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "h"}, BinaryData: map[string][]byte{configmap.HistoryKey: []byte("junk")}}
	notJSON := notGzip.DeepCopy()
	configmap.Set(notJSON, configmap.HistoryKey, []byte("junk"))
	for _, damaged := range []*corev1.ConfigMap{notGzip, notJSON} {
		g, recorder, fresh := NewWithT(t), recorderOn(fake.NewClientset(damaged)), History{}.After(rebootedA, noon)
		g.Expect(replace(t, recorder, fresh)).To(BeEmpty())
		g.Expect(replace(t, recorder, nil)).To(Equal(fresh))
	}
}
