package trouble_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("a failed run", func() {
	BeforeEach(func(ctx context.Context) { rig.AddWorkers(ctx, 1) })

	DescribeTable("holds up no other", func(ctx context.Context, extra string, reason v1alpha1.Reason) {
		steps.Fail("check", "not now")
		rig.Start(ctx, rig.ByJob+extra).Rests(ctx, reason)
		rig.Start(ctx, rebootByJob).Succeeds(ctx)
		Expect(steps.Titles()).To(ContainElement("reboot worker-1"))
	},
		Entry("if it touched no host", rig.Hooks("name: check, when: BeforeDrain"), v1alpha1.ReasonStepFailed),
		Entry("if it has only skipped nodes left", "skip: [{node: worker-1}]", v1alpha1.ReasonNodesSkipped),
	)

	It("holds up the next if it failed on a host", func(ctx context.Context) {
		steps.Fail("upgrade", "dpkg was interrupted")
		first := rig.Start(ctx, rig.ByJob)
		first.Rests(ctx, v1alpha1.ReasonStepFailed)
		rig.Start(ctx, rebootByJob).Says(ctx, string(first))
		Consistently(steps.Titles).Should(HaveLen(1))
	})
})
