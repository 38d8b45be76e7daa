package gatekeeper_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

const lockKey = "weave.works/kured-node-lock"

func lockOf(node string) string {
	return fmt.Sprintf(`{"nodeID":%q,"metadata":{"unschedulable":false},"created":"2027-01-04T03:00:00.5Z","TTL":0}`, node)
}

func locksOf(nodes ...string) string {
	locks := make([]string, len(nodes))
	for i, node := range nodes {
		locks[i] = lockOf(node)
	}
	return `{"maxOwners":2,"locks":[` + strings.Join(locks, ",") + "]}"
}

// annotate writes as kured does. An empty value removes the annotation.
func (a actor) annotate(ctx context.Context, key, value string) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		set := must(a.Clientset.AppsV1().DaemonSets(namespace).Get(ctx, "kured", metav1.GetOptions{}))
		if metav1.SetMetaDataAnnotation(&set.ObjectMeta, key, value); value == "" {
			delete(set.Annotations, key)
		}
		return a.Client.Update(ctx, set)
	})
}

var _ = Describe("kured", func() {
	var kured actor
	BeforeEach(func(ctx SpecContext) {
		kured = newActor(ctx, "system:serviceaccount:kube-system:kured", "cluster-admin")
		like := cluster.Deployment(namespace, "kured", 0)
		like.Spec.Template.Spec.NodeSelector = map[string]string{"on": "no-node"}
		Expect(c.Create(ctx, &appsv1.DaemonSet{ObjectMeta: like.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: like.Spec.Selector, Template: like.Spec.Template}})).To(Succeed())
		usePolicy(ctx, oneAtATime)
		kured.awaitGates(ctx, "worker-1", gates.Open)
	})

	It("is held at its lock under a rule for cordons, whatever the annotation is called", func(ctx SpecContext) {
		usePolicy(ctx, shut+"\nrules: [{name: reboots, match: {operations: [cordon]}}]")
		kured.awaitGates(ctx, "worker-1", gates.Closed)
		Expect(kured.annotate(ctx, lockKey, lockOf("worker-1"))).To(beRefused("shut is closed"))
		Expect(kured.annotate(ctx, "example.com/lock", locksOf("worker-1"))).To(beRefused("shut is closed"))
		Expect(alice.annotate(ctx, lockKey, `{"nodeID":"manual"}`)).To(Succeed())
	})

	It("is kept off a node that somebody has cordoned, as check says, until an override hands it over", func(ctx SpecContext) {
		Expect(alice.cordon(ctx, "worker-1")).To(Succeed())
		kured.awaitGates(ctx, "worker-1", gates.Closed, "alice has cordoned worker-1")
		Expect(kured.annotate(ctx, lockKey, lockOf("worker-1"))).To(beRefused("alice has cordoned worker-1", "--gates claim"))
		Expect(c.Nodegate(ctx, "override", "worker-1", "--gates", "claim", "--for", "1h", "--reason", "go on").Err()).To(Succeed())
		Eventually(kured.annotate).WithArguments(ctx, lockKey, lockOf("worker-1")).Should(Succeed())
	})

	It("holds a slot with its lock, passes the cordon that follows, and releases without us", func(ctx SpecContext) {
		Expect(kured.annotate(ctx, lockKey, locksOf("worker-1"))).To(Succeed())
		Expect(kured.annotate(ctx, lockKey, locksOf("worker-1", "worker-2"))).To(beRefused("worker-1 is in maintenance"))
		Expect(alice.Create(ctx, upgradeJob(jobNamespace, "upgrade", "worker-1"))).To(beRefused("kured is working on worker-1"))
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-2", gates.Closed, "shut")
		Expect(kured.cordon(ctx, "worker-1")).To(Succeed())
		Expect(kured.uncordon(ctx, "worker-1")).To(Succeed())

		usePolicy(ctx, `gates: [{name: two, budget: {maxUnavailable: 2}}]`)
		Eventually(kured.annotate).WithArguments(ctx, lockKey, locksOf("worker-1", "worker-2")).Should(Succeed())
		killReplicas()
		Expect(kured.annotate(ctx, lockKey, locksOf("worker-2"))).To(Succeed())
		Expect(kured.annotate(ctx, lockKey, locksOf("worker-2", "worker-3"))).To(MatchError(say("failed calling webhook")))
		startReplicas(ctx)
		Expect(kured.annotate(ctx, lockKey, locksOf())).To(Succeed())
		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "worker-3", gates.Open)
	})
})

