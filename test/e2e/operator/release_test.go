package operator_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("release", func() {
	It("keeps a node cordoned that is not well, says why, and finishes after the repair", func(ctx context.Context) {
		agent := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "agent"}, Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "agent"}}, Template: cluster.PodTemplate("agent"),
		}}
		agent.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "worker-1"}
		Expect(c.Create(ctx, agent)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "agent", 1)).To(HaveLen(1))
		ask(ctx, alice, "disk", "worker-1", "verifyTimeout: 4s")
		Eventually(statusOf(ctx, "disk")).Should(beDrained())

		By("not believing a pod's status from before the boot")
		Expect(c.ChangeBootID(ctx, "worker-1")).To(Succeed())
		Expect(alice.Nodegate(ctx, "release", "worker-1")).To(exit(2, "worker-1 stays cordoned: no Ready pod of DaemonSet "+namespace+"/agent"))
		Eventually(notifications).Should(say("stays cordoned"))

		By("running a smoke test, which the policy does not ask for")
		c.HandleSmokeTests(func(_ context.Context, step cluster.Step) cluster.StepResult {
			if step.Pod.Spec.NodeName == "worker-1" {
				return cluster.StepResult{Message: `{"dns":"no answer","api":"","peer":""}`}
			}
			return cluster.StepResult{Message: `{"dns":"","api":"","peer":""}`}
		})
		Expect(c.RestartContainers(ctx, "worker-1")).To(Succeed())
		Eventually(statusOf(ctx, "disk")).Should(be(v1alpha1.RequestVerifying, v1alpha1.RequestVerificationFailed, "the check dns failed"))
		Expect(isCordoned(ctx, "worker-1")()).To(BeTrue())
		Expect(tryCordon(ctx, bob, "worker-2")()).To(HaveOccurred())

		c.HandleSmokeTests(nil)
		Eventually(isCordoned(ctx, "worker-1")).Should(BeFalse())
		Eventually(notifications).Should(say("worker-1 is back in service"))
	})

	It("says that a node was accepted unverified, and that its workloads did not return", func(ctx context.Context) {
		rig.Kubectl(ctx, "label", "node", "worker-1", "device=there")
		app := cluster.Deployment(namespace, "pinned", 1)
		app.Spec.Template.Spec.NodeSelector = map[string]string{"device": "there"}
		Expect(c.Create(ctx, app)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "pinned", 1)).To(HaveLen(1))
		ask(ctx, alice, "disk", "worker-1", "verifyTimeout: 3s")
		Eventually(statusOf(ctx, "disk")).Should(beDrained())
		rig.Kubectl(ctx, "label", "node", "worker-1", "device-")
		Expect(alice.Nodegate(ctx, "release", "worker-1")).To(exit(2, "NotRecovered", "pinned has 0 of 1 pods Ready"))
		Expect(tryCordon(ctx, bob, "worker-2")()).To(MatchError(say("recovered is closed")))
		Eventually(history(ctx, "worker-1")).Should(ContainElement(HaveField("Message", say("NotRecovered", "pinned has 0 of 1"))))

		By("letting the damaged node be taken again, under a cordon that is not the request's")
		Expect(bob.Nodegate(ctx, "contain", "worker-1", "--reason=no device")).To(exit(0))
		ask(ctx, bob, "mend", "worker-1")
		Eventually(statusOf(ctx, "mend")).Should(beDrained())
		rig.Kubectl(ctx, "label", "node", "worker-1", "device=there")
		Expect(c.SetReady(ctx, "worker-1", false)).To(Succeed())
		Expect(bob.Nodegate(ctx, "release", "worker-1", "--wait=false")).To(exit(0))
		Eventually(statusOf(ctx, "mend")).Should(be(v1alpha1.RequestVerifying, "Verifying", "not Ready"))
		restart(ctx, func() {
			rig.Kubectl(ctx, "uncordon", "worker-1")
			Expect(c.SetReady(ctx, "worker-1", true)).To(Succeed())
		})
		Eventually(notifications).Should(say("somebody uncordoned it before it was verified"))
	})
})
