package drain_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodegate/nodegate/drain"
)

// evictsBystander makes a pass over the shop's node, which also has a pod under no budget.
func (s *shop) evictsBystander(t *testing.T) (bool, drain.Result) {
	t.Helper()
	cordoned := testNode()
	cordoned.Spec.Unschedulable = true
	s.more[0] = cordoned
	client := fake.NewClientset(append(s.more, s.pod, s.deployment, s.budget, testPod("api-1-a", "ReplicaSet", "api-1"))...)
	result, err := drain.Pass(t.Context(), client, "worker-1", s.opts)
	if err != nil {
		t.Fatal(err)
	}
	return slices.ContainsFunc(client.Actions(), func(action clienttesting.Action) bool {
		create, _ := action.(clienttesting.CreateActionImpl)
		eviction, is := create.Object.(*policyv1.Eviction)
		return is && eviction.Name == "api-1-a"
	}), result
}

func TestOtherPodsWaitForAStaleBudgetOnlyIfItMayBlockTheDrain(t *testing.T) {
	secondReplica := func(s *shop) { s.addPeer(); s.deployment.Spec.Replicas = new(int32(2)) }
	for name, test := range map[string]struct {
		change  func(*shop)
		evicted bool
	}{
		"one that will need a surge":             {func(*shop) {}, false},
		"one that will block":                    {func(s *shop) { s.opts.OnBlocked = nil }, false},
		"one that will have room":                {secondReplica, true},
		"one that had room before it was edited": {func(s *shop) { secondReplica(s); s.budget.Generation = 2 }, false},
		"one over a bare pod":                    {func(s *shop) { s.pod.OwnerReferences, s.opts.Force = nil, true }, false},
		"an operator's, over no data":            {func(s *shop) { s.budget.OwnerReferences = operator }, false},
		"an operator's, over data":               {func(s *shop) { s.budget.OwnerReferences = operator; s.claim(corev1.ReadWriteOnce) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop()
			s.budget.Status.CurrentHealthy = 0
			test.change(s)
			if evicted, result := s.evictsBystander(t); evicted != test.evicted {
				t.Errorf("evicted the other pod: %t, want %t; %s", evicted, test.evicted, result.Summary())
			}
		})
	}
}

func TestAReplicaThatCameBackBlocksTheDrainOnlyWhileItRuns(t *testing.T) {
	for phase, want := range map[corev1.PodPhase]bool{corev1.PodRunning: false, corev1.PodFailed: true} {
		s := newShop()
		s.opts.Started, s.pod.CreationTimestamp = time.Now().Add(-time.Minute), metav1.Now()
		s.pod.Spec.Tolerations, s.pod.Status.Phase = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, phase
		if evicted, result := s.evictsBystander(t); evicted != want {
			t.Errorf("%s: evicted the other pod: %t, want %t; %s", phase, evicted, want, result.Summary())
		}
	}
}