var _ = Describe("A tool whose machine goes down in any case", func() {
	DescribeTable("is allowed, also while we are down, and is counted", func(ctx SpecContext, user string) {
		tool := newActor(ctx, user, "cluster-admin")
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
		Expect(tool.cordon(ctx, "worker-1")).To(Succeed())
		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is cordoned")
		Expect(tool.uncordon(ctx, "worker-1")).To(Succeed())

		release.RouteTo()
		Eventually(alice.cordon).WithArguments(ctx, "worker-1", metav1.DryRunAll).Should(MatchError(say("failed calling webhook")))
		Expect(tool.cordon(ctx, "worker-1")).To(Succeed())
	},
		Entry("Talos", "system:node:worker-1"),
		Entry("the autoscaler", "system:serviceaccount:kube-system:prod-aws-cluster-autoscaler"),
		Entry("a termination handler", "system:serviceaccount:kube-system:aws-node-termination-handler"),
		Entry("Karpenter", "system:serviceaccount:karpenter:karpenter"),
		Entry("fleetlock", "system:serviceaccount:default:fleetlock"),
	)

	It("is counted when it only taints", func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime)
		Expect(alice.taint(ctx, "worker-1", "karpenter.sh/disrupted", corev1.TaintEffectNoSchedule)).To(Succeed())
		bob.awaitGates(ctx, "worker-2", gates.Closed, "worker-1 is tainted for a drain")
	})
})

var _ = Describe("A stranger at the webhook's port", func() {
	It("is told nothing and changes nothing", func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "cp-1", gates.Open)
		stranger := newDirectLine(ctx)
		before := stranger.path
		for _, stranger.path = range []string{"/cordon", "/", "/cordon/", "/cordon/" + strings.Repeat("a", 26), "/job" + strings.TrimPrefix(before, "/cordon")} {
			Expect(stranger.reviewCordon(ctx, release.Replicas[0], alice.name, getNode(ctx, "cp-1"), false)).Error().To(MatchError(say("404")))
		}
		Expect(bob.cordon(ctx, "worker-1")).To(Succeed())
		Expect(release.Replicas[0].Metrics(ctx)).NotTo(ContainSubstring(before))

		By("renewing the paths after an outage, whose errors show them")
		killReplicas()
		startReplicas(ctx)
		Expect(newDirectLine(ctx).path).To(And(HavePrefix("/cordon/"), Not(Equal(before))))
	})

	It("could not aim the webhooks elsewhere with our own service account", func(ctx SpecContext) {
		patch := func(fields string) error {
			return c.Kubectl(ctx, "patch", "mutatingwebhookconfiguration", release.Name, "--as=system:serviceaccount:nodegate:nodegate", "--dry-run=server",
				"--patch", `{"webhooks":[{"name":"override.nodegate.dev",`+fields+`}]}`).Err()
		}
		Expect(patch(`"clientConfig":{"service":{"path":"/other"}}`)).To(Succeed())
		for _, fields := range []string{
			`"clientConfig":{"service":{"name":"other"}}`, `"clientConfig":{"service":null,"url":"https://127.0.0.1:1"}`, `"matchConditions":null`,
			`"rules":[{"apiGroups":[""],"apiVersions":["v1"],"resources":["pods"],"operations":["CREATE"]}]`,
		} {
			Expect(patch(fields)).To(MatchError(say("ValidatingAdmissionPolicy")), fields)
		}
	})
})
