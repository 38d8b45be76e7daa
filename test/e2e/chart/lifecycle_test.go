package chart_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/test/cluster"
)

const installedKinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings," +
	"clusterroles,clusterrolebindings," +
	"roles,rolebindings,serviceaccounts,secrets,configmaps,leases,services,deployments,pods,poddisruptionbudgets"

func storedCertificate(ctx context.Context) []byte {
	GinkgoHelper()
	secret, err := c.Clientset.CoreV1().Secrets("nodegate").Get(ctx, "nodegate-tls", metav1.GetOptions{})
	Expect(err).NotTo(HaveOccurred())
	return secret.Data[corev1.TLSCertKey]
}

func readyPods(ctx context.Context) (ready []corev1.Pod, err error) {
	var pods corev1.PodList
	err = c.Client.List(ctx, &pods, client.MatchingLabels{"app.kubernetes.io/name": "nodegate"})
	for i := range pods.Items {
		if cluster.IsReady(&pods.Items[i]) {
			ready = append(ready, pods.Items[i])
		}
	}
	return ready, err
}

var _ = Describe("A release", func() {
	// Whichever entries run later are also reinstalls, over the CRDs that were kept.
	DescribeTable("installs, upgrades, and leaves nothing but its CRDs", func(ctx SpecContext, installWith4, upgradeWith4 bool) {
		release := install(ctx, cluster.InstallOptions{Helm4: installWith4, Values: "webhook: {guardPodDeletes: false}"})
		Expect(tryCordon(ctx)).To(Succeed())
		certificate := storedCertificate(ctx)

		release.Helm4 = upgradeWith4
		Expect(release.Upgrade(ctx, shut)).To(Succeed())
		Eventually(tryCordon).WithContext(ctx).Should(beRefusedByTheGate())
		Expect(storedCertificate(ctx)).To(Equal(certificate))

		By("trusting the certificate in a webhook that the upgrade added")
		Eventually(kubectl).WithContext(ctx).WithArguments("get", "validatingwebhookconfiguration", "nodegate",
			`--output=jsonpath={.webhooks[?(@.name=="pod-delete.nodegate.dev")].clientConfig.caBundle}`).ShouldNot(BeEmpty())

		By("uninstalling while the server still runs")
		Expect(helm(ctx, upgradeWith4, "uninstall", "nodegate")).To(And(HaveField("ExitCode", 0), HaveField("Output()", ContainSubstring("No node is cordoned."))))
		Eventually(tryCordon).WithContext(ctx).Should(Succeed())
		Eventually(kubectl).WithContext(ctx).WithArguments("get", installedKinds, "--all-namespaces", "--output=name").ShouldNot(ContainSubstring("nodegate"))
		Expect(strings.Count(kubectl(ctx, "get", "crds", "--output=name"), ".nodegate.dev")).To(Equal(4))
	},
		Entry("with Helm 3", false, false),
		Entry("with Helm 4", true, true),
		Entry("with Helm 3 and then 4", false, true),
	)

	It("refuses a cordon as its notes say, under another name in a restricted namespace", func(ctx SpecContext) {
		apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: platform, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
		// The kept CRDs belong to the release that first installed them.
		kubectl(ctx, "delete", "crds", "--selector=app.kubernetes.io/name=nodegate")
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "delete", "crds", "--selector=app.kubernetes.io/name=nodegate") })
		release := install(ctx, cluster.InstallOptions{Name: "gate", Namespace: "platform", Values: "policy: {action: enforce}"})
		Eventually(readyPods).WithContext(ctx).Should(HaveLen(2))

		Expect(release.Notes).To(ContainSubstring("nodegate freeze --for 2m --reason trying -n platform\n  kubectl cordon NODE --dry-run=server"))
		Eventually(func() error {
			return c.Nodegate(ctx, "freeze", "--for", "2m", "--reason", "trying", "-n", "platform").Err()
		}).Should(Succeed())
		Eventually(func() string { return c.Kubectl(ctx, "cordon", "worker-1", "--dry-run=server").Output() }).
			Should(And(ContainSubstring("denied the request"), ContainSubstring("trying")))
		Expect(c.Nodegate(ctx, "doctor").Err()).To(MatchError(ContainSubstring("try --namespace platform")))
		Expect(c.Helm(ctx, "uninstall", "gate", "--namespace=platform").Err()).To(Succeed(), "its hook's pod is admitted too")
	})

	Describe("in webhook-only mode", Ordered, func() {
		BeforeAll(func(ctx SpecContext) {
			install(ctx, cluster.InstallOptions{Values: shut + "upgrader: {enabled: false}"})
			Eventually(tryCordon).WithContext(ctx).Should(beRefusedByTheGate())
		})

		It("can touch no workload, and no Secret or webhook but its own", func(ctx SpecContext) {
			can := func(request string) string {
				args := append([]string{"auth", "can-i", "--as=system:serviceaccount:nodegate:nodegate"}, strings.Fields(request)...)
				return strings.TrimSpace(c.Kubectl(ctx, args...).Stdout)
			}
			Expect(can("patch validatingwebhookconfigurations/nodegate")).To(Equal("yes"))
			for _, request := range []string{
				"create pods --subresource=eviction", "delete pods", "patch pods", "create pods -n nodegate", "create jobs -n nodegate",
				"patch deployments", "delete nodes", "create gateoverrides.nodegate.dev", "get secrets -n kube-system", "create secrets -n nodegate",
				"create validatingwebhookconfigurations", "patch validatingwebhookconfigurations/other", "update configmaps/nodegate-policy -n nodegate",
			} {
				Expect(can(request)).To(Equal("no"), request)
			}
		})

		It("spreads its pods, lets a drain take one, and finds room on cordoned nodes", func(ctx SpecContext) {
			Eventually(readyPods).WithContext(ctx).Should(HaveLen(2))
			pods, _ := readyPods(ctx)
			Expect(pods[0].Spec.NodeName).NotTo(Equal(pods[1].Spec.NodeName))

			Expect(c.Nodegate(ctx, "override", "--all", "--for=5m", "--reason=drain").Err()).To(Succeed())
			DeferCleanup(func(ctx SpecContext) {
				kubectl(ctx, "delete", "gateoverrides", "--all")
				Eventually(tryCordon).WithContext(ctx).Should(beRefusedByTheGate())
			})
			for _, node := range []string{"cp-1", "worker-1", "worker-2"} {
				DeferCleanup(uncordon, node)
				cordon(ctx, node, "--as=system:serviceaccount:nodegate:nodegate")
			}
			for _, pod := range pods {
				Eventually(c.Clientset.PolicyV1().Evictions("nodegate").Evict).WithContext(ctx).
					WithArguments(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "nodegate", Name: pod.Name}}).Should(Succeed())
			}
			Eventually(readyPods).WithContext(ctx).Should(And(HaveLen(2), HaveEach(HaveField("Name", Not(BeElementOf(pods[0].Name, pods[1].Name))))))
		})

		It("stays in sync when its rendered manifests are applied over it, as Argo CD does", func(ctx SpecContext) {
			file := writeFile(render(ctx, "--values", writeFile(shut+"upgrader: {enabled: false}")))
			certificate := storedCertificate(ctx)
			for _, how := range [][]string{{}, {"--server-side", "--force-conflicts"}} {
				kubectl(ctx, append([]string{"apply", "--filename", file}, how...)...)
				Expect(tryCordon(ctx)).To(beRefusedByTheGate())
				// A write of nodegate's between kubectl's two reads would show as a difference.
				Eventually(func() error { return c.Kubectl(ctx, append([]string{"diff", "--filename", file}, how...)...).Err() }).Should(Succeed())
			}
			Expect(storedCertificate(ctx)).To(Equal(certificate))
		})

		It("makes its Secret again if that is deleted", func(ctx SpecContext) {
			old := storedCertificate(ctx)
			kubectl(ctx, "delete", "secret", "nodegate-tls", "--namespace=nodegate", "--wait=false")
			Eventually(kubectl).WithContext(ctx).WithArguments("get", "secret", "nodegate-tls", "--namespace=nodegate",
				"--ignore-not-found", "--output=jsonpath={.data}").ShouldNot(BeEmpty())
			Expect(storedCertificate(ctx)).NotTo(Equal(old))
			Expect(tryCordon(ctx)).To(beRefusedByTheGate())
		})

		It("leaves a deleted configuration deleted, and trusts it again once it is applied", func(ctx SpecContext) {
			kubectl(ctx, "delete", "validatingwebhookconfiguration", "nodegate")
			Eventually(tryCordon).WithContext(ctx).Should(Succeed())

			By("waiting for a pass of the server, which restores this caBundle")
			const caBundle = "/webhooks/0/clientConfig/caBundle"
			kubectl(ctx, "patch", "mutatingwebhookconfiguration", "nodegate", "--type=json", `--patch=[{"op":"remove","path":"`+caBundle+`"}]`)
			Eventually(kubectl).WithContext(ctx).WithArguments("get", "mutatingwebhookconfiguration", "nodegate",
				"--output=jsonpath={.webhooks[0].clientConfig.caBundle}").ShouldNot(BeEmpty())
			Expect(kubectl(ctx, "get", "validatingwebhookconfigurations", "--output=name")).To(BeEmpty())

			Expect(c.Apply(ctx, render(ctx, "--values", writeFile(shut), "--show-only=templates/webhooks.yaml")).Err()).To(Succeed())
			Eventually(tryCordon).WithContext(ctx).Should(beRefusedByTheGate())
		})
	})
})
