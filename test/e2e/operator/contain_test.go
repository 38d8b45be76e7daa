package operator_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("contain", func() {
	drain := func(ctx context.Context, user *cluster.User, flags ...string) cluster.Result {
		return user.Kubectl(ctx, append([]string{"drain", "worker-1", "--ignore-daemonsets", "--pod-selector=app", "--timeout=30s"}, flags...)...)
	}

	It("cordons under a freeze and with nodegate down, fills the budget, and admits no drain or reboot", func(ctx context.Context) {
		pod := runOn(ctx, "worker-1", "web")
		thaw := freeze(ctx)
		restart(ctx, func() {
			Expect(alice.Nodegate(ctx, "contain", "worker-1", "--reason", "NFS hangs")).To(exit(0, "contained"))
			Expect(alice.Nodegate(ctx, "drain", "worker-1")).To(exit(1, "failed calling webhook"))
		})
		Expect(isCordoned(ctx, "worker-1")()).To(BeTrue())
		Eventually(notifications).Should(say("alice has contained worker-1", "NFS hangs"))
		Eventually(nodegateStatus(ctx)).Should(MatchRegexp(`worker-1 +alice +contain +\S+ +NFS hangs`))

		Expect(drain(ctx, alice)).To(exit(1, "worker-1 is contained", "frozen"))
		Expect(alice.Nodegate(ctx, "drain", "worker-1", "--timeout=2s")).To(exit(2, "is not drained", "frozen"))
		thaw()
		Eventually(tryCordon(ctx, bob, "worker-2")).Should(MatchError(say("one-at-a-time is closed")))
		Expect(drain(ctx, bob)).To(exit(1, "alice has contained worker-1"))
		for _, operation := range []string{"reboot", "lock", "job"} {
			Expect(bob.Nodegate(ctx, "check", "worker-1", "--operation", operation)).To(exit(2, "alice has contained"))
		}
		Expect(alice.Nodegate(ctx, "check", "worker-1", "--operation=reboot")).To(exit(2, "alice has contained"))
		Expect(podsOn(ctx, "worker-1")).To(ConsistOf("pod/" + pod.Name))
		Expect(ownConditions(ctx, "worker-1")()).To(BeEmpty())

		By("leaving single pods to people and autoscalers")
		Expect(bob.Kubectl(ctx, "delete", "pod", pod.Name, "-n", namespace, "--dry-run=server")).To(exit(0))
		scaler, err := c.As("scaler")
		Expect(err).NotTo(HaveOccurred())
		Expect(c.Grant(ctx, "edit", "scaler")).To(Succeed())
		Eventually(scaler.Clientset.CoreV1().Pods(namespace).EvictV1).WithArguments(ctx, &policyv1.Eviction{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
		}).Should(Succeed())

		By("judging its author's drain once the gates are open")
		Expect(drain(ctx, alice)).To(exit(0))
		rig.Kubectl(ctx, "uncordon", "worker-1")
		Eventually(rig.Traces).WithContext(ctx).Should(BeEmpty())
		Eventually(history(ctx, "worker-1")).Should(ContainElement(And(
			HaveField("Kind", journal.Contained), HaveField("User", "alice"), HaveField("Reason", "NFS hangs"), HaveField("Until", Not(BeZero())))))
	})

	It("does not keep a dead node from being drained while nodegate is down", func(ctx context.Context) {
		Expect(alice.Nodegate(ctx, "contain", "worker-1", "--reason=smoke")).To(exit(0))
		restart(ctx, func() {
			Expect(c.SetReady(ctx, "worker-1", false)).To(Succeed())
			Expect(alice.Nodegate(ctx, "drain", "worker-1", "--pod-selector=app=none")).To(exit(0))
		})
	})

	It("is only for those who may override", func(ctx context.Context) {
		erin, err := c.As("erin")
		Expect(err).NotTo(HaveOccurred())
		Expect(c.Grant(ctx, "system:controller:node-controller", "erin")).To(Succeed())
		freeze(ctx)
		Expect(erin.Nodegate(ctx, "contain", "worker-1", "--reason=why")).To(exit(1, "may not create gateoverrides"))
		patch := `{"metadata":{"annotations":{"nodegate.dev/contained-by":"erin","nodegate.dev/contained-at":"now"}},"spec":{"unschedulable":true}}`
		Expect(erin.Kubectl(ctx, "patch", "node", "worker-1", "-p", patch)).To(exit(1, "frozen"))
		Expect(alice.Kubectl(ctx, "patch", "node", "worker-1", "-p", patch)).To(exit(1, "frozen"), "nobody contains in another's name")
	})

	It("stops a run that is draining the node, which does not lift the cordon", func(ctx context.Context) {
		proceed := steps.Hold("before worker-1")
		run := rig.Start(ctx, rig.ByJob+"nodes: {matchLabels: {kubernetes.io/hostname: worker-1}}\n"+rig.Hooks("name: before, when: BeforeDrain"))
		steps.Await("before worker-1")
		Expect(c.Nodegate(ctx, "contain", "worker-1", "--reason=smoke")).To(exit(0))
		proceed()
		run.Says(ctx, "has contained worker-1")
		Expect(steps.Titles()).NotTo(ContainElement("upgrade worker-1"))
		Expect(isCordoned(ctx, "worker-1")()).To(BeTrue())
		rig.Kubectl(ctx, "uncordon", "worker-1")
		run.Succeeds(ctx)
	})
})
