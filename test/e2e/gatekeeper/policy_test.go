package gatekeeper_test

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

func example(name string) string {
	GinkgoHelper()
	return string(must(os.ReadFile(filepath.Join(c.Root, "examples", name))))
}

var _ = Describe("The policy", func() {
	const misspelt = `gates: [{name: one, budget: {maxUnavailble: 1}}]`

	It("refuses a bad edit", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		Expect(writePolicy(ctx, misspelt)).To(beRefused("gates[0].budget", "maxUnavailable"))
		Expect(configMapData(ctx, "nodegate-policy")()).To(HaveKeyWithValue(gates.PolicyKey, shut))
	})

	It("stays the last good one when a bad edit gets past, even across a restart", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		killReplicas()
		Expect(writePolicy(ctx, misspelt)).To(Succeed())
		startReplicas(ctx)

		alice.awaitGates(ctx, "worker-1", gates.Closed, "shut is closed")
		valid := metric(ctx, release.Replicas[0], "nodegate_policy_valid")
		Expect(valid()).To(BeZero())
		Eventually(func() string { return alice.Nodegate(ctx, "check").Stderr }).Should(say("the last good policy is in force", "maxUnavailble"))

		By("outliving its ConfigMap too")
		configMap := must(c.Clientset.CoreV1().ConfigMaps(home).Get(ctx, "nodegate-policy", metav1.GetOptions{}))
		Expect(c.Client.Delete(ctx, configMap)).To(Succeed())
		Eventually(func() string { return alice.Nodegate(ctx, "check").Stderr }).Should(say("nodegate-policy does not exist"))
		Expect(alice.cordon(ctx, "worker-1")).To(beRefused("shut is closed"))

		configMap.ResourceVersion, configMap.Data[gates.PolicyKey] = "", noGates
		Expect(c.Create(ctx, configMap)).To(Succeed())
		Eventually(valid).Should(BeEquivalentTo(1))
	})

	It("of the reboot example holds kured and nodegate's own reboots", func(ctx SpecContext) {
		calico := cluster.Deployment(namespace, "calico-node", 0).Spec
		calico.Template.Labels["k8s-app"] = "calico-node"
		daemons := &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "calico-node"},
			Spec:       appsv1.DaemonSetSpec{Selector: calico.Selector, Template: calico.Template},
		}
		Expect(c.Create(ctx, daemons)).To(Succeed())
		DeferCleanup(func(ctx SpecContext) error { return c.Client.Delete(ctx, daemons) })
		pods := must(c.AwaitReady(ctx, namespace, "calico-node", 3))
		usePolicy(ctx, strings.NewReplacer(
			`{url: "http://prometheus.monitoring:9090"}`, `{url: "`+c.Prometheus.URL+`"}`+"\n      interval: 1s",
			"calico-system", namespace,
		).Replace(example("policy-reboots.yaml")))
		kured := actor{must(c.AsServiceAccount(ctx, "kube-system", "kured")), "system:serviceaccount:kube-system:kured"}
		grant(ctx, "cluster-admin", kured.name)
		for _, harmless := range []string{"Watchdog", "RebootRequired", "KuredNodeWasNotDrained", "InfoInhibitor"} {
			fire(ctx, harmless)
		}

		By("opening from 02:00 to 06:00 in London")
		for at, exitCode := range map[string]int{"2099-07-01T00:59:59Z": 2, "2099-07-01T01:00:00Z": 0, "2099-07-01T05:00:00Z": 2, "2099-01-01T05:59:59Z": 0} {
			Eventually(kured.Nodegate).WithArguments(ctx, "check", "cp-1", "--at", at).Should(HaveField("ExitCode", exitCode), at)
		}
		if hour := time.Now().In(must(time.LoadLocation("Europe/London"))).Hour(); hour == 0 || hour >= 6 {
			Expect(kured.cordon(ctx, "cp-1")).To(beRefused("night is closed"))
		}
		Expect(alice.Nodegate(ctx, "override", "--all", "--gates=night", "--for=1h", "--reason=tests run by day").Err()).To(Succeed())
		kured.awaitGates(ctx, "cp-1", gates.Open)

		held := func(evidence string) {
			GinkgoHelper()
			kured.awaitGates(ctx, "cp-1", gates.Closed, evidence)
			Expect(kured.cordon(ctx, "cp-1")).To(beRefused("(rule kured)", evidence))
			Expect(c.Nodegate(ctx, "check", "cp-1", "--operation=reboot")).To(And(HaveField("ExitCode", 2), HaveField("Stdout", say("(rule reboots)", evidence))))
		}
		fire(ctx, "DiskFull")
		held("alerts is closed: DiskFull")
		Expect(c.Prometheus.Resolve(ctx, "DiskFull")).To(Succeed())

		Expect(c.Kubectl(ctx, "annotate", "pod", pods[0].Name, "-n", namespace, cluster.NeverReady+"=true").Err()).To(Succeed())
		held("calico is closed")
		Expect(c.Kubectl(ctx, "annotate", "pod", pods[0].Name, "-n", namespace, cluster.NeverReady+"-").Err()).To(Succeed())

		kured.awaitGates(ctx, "worker-1", gates.Open)
		Expect(kured.cordon(ctx, "worker-1")).To(Succeed())
		held("one-at-a-time is closed")
		Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
		Expect(kured.uncordon(ctx, "worker-1")).To(Succeed())
		held("day-apart is closed: worker-1 rebooted")

		Expect(c.SetReady(ctx, "worker-2", false)).To(Succeed())
		held("nodes is closed: worker-2")
	})
})
