package chart_test

import (
	"context"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

const everything = "--set=defaults.enabled=true,notifications.secretName=notify," +
	"monitoring.serviceMonitor.enabled=true,monitoring.rules.enabled=true,monitoring.dashboard.enabled=true"

func templateArgs(flags ...string) []string {
	return append([]string{"template", "nodegate", chartDir(), "--namespace=nodegate"}, flags...)
}

func render(ctx context.Context, flags ...string) string {
	GinkgoHelper()
	result := c.Helm(ctx, templateArgs(flags...)...)
	Expect(result.Err()).To(Succeed())
	Expect(result.Stderr).To(BeEmpty())
	return result.Stdout
}

// objects decodes the rendered objects of some kinds.
func objects[T any](manifest string, kinds ...string) []T {
	GinkgoHelper()
	var found []T
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var meta metav1.TypeMeta
		Expect(yaml.Unmarshal([]byte(document), &meta)).To(Succeed())
		if slices.Contains(kinds, meta.Kind) {
			var object T
			Expect(yaml.Unmarshal([]byte(document), &object)).To(Succeed())
			found = append(found, object)
		}
	}
	return found
}

// webhooks reads the mutating ones too, as far as the two kinds are alike.
func webhooks(manifest string) (all []admissionv1.ValidatingWebhook) {
	for _, config := range objects[admissionv1.ValidatingWebhookConfiguration](manifest, "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration") {
		all = append(all, config.Webhooks...)
	}
	return all
}

