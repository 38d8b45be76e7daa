package upgrade_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("the alerts of kube-prometheus", func() {
	const mismatch, jobFailed = "KubeVersionMismatch", "KubeJobFailed"
	fire := func(ctx context.Context, name string, labels map[string]string) {
		Expect(c.Prometheus.Fire(ctx, name, labels)).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, name)
	}
	check := func(ctx context.Context) string { return c.Nodegate(ctx, "check").Output() }

	It("do not hold the upgrade that caused them, and hold the cluster for any other cause", func(ctx context.Context) {
		rig.AddWorkers(ctx, 3)
		steps.Fail("upgrade worker-2", "the mirror is down")
		upgrade := rig.Start(ctx, rig.ByJob)
		failure := upgrade.Rests(ctx, v1alpha1.ReasonStepFailed).Failure
		fire(ctx, jobFailed, map[string]string{"namespace": release.Namespace, "job_name": failure.Job})
		fire(ctx, mismatch, nil)
		fire(ctx, jobFailed, map[string]string{"namespace": "shop", "job_name": "import"})
		Eventually(check).WithContext(ctx).Should(ContainSubstring(`KubeJobFailed{job_name="import",namespace="shop"} is firing`))
		steps.On("upgrade worker-2", nil)
		upgrade.Steer(ctx, `"retries":1`)
		waiting := upgrade.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed)
		Expect(waiting.Message).To(ContainSubstring(`alerts is closed: KubeJobFailed{job_name="import",namespace="shop"} is firing.`))

		Expect(c.Prometheus.Resolve(ctx, jobFailed)).To(Succeed())
		fire(ctx, jobFailed, map[string]string{"namespace": release.Namespace, "job_name": failure.Job})
		upgrade.Succeeds(ctx)

		By("blocking again once every node is at one version")
		Eventually(check).WithContext(ctx).Should(ContainSubstring(mismatch + " is firing"))
	})

	It("hold an upgrade that did not cause them, as its plan says", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		fire(ctx, mismatch, nil)
		Eventually(check).WithContext(ctx).Should(ContainSubstring(mismatch + " is firing"))
		waiting := rig.Start(ctx, rig.ByJob).Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed)
		Expect(rig.Findings(waiting, v1alpha1.SeverityWarning)).To(ContainElement(
			MatchRegexp(`alerts is closed now, since 2\S+ or earlier: KubeVersionMismatch is firing`)))
		Expect(steps.Titles()).To(BeEmpty())
	})
})
