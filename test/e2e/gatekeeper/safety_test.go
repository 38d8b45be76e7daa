package gatekeeper_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

func killReplicas() {
	for _, replica := range release.Replicas {
		replica.Kill()
	}
}

func startReplicas(ctx SpecContext) {
	GinkgoHelper()
	var replicas errgroup.Group
	for _, replica := range release.Replicas {
		replicas.Go(func() error { return replica.Start(ctx) })
	}
	Expect(replicas.Wait()).To(Succeed())
}

// patcher may cordon, but not create overrides.
func patcher(ctx SpecContext) actor {
	GinkgoHelper()
	Expect(c.Apply(ctx, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: patcher}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get, patch]}]`).Err()).To(Succeed())
	return newActor(ctx, "carol", "patcher")
}

// liveOrdinaryLife does what a cluster does all day, none of which may depend on us.
func liveOrdinaryLife(ctx SpecContext, cordoned string) {
	GinkgoHelper()
	Expect(c.AddNodes(ctx, cluster.Node{Name: "new"})).To(Succeed())
	Expect(c.Reboot(ctx, "new")).To(Succeed())
	Expect(c.SetReady(ctx, "new", false)).To(Succeed())
	Expect(alice.cordon(ctx, "new")).To(Succeed())
	Expect(alice.patchNode(ctx, "worker-2", `{"metadata":{"labels":{"rack":"r1"},"annotations":{"cni":"10.0.0.1"}}}`)).To(Succeed())
	Expect(alice.taint(ctx, "worker-2", "gpu", corev1.TaintEffectNoSchedule)).To(Succeed())
	Expect(alice.patchNode(ctx, "worker-2", `{"spec":{"taints":null}}`)).To(Succeed())
	Expect(alice.uncordon(ctx, cordoned)).To(Succeed())

	job, system := cluster.Job(namespace, "report"), newPod(namespace)
	system.Namespace = "kube-system"
	Expect(alice.Create(ctx, cluster.Deployment(namespace, "web", 2), job, system)).To(Succeed())
	must(c.AwaitReady(ctx, namespace, "web", 2))
	must(c.AwaitReady(ctx, "kube-system", system.Name, 1))
	podOf(ctx, job)

	like := cluster.Deployment(namespace, "cni", 0)
	daemons := &appsv1.DaemonSet{ObjectMeta: like.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: like.Spec.Selector, Template: like.Spec.Template}}
	Expect(alice.Create(ctx, daemons)).To(Succeed())
	Expect(alice.Kubectl(ctx, "annotate", "daemonset/cni", "--namespace", namespace, `config={"created":"today"}`).Err()).To(Succeed())
	Expect(alice.Client.Delete(ctx, system)).To(Succeed())
}

var _ = Describe("The webhook", func() {
	It("holds up no Lease while it hangs", func(ctx SpecContext) {
		for _, replica := range release.Replicas {
			Expect(syscall.Kill(replica.PID(), syscall.SIGSTOP)).To(Succeed())
		}
		// New processes, since these may have lost their lease by then.
		DeferCleanup(func(ctx SpecContext) {
			killReplicas()
			startReplicas(ctx)
		})
		Expect(alice.Kubectl(ctx, "cordon", "worker-1", "--dry-run=server", "--request-timeout=1s").Stdout).To(BeEmpty())

		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "scheduler"}}
		Expect(alice.Create(ctx, lease)).To(Succeed())
		lease.Spec.RenewTime = new(metav1.NowMicro())
		// Shorter than the webhook's time-out, after which even a call that reached it would pass.
		promptly, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		Expect(alice.Client.Update(promptly, lease)).To(Succeed())
	})

	It("is called for none of a cluster's ordinary traffic", func(ctx SpecContext) {
		Expect(newActor(ctx, "exempt", "cluster-admin").cordon(ctx, "worker-3")).To(Succeed())
		Eventually(guardedDeleters).WithContext(ctx).Should(HaveSuffix("in []"))
		calls := func() float64 {
			return cluster.SumSeries(must(c.APIServerMetrics(ctx)), "apiserver_admission_webhook_request_total", "nodegate.dev")
		}
		before := calls()
		liveOrdinaryLife(ctx, "worker-3")
		Expect(calls()).To(Equal(before))

		_ = alice.cordon(ctx, "worker-1", metav1.DryRunAll)
		Expect(calls()).To(BeNumerically(">", before))
	})

	It("names each resource that it sees, and fails closed for few", func(ctx SpecContext) {
		var seen []string
		note := func(policy *admissionregistrationv1.FailurePolicyType, rules []admissionregistrationv1.RuleWithOperations) {
			for _, rule := range rules {
				seen = append(seen, fmt.Sprint(rule.APIGroups, rule.Resources, rule.Operations, " ", *policy))
			}
		}
		api := c.Clientset.AdmissionregistrationV1()
		for _, hook := range must(api.ValidatingWebhookConfigurations().Get(ctx, release.Name, metav1.GetOptions{})).Webhooks {
			note(hook.FailurePolicy, hook.Rules)
		}
		for _, hook := range must(api.MutatingWebhookConfigurations().Get(ctx, release.Name, metav1.GetOptions{})).Webhooks {
			note(hook.FailurePolicy, hook.Rules)
		}
		Expect(slices.Compact(slices.Sorted(slices.Values(seen)))).To(ConsistOf(
			"[] [nodes] [UPDATE] Fail",
			"[] [nodes] [UPDATE] Ignore",
			"[apps] [daemonsets] [UPDATE] Fail",
			"[batch] [jobs] [CREATE UPDATE] Fail",
			"[batch] [jobs] [UPDATE] Fail",
			"[nodegate.dev] [gateoverrides] [CREATE UPDATE] Fail",
			"[] [pods/eviction] [CREATE] Ignore",
			"[] [pods] [DELETE] Ignore",
			"[] [pods] [CREATE] Ignore",
			"[batch] [jobs] [CREATE] Ignore",
			"[] [configmaps] [CREATE UPDATE] Ignore",
		))
	})

	It("follows each change of its configurations with a write that an API server cannot miss", func(ctx SpecContext) {
		killReplicas()
		startReplicas(ctx)
		for _, kind := range []string{"validatingwebhookconfiguration", "mutatingwebhookconfiguration"} {
			Eventually(func(g Gomega) {
				stored := c.Kubectl(ctx, "get", kind, release.Name, `--output=jsonpath={.metadata.generation} {.metadata.annotations.nodegate\.dev/reread-generation}`)
				generation, reread, _ := strings.Cut(stored.Stdout, " ")
				g.Expect(reread).To(And(Not(BeEmpty()), Equal(generation)))
			}).Should(Succeed(), kind)
		}
	})

	It("fails closed exactly when the chart's policy enforces something", func(ctx SpecContext) {
		for values, want := range map[string]string{
			"":                                       "Ignore",
			"policy: {action: enforce}":              "Fail",
			"policy: {gates: []}":                    "Fail",
			"policy: 'gates: []\n\n  action: audit'": "Ignore",
			"policy: {action: warn, rules: [{name: a, action: Enforce}, {name: b}]}": "Fail",
			"policy: '{action: warn, gates: [], rules: {name: a, action: enforce}}'": "Fail",
			"policy: {action: enforce, rules: [{name: a, action: warn}]}":            "Ignore",
			"{policy: {action: enforce}, webhook: {failurePolicy: Ignore}}":          "Ignore",
		} {
			helm := c.Command(ctx, "helm", "template", filepath.Join(c.Root, "charts", "nodegate"), "--show-only=templates/webhooks.yaml", "--values=-")
			helm.Stdin = strings.NewReader(values)
			rendered := cluster.Run(helm).Output()
			Expect(regexp.MustCompile(`(?s)name: (?:cordon|lock|\S+\.job)\.nodegate\.dev.*?failurePolicy: (\w+)`).FindAllStringSubmatch(rendered, -1)).
				To(And(HaveLen(4), HaveEach(ContainElement(want))), values)
			Expect(rendered).NotTo(Or(say("caBundle"), say("path:")))
		}
	})

	It("stops only new maintenance while it is dead and failing closed", func(ctx SpecContext) {
		usePolicy(ctx, noGates)
		alice.awaitGates(ctx, "worker-3", gates.Open)
		Expect(alice.cordon(ctx, "worker-3")).To(Succeed())
		carol := patcher(ctx)
		killReplicas()
		DeferCleanup(startReplicas)

		unreachable := MatchError(ContainSubstring("failed calling webhook"))
		Expect(alice.cordon(ctx, "worker-1")).To(unreachable)
		Expect(alice.Create(ctx, upgradeJob(namespace, "upgrade", "worker-1"))).To(unreachable)
		Expect(alice.Nodegate(ctx, "override", "worker-1", "--for=1h", "--reason=x").Stderr).To(say("nodegate.dev/break-glass"))

		liveOrdinaryLife(ctx, "worker-3")
		Expect(alice.evict(ctx, runPod(ctx, "evicted", "worker-1"))).To(Succeed())

		By("letting its own pods start")
		own := client.MatchingLabels{"app.kubernetes.io/name": "nodegate"}
		Expect(c.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(home), own, client.GracePeriodSeconds(0))).To(Succeed())
		Eventually(func() []corev1.Pod {
			var pods corev1.PodList
			Expect(c.Client.List(ctx, &pods, client.InNamespace(home), own)).To(Succeed())
			return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !cluster.IsReady(&pod) })
		}).Should(HaveLen(2))

		By("letting the glass be broken, by those who may create overrides")
		Expect(carol.breakGlass(ctx, "worker-1", "let me in")).To(unreachable)
		Expect(alice.breakGlass(ctx, "worker-1", "bad DIMM")).To(Succeed())
		startReplicas(ctx)
		Eventually(events(ctx, "worker-1", "BreakGlass")).Should(ConsistOf(`break-glass on worker-1: "bad DIMM"`))
		Eventually(getNode).WithArguments(ctx, "worker-1").ShouldNot(HaveField("Annotations", HaveKey("nodegate.dev/break-glass")))
	})

	It("gives way to break-glass each time, and only for those who may create overrides", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
		Expect(patcher(ctx).breakGlass(ctx, "worker-1", "let me in")).To(beRefused("shut is closed"))
		dave := newActor(ctx, "dave", "patcher", "nodegate-overrider")
		runPod(ctx, "web", "worker-1")
		for range 2 {
			Eventually(dave.breakGlass).WithArguments(ctx, "worker-1", "bad DIMM").Should(Succeed())
			Eventually(getNode).WithArguments(ctx, "worker-1").ShouldNot(HaveField("Annotations", HaveKey("nodegate.dev/break-glass")))
			Expect(bob.drain(ctx, "worker-1", "--dry-run=server").Err()).To(Succeed())
			Expect(bob.Nodegate(ctx, "drain", "worker-1", "--force", "--pod-selector=app", "--dry-run=server").Err()).To(Succeed())
			Expect(dave.uncordon(ctx, "worker-1")).To(Succeed())
		}
		Expect(dave.cordon(ctx, "worker-1")).To(beRefused("shut is closed"))
	})

	It("keeps answering, 200 calls at once, while the API server is away and a source hangs", func(ctx SpecContext) {
		hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm() // The server notices a client's leaving only once the body is read.
			<-r.Context().Done()
		}))
		DeferCleanup(hanging.Close)
		usePolicy(ctx, fmt.Sprintf(`
