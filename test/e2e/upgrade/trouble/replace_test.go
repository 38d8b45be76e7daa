package trouble_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// freeze returns once nodegate knows of it. The function that it returns ends it.
func freeze(ctx context.Context) func(context.Context) {
	GinkgoHelper()
	thaw := func(ctx context.Context) { Expect(c.Client.DeleteAllOf(ctx, &v1alpha1.GateOverride{})).To(Succeed()) }
	DeferCleanup(thaw)
	Expect(c.Nodegate(ctx, "freeze", "--for=1h", "--reason=incident").Err()).To(Succeed())
	Eventually(func() error {
		return c.Kubectl(ctx, "patch", "node", "cp-1", "--dry-run=server", "-p", `{"spec":{"unschedulable":true}}`).Err()
	}).Should(MatchError(ContainSubstring("frozen")))
	return thaw
}

// onlyName is a create Job that names the new node, and leaves its joining to the spec.
func onlyName(node string) cluster.StepHandler {
	return func(context.Context, cluster.Step) cluster.StepResult { return cluster.StepResult{Message: node} }
}

var _ = Describe("a replacement", func() {
	BeforeEach(func() {
		steps.On("create worker-1", rig.JoinAs("fresh-1"))
		steps.On("create worker-2", rig.JoinAs("fresh-2"))
	})

	DescribeTable("keeps the old node if, during the drain,", func(ctx context.Context, harm func(context.Context, string)) {
		rig.AddWorkers(ctx, 1)
		run, finish := startHeldInDrain(ctx, rig.ByReplacement, "worker-1")
		harm(ctx, "fresh-1")
		run.Steer(ctx, impatient)
		finish()

		run.Shows(ctx, SatisfyAll(HaveField("Phase", v1alpha1.PhaseFailed), HaveField("Message", ContainSubstring("fresh-1"))))
		Expect(steps.Titles()).To(Equal([]string{"create worker-1"}))
		Expect(rig.Nodes(ctx)).To(ContainElement(HaveField("Name", "worker-1")))
	},
		Entry("it stops being Ready", func(ctx context.Context, node string) { setReady(ctx, node, false) }),
		Entry("it is lost", lose),
	)

	DescribeTable("keeps the run from succeeding while it is not Ready", func(ctx context.Context, workers int) {
		rig.AddWorkers(ctx, workers)
		run, finish := startHeldIn(ctx, rig.ByReplacement, fmt.Sprint("remove worker-", workers))
		setReady(ctx, "fresh-1", false)
		run.Steer(ctx, impatient)
		finish()
		Expect(run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded).Message).To(ContainSubstring("fresh-1"))

		setReady(ctx, "fresh-1", true)
		run.Succeeds(ctx)
	},
		Entry("just after the old node's removal", 1),
		Entry("at the end of the run", 2),
	)

	It("does not lead to the removal of an old machine that has registered again, before that is drained", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.Hold("remove worker-1")
		steps.On("create worker-1", onlyName("late"))
		rig.Start(ctx, rig.ByReplacement).Says(ctx, "late to join")
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		registerAgain(ctx, "worker-1")
		rig.AddNodes(ctx, cluster.Node{Name: "late", Version: rig.NewVersion})
		steps.Await("remove worker-1")
		Expect(isCordoned(ctx, "worker-1")).To(BeTrue())
	})

	It("does not lead to the removal of an old machine in a freeze, even if its Node is gone", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.On("create worker-1", onlyName("late"))
		run := rig.Start(ctx, rig.ByReplacement)
		run.Says(ctx, "late to join")
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		thaw := freeze(ctx)
		rig.AddNodes(ctx, cluster.Node{Name: "late", Version: rig.NewVersion})
		Expect(run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonWindowOrSoak).Message).To(MatchRegexp("worker-1.*frozen"))
		Expect(steps.Titles()).To(Equal([]string{"create worker-1"}))

		thaw(ctx)
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"create worker-1", "remove worker-1"}))
	})

	It("is not begun again in a freeze", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.Fail("create worker-1", "no capacity")
		run := rig.Start(ctx, rig.ByReplacement)
		run.Rests(ctx, v1alpha1.ReasonStepFailed)
		steps.On("create worker-1", rig.JoinAs("fresh-1"))
		thaw := freeze(ctx)
		run.Steer(ctx, `"retries":1`)
		Expect(run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonWindowOrSoak).Message).To(ContainSubstring("frozen"))
		Expect(steps.Titles()).To(Equal([]string{"create worker-1"}))

		thaw(ctx)
		run.Succeeds(ctx)
	})

	It("is begun again although the failed try has closed a gate", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.Fail("create worker-1", "the kubelet does not start")
		run := rig.Start(ctx, rig.ByReplacement)
		run.Rests(ctx, v1alpha1.ReasonStepFailed)
		rig.AddNodes(ctx, cluster.Node{Name: "half-made", Version: rig.NewVersion})
		setReady(ctx, "half-made", false)
		steps.On("create worker-1", onlyName("half-made"))
		run.Steer(ctx, `"retries":1`)
		Eventually(steps.Titles).Should(Equal([]string{"create worker-1", "create worker-1"}))

		setReady(ctx, "half-made", true)
		run.Succeeds(ctx)
	})

	It("starts the soak", func(ctx context.Context) {
		addLabelledWorkers(ctx, 2, "soaked")
		run := rig.Start(ctx, rig.ByReplacement)
		Expect(run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonWindowOrSoak).Message).To(ContainSubstring("settled"))
		Consistently(steps.Titles).Should(Equal([]string{"create worker-1", "remove worker-1"}))
	})

	It("is noticed if it joins after the deadline", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		steps.On("create worker-1", onlyName("late"))
		run := rig.Start(ctx, rig.ByReplacement+"timeouts: {verify: 3s}")
		run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded)

		rig.AddNodes(ctx, cluster.Node{Name: "late", Version: rig.NewVersion})
		run.Succeeds(ctx)
		Expect(steps.Titles()).To(Equal([]string{"create worker-1", "remove worker-1"}))
	})
})

