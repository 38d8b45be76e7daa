package trouble_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a run that gets no further", func() {
	stalled := HaveField("Conditions", ContainElement(SatisfyAll(
		HaveField("Type", v1alpha1.StalledCondition), HaveField("Status", metav1.ConditionTrue))))

	It("is stalled by a node that flaps, although each flap starts a soak", func(ctx context.Context) {
		addLabelledWorkers(ctx, 2, "soaked")
		rig.AddNodes(ctx, cluster.Node{Name: "flapper", Version: rig.NewVersion})
		run := rig.Start(ctx, byHost)
		progress := run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonWindowOrSoak).LastProgressTime.Time
		// A soak that begins within five seconds of the last progress is taken for that node's own.
		Eventually(time.Now).Should(BeTemporally(">", progress.Add(7*time.Second)))
		flap := func() {
			GinkgoHelper()
			setReady(ctx, "flapper", false)
			run.Says(ctx, "one-at-a-time")
			setReady(ctx, "flapper", true)
			run.Shows(ctx, HaveField("Message", SatisfyAll(Not(ContainSubstring("one-at-a-time")), ContainSubstring("flapper"))))
			Expect(run.Status(ctx)).To(HaveField("Reason", v1alpha1.ReasonGatesClosed))
		}

		flap()
		backdate(ctx, run, "lastProgressTime", 2*time.Hour)
		flap()
		Expect(run.Status(ctx)).To(stalled)
	})

	It("is stalled again at once after a pause", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		setReady(ctx, "worker-1", false)
		run := rig.Start(ctx, rig.ByJob)
		run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonNodeUnhealthy)
		backdate(ctx, run, "lastProgressTime", 2*time.Hour)
		run.Shows(ctx, stalled)

		run.Steer(ctx, `"paused":true`)
		Expect(run.Await(ctx, v1alpha1.PhasePaused, v1alpha1.ReasonPaused)).NotTo(stalled)
		run.Steer(ctx, `"paused":false`)
		Expect(run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonNodeUnhealthy)).To(stalled)
	})
})
