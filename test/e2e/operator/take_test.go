package operator_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("take", func() {
	It("shows the forecast, drains, keeps the node for its author, and gives it back verified", func(ctx context.Context) {
		runOn(ctx, "worker-1", "web")
		taken := alice.Nodegate(ctx, "take", "worker-1", "--reason", "new disk", "--wait")
		Expect(taken).To(exit(0, "IMPACT", namespace+"/web-", "worker-1 is drained"))
		Expect(podsOn(ctx, "worker-1")).To(BeEmpty())
		Eventually(notifications).Should(say("of alice for worker-1", "is drained"))
		Eventually(nodegateStatus(ctx)).Should(MatchRegexp(`worker-1 +alice \(request worker-1-\w+\) +take +\S+ +new disk`))
		Expect(alice.Nodegate(ctx, "take", "worker-1", "--reason", "new disk", "--wait")).To(exit(0, "exists already"))

		By("holding everybody else")
		Expect(tryCordon(ctx, bob, "worker-2")()).To(MatchError(say("one-at-a-time is closed")))
		Expect(bob.Nodegate(ctx, "drain", "worker-1")).To(exit(2, "alice has taken worker-1"))
		Expect(alice.Nodegate(ctx, "drain", "worker-1")).To(exit(0))
		Expect(bob.Nodegate(ctx, "release", "worker-1")).To(exit(1, "is that of alice"))
		Expect(alice.Nodegate(ctx, "check", "worker-1")).To(exit(0))

		By("outlasting a restart of both the node and nodegate")
		restart(ctx, func() {
			Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
			Expect(alice.Nodegate(ctx, "drain", "worker-1")).To(exit(0))
		})
		Expect(alice.Nodegate(ctx, "release", "worker-1")).To(And(exit(0, "worker-1 is back in service"), Not(exit(0, "not fully"))))
		Expect(rig.Traces(ctx)).To(BeEmpty())
		Eventually(tryCordon(ctx, bob, "worker-2")).Should(Succeed())
		Eventually(rig.Kubectl).WithArguments(ctx, "get", "noderequests").Should(say("No resources"))
	})

	It("is no pass for another's drain, nor for its author once the node is back in service", func(ctx context.Context) {
		rig.Kubectl(ctx, "label", "node", "worker-1", "device=there")
		app := cluster.Deployment(namespace, "pinned", 1)
		app.Spec.Template.Spec.NodeSelector = map[string]string{"device": "there"}
		app.Spec.Template.Annotations["nodegate.dev/drain"] = "wait-completed"
		Expect(c.Create(ctx, app)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "pinned", 1)).To(HaveLen(1))
		ask(ctx, alice, "disk", "worker-1")
		Eventually(isCordoned(ctx, "worker-1")).Should(BeTrue())
		thaw := freeze(ctx)
		Expect(bob.Kubectl(ctx, "drain", "worker-1", "--ignore-daemonsets", "--pod-selector=app")).To(exit(1, "not admitted for you", "frozen"))
		thaw()
		rig.Kubectl(ctx, "delete", "pods", "--all", "-n", namespace)
		Eventually(statusOf(ctx, "disk")).Should(beDrained())

		rig.Kubectl(ctx, "label", "node", "worker-1", "device-")
		Expect(alice.Nodegate(ctx, "release", "worker-1", "--wait=false")).To(exit(0))
		Eventually(statusOf(ctx, "disk")).Should(be(v1alpha1.RequestRestoring, "Restoring", "pinned has 0 of 1"))
		Expect(tryCordon(ctx, alice, "worker-1")()).To(Succeed(), "it can be mended")
		freeze(ctx)
		Expect(tryCordon(ctx, alice, "worker-1")()).To(MatchError(say("frozen")))
		Expect(alice.Nodegate(ctx, "check", "worker-1")).To(exit(2, "frozen"))
	})

	It("asks before a workload goes down, and makes no request that is blocked", func(ctx context.Context) {
		app := cluster.Deployment(namespace, "pinned", 1)
		app.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "worker-1"}
		bare := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "bare"}, Spec: cluster.PodTemplate("bare").Spec}
		bare.Spec.NodeName = "worker-2"
		Expect(c.Create(ctx, app, bare)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "pinned", 1)).To(HaveLen(1))

		Expect(alice.Nodegate(ctx, "take", "worker-1", "--reason=fan")).To(exit(1, "Down", "pass --yes"))
		Expect(alice.Nodegate(ctx, "take", "worker-2", "--reason=fan")).To(exit(2, "--force", "No request was made"))
		Expect(alice.Nodegate(ctx, "take", "worker-9", "--reason=fan")).To(exit(1, "not found"))
		Expect(alice.Nodegate(ctx, "take", "worker-1")).To(exit(1, "--reason"))
		Expect(rig.Kubectl(ctx, "get", "noderequests")).To(say("No resources"))

		By("keeping an applied one out of the budget, and out of the others' way")
		ask(ctx, alice, "blocked", "worker-2")
		ask(ctx, bob, "later", "worker-3")
		Eventually(statusOf(ctx, "blocked")).Should(HaveField("Phase", v1alpha1.RequestWaiting))
		Eventually(statusOf(ctx, "later")).Should(beDrained())
		Expect(notifications()).To(say("has no controller to recreate it"))
		Expect(isCordoned(ctx, "worker-2")()).To(BeFalse())
	})
})

