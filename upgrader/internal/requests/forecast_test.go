package requests

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/steps"
)

// heldForAWeek is the scope of a request whose node is empty.
func heldForAWeek() (*scope, *fake.Clientset, *clocktesting.FakeClock) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: corev1.NodeSpec{Unschedulable: true}}
	clientset, clock := fake.NewClientset(node), clocktesting.NewFakeClock(time.Date(2027, 1, 12, 0, 0, 0, 0, time.UTC))
	env := &Env{Env: steps.Env{Clientset: clientset, Clock: clock}, Objects: func() cluster.Objects { return cluster.Objects{} }}
	request := &v1alpha1.NodeRequest{ObjectMeta: metav1.ObjectMeta{UID: "first"}}
	s := &scope{env: env, request: request, status: &request.Status, node: node}
	s.enter(v1alpha1.RequestDrained, v1alpha1.RequestReason(v1alpha1.RequestDrained), "a is drained")
	clock.Step(7 * 24 * time.Hour)
	return s, clientset, clock
}

func TestANodeThatHasLongBeenHeldIsReadSeldomAndItsArrivalsAreStillNoticed(t *testing.T) {
	g := NewWithT(t)
	s, clientset, clock := heldForAWeek()
	g.Expect(s.noticeArrivals(t.Context())).To(Succeed())

	late := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "late"}, Spec: corev1.PodSpec{NodeName: "a"}}
	g.Expect(clientset.Tracker().Add(late)).To(Succeed())
	clientset.ClearActions()
	clock.Step(maxForecastPause - time.Second)
	g.Expect(s.noticeArrivals(t.Context())).To(Succeed())
	g.Expect(clientset.Actions()).To(BeEmpty())

	clock.Step(time.Second)
	g.Expect(s.noticeArrivals(t.Context())).To(Succeed())
	g.Expect(s.status.Reason).To(Equal(v1alpha1.RequestPodsArrived))
}

func TestTheForecastsOfEarlierRequestsAreForgotten(t *testing.T) {
	s, _, clock := heldForAWeek()
	s.noteForecast()
	clock.Step(time.Minute)
	s.request.UID = "second"
	s.noteForecast()
	NewWithT(t).Expect(s.env.lastForecast).To(HaveLen(1))
}
