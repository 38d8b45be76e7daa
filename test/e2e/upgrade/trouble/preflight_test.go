package trouble_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("preflight", func() {
	addBarePod := func(ctx context.Context, app string) *corev1.Pod {
		template := cluster.PodTemplate(app)
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name, pod.Spec.NodeName = rig.NewNamespace(ctx), app, "worker-1"
		Expect(c.Create(ctx, pod)).To(Succeed())
		Expect(c.AwaitReady(ctx, pod.Namespace, app, 1)).To(HaveLen(1))
		return pod
	}
	blockers := func(ctx context.Context, spec string) []string {
		GinkgoHelper()
		return rig.Findings(rig.Start(ctx, spec).Await(ctx, v1alpha1.PhaseFailed, v1alpha1.ReasonPreflightFailed), v1alpha1.SeverityBlocker)
	}

	It("lets the run wait for a bare pod that a gate waits for, and for no other", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		build, stray := addBarePod(ctx, "build"), addBarePod(ctx, "stray")
		Expect(blockers(ctx, rig.ByJob)).To(ConsistOf(ContainSubstring("/stray")))

		rig.Kubectl(ctx, "delete", "pod", "-n", stray.Namespace, stray.Name)
		run := rig.Start(ctx, rig.ByJob)
		Expect(run.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonGatesClosed).Message).To(ContainSubstring("builds"))
		Expect(c.Client.Delete(ctx, build)).To(Succeed())
		run.Succeeds(ctx)
	})

	It("refuses to scale down nodegate itself", func(ctx context.Context) {
		rig.AddNodes(ctx, cluster.Nodes(1, 1, rig.OldVersion)...)
		Expect(blockers(ctx, rig.ByJob+"scaleDownDuring: [{kind: Deployment, namespace: "+release.Namespace+", name: "+release.Name+"}]")).
			To(ConsistOf(ContainSubstring("scaleDownDuring")))
		Expect(steps.Titles()).To(BeEmpty())
	})
})