var _ = Describe("the workloads that are held down for a control-plane node's replacement", func() {
	var (
		spec      string
		replicas  func(context.Context) int32
		atRemoval chan int32
	)
	BeforeEach(func(ctx context.Context) {
		nodes := cluster.Nodes(3, 0, rig.NewVersion)
		nodes[2].Version = rig.OldVersion
		rig.AddNodes(ctx, nodes...)
		namespace := rig.NewNamespace(ctx)
		Expect(c.Create(ctx, cluster.Deployment(namespace, "operator", 2))).To(Succeed())
		spec = rig.ByReplacement + "scaleDownDuring: [{kind: Deployment, name: operator, namespace: " + namespace + "}]\n"
		replicas = func(ctx context.Context) int32 { return rig.Replicas(ctx, namespace, "operator") }
		atRemoval = make(chan int32, 1)
		steps.On("create cp-3", onlyName("late"))
		steps.On("remove cp-3", func(ctx context.Context, _ cluster.Step) cluster.StepResult {
			defer GinkgoRecover()
			atRemoval <- replicas(ctx)
			return cluster.StepResult{}
		})
	})
	late := cluster.Node{Name: "late", ControlPlane: true, Version: rig.NewVersion}

	It("are up while the run has failed, and down again for the removal", func(ctx context.Context) {
		run := rig.Start(ctx, spec)
		run.Says(ctx, "late to join")
		Expect(replicas(ctx)).To(BeZero())
		run.Steer(ctx, impatient)
		run.Rests(ctx, v1alpha1.ReasonDeadlineExceeded)
		Expect(replicas(ctx)).To(BeEquivalentTo(2))

		run.Steer(ctx, `"timeouts":null`)
		rig.AddNodes(ctx, late)
		run.Succeeds(ctx)
		Expect(atRemoval).To(Receive(BeZero()))
		Expect(replicas(ctx)).To(BeEquivalentTo(2))
	})

	It("are up during a freeze, and down again for the removal", func(ctx context.Context) {
		run := rig.Start(ctx, spec)
		run.Says(ctx, "late to join")
		Expect(c.RemoveNodes(ctx, "cp-3")).To(Succeed())
		thaw := freeze(ctx)
		rig.AddNodes(ctx, late)
		run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonWindowOrSoak)
		Expect(replicas(ctx)).To(BeEquivalentTo(2))

		thaw(ctx)
		run.Succeeds(ctx)
		Expect(atRemoval).To(Receive(BeZero()))
		Expect(replicas(ctx)).To(BeEquivalentTo(2))
	})
})