gates: [{name: slow, alerts: {prometheus: {url: %q}, timeout: 2s}}]
rules: [{name: robots, match: {users: [bob]}, action: allow}, {name: everyone}]`, hanging.URL))
		DeferCleanup(func(ctx SpecContext) { usePolicy(ctx, noGates) })
		alice.awaitGates(ctx, "worker-1", gates.Unknown)
		web, node, direct := runPod(ctx, "web", "worker-1"), getNode(ctx, "worker-1"), newDirectLine(ctx)

		c.StopAPIServer()
		DeferCleanup(func(ctx SpecContext) error { return c.StartAPIServer(ctx) })
		var calls sync.WaitGroup
		for i := range 200 {
			calls.Go(func() {
				defer GinkgoRecover()
				user := []string{alice.name, bob.name}[i%2]
				Expect(direct.reviewCordon(ctx, release.Replicas[i/2%2], user, node, false)).To(HaveField("Allowed", user == bob.name))
			})
		}
		calls.Wait()

		Expect(c.StartAPIServer(ctx)).To(Succeed())
		Expect(release.Replicas).To(HaveEach(HaveField("Running()", true)))
		By("still refusing the evictions that follow a refusal which it could not store")
		Eventually(func() error { return alice.cordon(ctx, "worker-2", metav1.DryRunAll) }).Should(beRefused())
		Expect(alice.evict(ctx, web)).To(beRefused("your cordon of worker-1 was refused"))
		killReplicas()
		startReplicas(ctx)
	})

	It("leaves nothing behind when it is uninstalled", func(ctx SpecContext) {
		By("finding slots that a program has created, with no owner")
		Expect(c.Kubectl(ctx, "delete", "configmap", "nodegate-slots", "-n", home, "--ignore-not-found").Err()).To(Succeed())
		Expect(c.Kubectl(ctx, "create", "configmap", "nodegate-slots", "-n", home).Err()).To(Succeed())
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
		Expect(alice.cordon(ctx, "worker-1")).To(beRefused())
		remains := func() string { return c.Kubectl(ctx, "get", "configmaps,leases", "-n", home, "-o", "name").Stdout }
		Eventually(remains).Should(say("nodegate-slots", "nodegate-state", "nodegate-history", "lease.coordination.k8s.io/nodegate"))

		Expect(release.Uninstall(ctx)).To(Succeed())
		DeferCleanup(install)
		Eventually(remains).ShouldNot(ContainSubstring("nodegate"))
		Eventually(alice.cordon).WithArguments(ctx, "worker-1").Should(Succeed())
		Expect(alice.Nodegate(ctx, "check").Stderr).To(say("nodegate has published nothing in namespace nodegate", "--policy"))
	})
})

func guardedDeleters(ctx context.Context) string {
	return c.Kubectl(ctx, "get", "validatingwebhookconfiguration", release.Name, `--output=jsonpath={.webhooks[*].matchConditions[?(@.name=="was-refused-a-cordon")].expression}`).Stdout
}