var _ = Describe("A NodeRequest", func() {
	It("works with kubectl alone, and its author cannot be forged or edited", func(ctx context.Context) {
		ask(ctx, alice, "disk", "worker-1", "author: {user: root, groups: [gods]}")
		rig.Kubectl(ctx, "wait", "noderequest/disk", "--for=condition=Drained", "--timeout=60s")
		author := func() string {
			return rig.Kubectl(ctx, "get", "noderequest/disk", "-o", "jsonpath={.spec.author.user} {.spec.author.groups}")
		}
		Expect(author()).To(And(HavePrefix("alice "), Not(say("gods"))))
		for _, patch := range []string{`{"author":{"user":"bob"}}`, `{"node":"worker-2"}`, `{"force":true}`} {
			Expect(bob.Kubectl(ctx, "patch", "noderequest/disk", "--type=merge", "-p", `{"spec":`+patch+`}`)).To(exit(1, "cannot be changed"))
		}
		replace := bob.Command(ctx, "kubectl", "replace", "-f", "-")
		replace.Stdin = strings.NewReader(cluster.AsYAML(requestManifest("disk", "worker-1")))
		Expect(cluster.Run(replace)).To(exit(0))
		ask(ctx, bob, "disk", "worker-1")
		Expect(author()).To(HavePrefix("alice "))
		Eventually(rig.Kubectl).WithArguments(ctx, "get", "noderequest/disk", "-o", "jsonpath={.metadata.finalizers}").Should(say(v1alpha1.ReleaseFinalizer))

		By("taking the word Drained back while a pod is on the node")
		late := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "late"}, Spec: cluster.PodTemplate("late").Spec}
		late.Spec.NodeName = "worker-1"
		Expect(c.Create(ctx, late)).To(Succeed())
		rig.Kubectl(ctx, "wait", "noderequest/disk", "--for=condition=Drained=false", "--timeout=60s")
		Eventually(notifications).Should(say("no longer empty", namespace+"/late"))
		Expect(c.Client.Delete(ctx, late)).To(Succeed())
		Eventually(statusOf(ctx, "disk")).Should(beDrained())

		rig.Kubectl(ctx, "delete", "noderequest/disk")
		Expect(rig.Traces(ctx)).To(BeEmpty())
	})

	It("is refused with the cause if it is mistyped", func(ctx context.Context) {
		Expect(alice.Apply(ctx, requestManifest("a", "wroker-1"))).To(exit(1, `there is no node "wroker-1"`))
		Expect(alice.Apply(ctx, requestManifest("a", "worker-1", "verifyTimeout: 30"))).To(exit(1, "spec.verifyTimeout cannot be of the type number"))
		Expect(alice.Apply(ctx, strings.Replace(requestManifest("a", "worker-1"), "new disk", `"  "`, 1))).To(exit(1, "say why"))
	})

	It("is not believed if no webhook saw its author", func(ctx context.Context) {
		// This is how it looks while nodegate is uninstalled and its kinds are kept.
		skip := func(op string) {
			index := strings.Count(strings.Split(rig.Kubectl(ctx, "get", "mutatingwebhookconfiguration/nodegate", "-o", "jsonpath={.webhooks[*].name}"), "request.")[0], " ")
			rig.Kubectl(ctx, "patch", "mutatingwebhookconfiguration/nodegate", "--type=json", "-p",
				fmt.Sprintf(`[{"op":"replace","path":"/webhooks/%d/objectSelector","value":%s}]`, index, op))
		}
		skip(`{"matchLabels":{"none":"such"}}`)
		defer skip("{}")
		forged := requestManifest("forged", "worker-1", "author: {user: alice, groups: ['system:masters']}")
		Eventually(func() string {
			return bob.Apply(ctx, forged, "--dry-run=server", "-o", "jsonpath={.spec.author.user}").Stdout
		}).Should(Equal("alice"))
		Expect(bob.Apply(ctx, forged).Err()).To(Succeed())
		Eventually(statusOf(ctx, "forged")).Should(be(v1alpha1.RequestEnded, v1alpha1.RequestAuthorUnknown))
		Expect(rig.Traces(ctx)).To(BeEmpty())
	})

	It("has no more rights than its author", func(ctx context.Context) {
		carol, err := c.As("carol")
		Expect(err).NotTo(HaveOccurred())
		Expect(c.Grant(ctx, "nodegate-requester", "carol")).To(Succeed())
		pod := runOn(ctx, "worker-1", "web")
		grant := func(name, rule string) {
			Expect(c.Apply(ctx, fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}", name, rule)).Err()).To(Succeed())
			Expect(c.Grant(ctx, name, "carol")).To(Succeed())
		}
		Eventually(func() error { return carol.Apply(ctx, requestManifest("none", "worker-1")).Err() }).Should(Succeed())
		Eventually(statusOf(ctx, "none")).Should(be(v1alpha1.RequestEnded, v1alpha1.RequestForbidden, "carol may not patch nodes"))

		grant("cordoner", `{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}, {apiGroups: [""], resources: [nodes], verbs: [patch]}`)
		ask(ctx, carol, "some", "worker-1")
		Eventually(statusOf(ctx, "some")).Should(be(v1alpha1.RequestEnded, v1alpha1.RequestForbidden, "carol may not create pods/eviction in "+namespace))
		Expect(rig.Traces(ctx)).To(BeEmpty())

		By("not deleting for them what a budget keeps from an eviction")
		grant("evicter", `{apiGroups: [""], resources: [pods/eviction], verbs: [create]}, {apiGroups: [""], resources: [pods], verbs: [patch]}`)
		Expect(c.Create(ctx, cluster.MinAvailable(namespace, "web", "1"))).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "web", 1)).To(HaveLen(1))
		ask(ctx, carol, "most", "worker-1", "onBlocked: [delete]")
		Eventually(statusOf(ctx, "most")).Should(HaveField("Message", say("carol may not delete pods")))
		Expect(podsOn(ctx, "worker-1")).To(ConsistOf("pod/" + pod.Name))
		rig.Kubectl(ctx, "delete", "pdb", "web", "-n", namespace)
		Eventually(statusOf(ctx, "most")).Should(beDrained())
	})

	It("waits in order under its author's rule, also one that only warns", func(ctx context.Context) {
		ask(ctx, admin("dave", "contractors"), "z-window", "worker-3")
		Eventually(statusOf(ctx, "z-window")).Should(be(v1alpha1.RequestWaiting, v1alpha1.RequestWindowOrSoak, "rule contractors", "never is closed"))
		ask(ctx, alice, "y-first", "worker-1")
		Eventually(statusOf(ctx, "y-first")).Should(beDrained())
		ask(ctx, admin("wanda"), "x-second", "worker-2")
		ask(ctx, alice, "w-same-node", "worker-1")
		Eventually(statusOf(ctx, "x-second")).Should(And(HaveField("Place", BeEquivalentTo(2)), be(v1alpha1.RequestWaiting, v1alpha1.RequestGatesClosed, "one-at-a-time is closed")))
		Eventually(statusOf(ctx, "w-same-node")).Should(And(HaveField("Place", BeEquivalentTo(3)), be(v1alpha1.RequestWaiting, v1alpha1.RequestGatesClosed, "by request y-first")))
		Eventually(ownConditions(ctx, "worker-2")).Should(ConsistOf("MaintenancePlanned=True"))

		rig.Kubectl(ctx, "delete", "noderequest/y-first")
		Eventually(statusOf(ctx, "x-second")).Should(beDrained())
		Eventually(statusOf(ctx, "w-same-node")).Should(HaveField("Place", BeEquivalentTo(2)))
		rig.Kubectl(ctx, "delete", "noderequest/x-second", "noderequest/z-window")
		Eventually(statusOf(ctx, "w-same-node")).Should(beDrained())
		Eventually(ownConditions(ctx, "worker-3")).Should(BeEmpty())
	})

	It("goes before the next node of a run, which then carries on", func(ctx context.Context) {
		ask(ctx, admin("dave", "contractors"), "next-week", "worker-3")
		proceed := steps.Hold("upgrade worker-1")
		run := rig.Start(ctx, rig.ByJob)
		steps.Await("upgrade worker-1")
		Eventually(ownConditions(ctx, "worker-2")).Should(ConsistOf("MaintenancePlanned=True"))
		ask(ctx, c.User, "same-author", "worker-1")
		Eventually(statusOf(ctx, "same-author")).Should(be(v1alpha1.RequestWaiting, v1alpha1.RequestGatesClosed, "is working on worker-1"))
		proceed()
		Eventually(statusOf(ctx, "same-author")).Should(beDrained())
		run.Says(ctx, "one-at-a-time is closed")
		Expect(steps.Titles()).To(HaveExactElements("upgrade worker-1"))
		rig.Kubectl(ctx, "delete", "noderequest/same-author")
		run.Succeeds(ctx)
	})

	It("puts the node back if a freeze comes during the drain", func(ctx context.Context) {
		app := cluster.Deployment(namespace, "slow", 1)
		app.Spec.Template.Annotations["nodegate.dev/drain"] = "wait-completed"
		cluster.Prefer(&app.Spec.Template.Spec, "worker-1")
		Expect(c.Create(ctx, app)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "slow", 1)).To(HaveLen(1))
		ask(ctx, alice, "disk", "worker-1")
		Eventually(statusOf(ctx, "disk")).Should(be(v1alpha1.RequestDraining, "Draining", "slow-"))
		Eventually(ownConditions(ctx, "worker-1")).Should(ConsistOf("MaintenanceInProgress=True", "DrainInProgress=True"))

		thaw := freeze(ctx)
		Expect(c.Client.Delete(ctx, app)).To(Succeed())
		Eventually(statusOf(ctx, "disk")).Should(be(v1alpha1.RequestWaiting, v1alpha1.RequestWindowOrSoak, "frozen"))
		Expect(isCordoned(ctx, "worker-1")()).To(BeFalse())
		Expect(notifications()).NotTo(say("is drained"))
		Expect(nodegateStatus(ctx)()).To(MatchRegexp(`freeze-\w+ +all gates closed +all +until .* an incident`))
		thaw()
		Eventually(statusOf(ctx, "disk")).Should(beDrained())
	})

	It("takes a dead node, and ends when that is deleted or uncordoned", func(ctx context.Context) {
		app := cluster.Deployment(namespace, "web", 1)
		app.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
		cluster.Prefer(&app.Spec.Template.Spec, "worker-1")
		db := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db"}, Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, Template: cluster.PodTemplate("db"),
		}}
		db.Spec.Template.Spec = app.Spec.Template.Spec
		Expect(c.Create(ctx, app, db)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "web", 1)).To(HaveLen(1))
		Expect(c.AwaitReady(ctx, namespace, "db", 1)).To(HaveLen(1))
		Expect(c.SetReady(ctx, "worker-1", false)).To(Succeed())
		cordon(ctx, alice, "worker-1")
		Expect(alice.Nodegate(ctx, "take", "worker-1", "--reason=dead")).To(And(exit(1, "pass --yes"), HaveField("Stdout", MatchRegexp(`db-0 .*Down`))))
		ask(ctx, alice, "dead", "worker-1")
		Eventually(statusOf(ctx, "dead")).Should(be(v1alpha1.RequestDrained, "Drained", "still terminating", "out-of-service"))
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		rig.AddNodes(ctx, cluster.Node{Name: "worker-1"})
		Eventually(statusOf(ctx, "dead")).Should(be(v1alpha1.RequestEnded, v1alpha1.RequestNodeMissing))

		ask(ctx, alice, "lifted", "worker-2")
		Eventually(statusOf(ctx, "lifted")).Should(beDrained())
		rig.Kubectl(ctx, "uncordon", "worker-2")
		Eventually(statusOf(ctx, "lifted")).Should(And(
			be(v1alpha1.RequestEnded, v1alpha1.RequestUncordoned), HaveField("Conditions", HaveEach(HaveField("Status", metav1.ConditionFalse)))))
		Eventually(notifications).Should(say("somebody has uncordoned worker-2"))
		Eventually(rig.Traces).WithContext(ctx).Should(BeEmpty())
		Eventually(tryCordon(ctx, bob, "worker-3")).Should(Succeed())
		Expect(alice.Nodegate(ctx, "release", "worker-2")).To(exit(0, "It had ended"))
	})
})
