package faults_test

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

func theRequest(node string) *v1alpha1.NodeRequest {
	return &v1alpha1.NodeRequest{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Spec: v1alpha1.NodeRequestSpec{Node: node, Reason: "a new disk"}}
}

// storedRequest is nil once it has gone.
func (r *rig) storedRequest(ctx context.Context) *v1alpha1.NodeRequest {
	GinkgoHelper()
	request := theRequest("")
	err := r.Client.Get(ctx, client.ObjectKeyFromObject(request), request)
	if apierrors.IsNotFound(err) {
		return nil
	}
	Expect(err).NotTo(HaveOccurred())
	return request
}

// requestAsAStranger asks for any worker, the run's own too.
func (t *trial) requestAsAStranger(ctx context.Context) (string, bool) {
	stranger, err := t.As("stranger", "system:masters")
	Expect(err).NotTo(HaveOccurred())
	workers := slices.DeleteFunc(t.nodes(ctx), func(node corev1.Node) bool { return !isWorker(node) || t.machines.isDown(node.Name) })
	if len(workers) == 0 {
		return "", false
	}
	node := pick(t, workers).Name
	return node, stranger.Create(ctx, theRequest(node)) == nil
}

// releaseTheRequest lets it get as far as it can. If that is Drained, the run must leave the host alone until it has done all else.
func releaseTheRequest(ctx context.Context, t *trial) {
	var request *v1alpha1.NodeRequest
	// Nobody lifts a disruption budget for a request, so one that is slow to drain is withdrawn.
	giveUp := time.Now().Add(10 * time.Second)
	Eventually(func() bool {
		request = t.storedRequest(ctx)
		status := &request.Status
		return status.Phase == v1alpha1.RequestDrained || status.Phase == v1alpha1.RequestEnded || status.Reason == v1alpha1.RequestDrainBlocked || time.Now().After(giveUp)
	}).Should(BeTrue())
	t.log("  the request is %s: %s", request.Status.Phase, request.Status.Message)
	if request.Status.Phase == v1alpha1.RequestDrained {
		Expect(t.Create(ctx, handsOff(request.Spec.Node))).To(Succeed())
		t.awaitWaiting()
		Expect(t.Client.Delete(ctx, handsOff(""))).To(Succeed())
	}
	Expect(t.Client.Delete(ctx, request)).To(Succeed())
	Eventually(t.storedRequest).WithContext(ctx).Should(BeNil())
}

// Each life of the controller makes one write, so the kills visit all of them in turn.
var _ = DescribeTable("a request keeps its word when killed", Label("sweep"), func(ctx context.Context, at moment, spare int) {
	r := newRig(ctx, "")
	Expect(r.AddNodes(ctx, cluster.Nodes(1, 2, "")...)).To(Succeed())
	namespace, err := r.NewNamespace(ctx)
	Expect(err).NotTo(HaveOccurred())
	web := cluster.Deployment(namespace, "web", 1)
	cluster.Prefer(&web.Spec.Template.Spec, "worker-1")
	Expect(r.Create(ctx, web, cluster.MinAvailable(namespace, "web", "1"))).To(Succeed())
	Expect(r.AwaitReady(ctx, namespace, "web", 1)).To(HaveLen(1))
	node := func() *corev1.Node { return &r.nodes(ctx)[1] }

	kills := 0
	killUntil := func(trap *trap, isOver func() bool) *trap {
		Eventually(func() bool {
			select {
			case <-trap.caught:
				r.leader.Kill()
				trap.fate <- dropped
				trap, kills = r.api.arm(at, spare), kills+1
				Expect(kills).To(BeNumerically("<", 60), "each life repeats a write of the last")
				go func() { _ = r.leader.Start(ctx) }() // It may be killed again before it is ready.
			default:
			}
			Expect(r.Pods(ctx, namespace, "web")).To(ContainElement(Satisfy(func(pod corev1.Pod) bool { return cluster.IsReady(&pod) })))
			return isOver()
		}).WithTimeout(longestRun).Should(BeTrue())
		return trap
	}
	trap := r.api.arm(at, spare)
	Expect(r.Create(ctx, theRequest("worker-1"))).To(Succeed())
	trap = killUntil(trap, func() bool { return r.storedRequest(ctx).Status.Phase == v1alpha1.RequestDrained })
	Expect(node().Spec.Unschedulable).To(BeTrue())
	Expect(r.Pods(ctx, namespace, "web")).To(ConsistOf(HaveField("Spec.NodeName", Not(Equal("worker-1")))))

	var tested atomic.Bool
	r.HandleSmokeTests(func(ctx context.Context, step cluster.Step) cluster.StepResult {
		tested.Store(true)
		return cluster.PassSmokeTest(ctx, step)
	})
	Expect(r.Reboot(ctx, "worker-1")).To(Succeed())
	Expect(r.Client.Delete(ctx, theRequest(""))).To(Succeed())
	trap = killUntil(trap, func() bool {
		Expect(node().Spec.Unschedulable || tested.Load()).To(BeTrue(), "it was uncordoned untested")
		return r.storedRequest(ctx) == nil
	})
	r.api.disarm()
	close(trap.fate)
	Expect(node()).To(And(HaveField("Spec.Unschedulable", false), HaveField("Annotations", Not(HaveKey(HavePrefix("nodegate.dev/"))))))
	Expect(kills).To(BeNumerically(">", 10))
	GinkgoWriter.Println(kills, "kills")
},
	Entry("before each write", Label("long"), before, 1),
	Entry("after each write", Label("long"), after, 0),
)