var _ = Describe("Rendering", func() {
	It("keeps the uninstall's hook for Argo CD, which passes its own kinds to Helm", func(ctx SpecContext) {
		Expect(objects[batchv1.Job](render(ctx, "--api-versions=argoproj.io/v1alpha1/Application"), "Job")).
			To(ConsistOf(HaveField("Annotations", HaveKeyWithValue("helm.sh/hook", "pre-delete"))))
		Expect(render(ctx, "--api-versions=argoproj.io/v1alpha1/Rollout")).NotTo(ContainSubstring("helm.sh/hook"))
	})

	It("tells AKS to leave the webhooks' selectors alone", func(ctx SpecContext) {
		for _, flag := range []string{"--set=certManager.enabled=false", "--set=certManager.enabled=true"} {
			Expect(objects[metav1.PartialObjectMetadata](render(ctx, flag), "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")).
				To(And(HaveLen(2), HaveEach(HaveField("Annotations", HaveKeyWithValue("admissions.enforcer/disabled", "true")))))
		}
	})

	It("gets its pods where a critical class needs a quota, as on GKE", func(ctx SpecContext) {
		const class = "system-node-critical"
		Expect(c.Kubectl(ctx, "run", "critical", "--image=none", "--dry-run=server", `--overrides={"spec":{"priorityClassName":"`+class+`"}}`).Err()).
			To(MatchError(ContainSubstring("insufficient quota")))
		install(ctx, cluster.InstallOptions{Values: "priorityClassName: " + class})
		Expect(kubectl(ctx, "get", "pods", "--namespace=nodegate", "--output=jsonpath={.items[*].spec.priorityClassName}")).To(ContainSubstring(class))
	})

	It("gives the same bytes twice, with nothing that another writer owns", func(ctx SpecContext) {
		for _, helm := range []func(context.Context, ...string) cluster.Result{c.Helm, c.Helm4} {
			first := helm(ctx, templateArgs(everything)...)
			Expect(first.Err()).To(Succeed())
			Expect(helm(ctx, templateArgs(everything)...)).To(Equal(first))
			Expect(webhooks(first.Stdout)).To(HaveEach(HaveField("ClientConfig.CABundle", BeNil())))
			Expect(objects[corev1.Secret](first.Stdout, "Secret")).To(HaveEach(HaveField("Data", BeNil())))
			Expect(first.Stdout).NotTo(ContainSubstring("helm.sh/hook"))
		}
	})

	It("intercepts a fixed list of resources, with a short time-out", func(ctx SpecContext) {
		intercepted := func(manifest string) (resources []string) {
			for _, hook := range webhooks(manifest) {
				Expect(*hook.TimeoutSeconds).To(BeNumerically("<=", 5), hook.Name)
				for _, rule := range hook.Rules {
					for _, resource := range rule.Resources {
						for _, operation := range rule.Operations {
							resources = append(resources, string(operation)+" "+resource)
						}
					}
				}
			}
			slices.Sort(resources)
			return slices.Compact(resources)
		}
		usual := []string{
			"UPDATE nodes", "CREATE pods/eviction", "CREATE pods", "DELETE pods", "CREATE jobs", "UPDATE jobs", "UPDATE daemonsets",
			"CREATE configmaps", "UPDATE configmaps", "CREATE gateoverrides", "UPDATE gateoverrides", "CREATE clusterupgrades",
			"CREATE noderequests", "UPDATE noderequests",
		}
		Expect(intercepted(render(ctx))).To(ConsistOf(usual))
		Expect(intercepted(render(ctx, everything))).To(ConsistOf(append(usual,
			"CREATE deployments", "UPDATE deployments", "CREATE statefulsets", "UPDATE statefulsets", "CREATE daemonsets")))
	})

	It("keeps the user's variables beside its own", func(ctx SpecContext) {
		manifest := render(ctx, "--values", writeFile("env: [{name: HTTPS_PROXY, value: proxy}]"))
		Expect(objects[appsv1.Deployment](manifest, "Deployment")[0].Spec.Template.Spec.Containers[0].Env).
			To(ConsistOf(HaveField("Name", "NODE_NAME"), HaveField("Name", "HTTPS_PROXY")))
	})

	It("lets the webhook alone create pods only if its policy has a smoke test", func(ctx SpecContext) {
		createsPods := ContainElement(HaveField("Rules", ContainElement(And(HaveField("Resources", ContainElement("pods")), HaveField("Verbs", ContainElement("create"))))))
		roles := func(values string) []rbacv1.ClusterRole {
			return objects[rbacv1.ClusterRole](render(ctx, "--set=upgrader.enabled=false", "--values", writeFile(values)), "ClusterRole", "Role")
		}
		Expect(roles("")).NotTo(createsPods)
		Expect(roles("policy: {gates: [{name: a, smokeTest: {}}]}")).To(createsPods)
	})

	It("grants no wildcard but to read any workload's scale, and no Secret outside its namespace", func(ctx SpecContext) {
		for _, role := range objects[rbacv1.ClusterRole](render(ctx, everything), "ClusterRole", "Role") {
			for _, rule := range role.Rules {
				if slices.Equal(slices.Concat(rule.Resources, rule.Verbs), []string{"*/scale", "get"}) {
					continue
				}
				Expect(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs)).NotTo(ContainElement("*"), role.Name)
				if role.Namespace != "nodegate" {
					Expect(rule.Resources).NotTo(ContainElement("secrets"), role.Name)
				}
			}
		}
	})

	Describe("the policy value", func() {
		text := func(ctx context.Context, flags ...string) (string, admissionv1.FailurePolicyType) {
			GinkgoHelper()
			manifest := render(ctx, flags...)
			return objects[corev1.ConfigMap](manifest, "ConfigMap")[0].Data[gates.PolicyKey], *webhooks(manifest)[slices.IndexFunc(webhooks(manifest),
				func(hook admissionv1.ValidatingWebhook) bool { return hook.Name == "cordon.nodegate.dev" })].FailurePolicy
		}

		DescribeTable("as a map", func(ctx SpecContext, values string, names []string, rules int, failure admissionv1.FailurePolicyType) {
			rendered, failurePolicy := text(ctx, "--values", writeFile(values))
			policy, err := gates.Parse([]byte(rendered))
			Expect(err).NotTo(HaveOccurred())
			Expect(policy.GateNames()).To(Equal(names))
			Expect(policy.Rules).To(HaveLen(rules))
			Expect(failurePolicy).To(Equal(failure))
		},
			Entry("is the default when unset", "", []string{"nodes", "one-at-a-time", "settled", "recovered", "smoke"}, 1, admissionv1.Ignore),
			Entry("changes the default when it has no gates", "policy: {action: enforce}", []string{"nodes", "one-at-a-time", "settled", "recovered", "smoke"}, 1, admissionv1.Fail),
			Entry("has no smoke test for the webhook alone", "upgrader: {enabled: false}", []string{"nodes", "one-at-a-time", "settled", "recovered"}, 1, admissionv1.Ignore),
			Entry("inherits nothing when it has gates", "policy:\n  gates:\n    - name: night\n      window:\n        from: 02:00\n        to: 6:00", []string{"night"}, 0, admissionv1.Fail),
			Entry("may have a key for anchors", "policy: {x-night: &night {days: sat}, gates: [{name: weekend, window: *night}]}", []string{"weekend"}, 0, admissionv1.Fail),
			Entry("may hold nothing", "policy: {action: audit, gates: []}", []string{}, 0, admissionv1.Ignore),
		)

		DescribeTable("as a file arrives byte for byte", func(ctx SpecContext, file string, failure admissionv1.FailurePolicyType) {
			rendered, failurePolicy := text(ctx, "--set-file", "policy="+writeFile(file))
			Expect(rendered).To(Equal(file))
			Expect(gates.Parse([]byte(rendered))).Error().NotTo(HaveOccurred())
			Expect(failurePolicy).To(Equal(failure))
		},
			Entry("from Windows", "\ufeff---\r\naction: warn # {{ not a template }} é\r\ngates: []\r\n", admissionv1.Ignore),
			Entry("indented, with no last newline", "  action: enforce\n  gates: []", admissionv1.Fail),
		)

		It("is taken out of a file that holds a whole ConfigMap", func(ctx SpecContext) {
			file := writeFile("apiVersion: v1\nkind: ConfigMap\ndata:\n  policy.yaml: |\n    action: warn\n    gates: []\n")
			rendered, failurePolicy := text(ctx, "--set-file", "policy="+file)
			Expect(rendered).To(Equal("action: warn\ngates: []\n"))
			Expect(failurePolicy).To(Equal(admissionv1.Ignore))
		})
	})

	DescribeTable("names the image", func(ctx SpecContext, values, image string) {
		deployment := objects[appsv1.Deployment](render(ctx, "--values", writeFile(values)), "Deployment")[0]
		Expect(deployment.Spec.Template.Spec.Containers).To(ConsistOf(And(HaveField("Image", image), HaveField("Args", ContainElement("--image="+image)))))
	},
		Entry("by a tag that looks like a number", "image: {repository: example.com/ng, tag: 20260101}", "example.com/ng:20260101"),
		Entry("by digest", "image: {tag: old, digest: 'sha256:"+strings.Repeat("a", 64)+"'}", "nodegate@sha256:"+strings.Repeat("a", 64)),
	)

	DescribeTable("refuses", func(ctx SpecContext, flag, cause string) {
		Expect(c.Helm(ctx, templateArgs(flag)...).Err()).To(MatchError(ContainSubstring(cause)))
	},
		Entry("a misspelt value", "--set=replicaCount=3", "replicaCount"),
		Entry("a misspelt nested value", "--set=webhook.failPolicy=Fail", "failPolicy"),
		Entry("a misspelt key of the policy", "--set=policy.gate=x", "'gate'"),
		Entry("an action that does not exist", "--set=policy.action=deny", "enforce"),
		Entry("an empty policy file", "--set-string=policy=", "policy"),
		Entry("an alert that does not exist", "--set=monitoring.rules.enabled=true,monitoring.rules.disabled={NodegateRunFail}", "no alert is called NodegateRunFail"),
		Entry("a Kubernetes without matchConditions", "--kube-version=1.29.0", "1.30"),
	)
})
