package chart_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/test/cluster"
)

const keelAnnotations = `jsonpath={.metadata.annotations.keel\.sh/policy} {.metadata.annotations.keel\.sh/trigger} {.metadata.annotations.keel\.sh/pollSchedule}`

func workload(kind, namespace, name, metadata string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %[1]s
metadata: {namespace: %[2]s, name: %[3]s, %[4]s}
spec:
  selector: {matchLabels: {app: %[3]s}}
  template:
    metadata: {labels: {app: %[3]s}}
    spec: {containers: [{name: app, image: example.com/app}]}
`, kind, namespace, name, metadata)
}

func enrolled(name string) string {
	return "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + name + `, labels: {keel.sh/enrolled: "true"}}}` + "\n"
}

var _ = Describe("Workload defaults, with the Keel example", Ordered, func() {
	const added, none = "patch poll @every 1h", "  "
	var release *cluster.Release
	keel := func(ctx context.Context, namespace, object string) string {
		return kubectl(ctx, "get", object, "--namespace", namespace, "--output", keelAnnotations)
	}

	BeforeAll(func(ctx SpecContext) {
		Expect(c.Apply(ctx, enrolled("shop")+enrolled("keel")+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: later}}\n"+
			workload("Deployment", "shop", "old", "")+workload("StatefulSet", "shop", "old-set", "")+workload("DaemonSet", "shop", "old-agent", "")+
			workload("Deployment", "shop", "own-mind", "annotations: {keel.sh/policy: never}")+
			workload("Deployment", "shop", "opted-out", `labels: {keel.sh/opt-out: "true"}`)+
			workload("Deployment", "keel", "keel", "")+workload("Deployment", "later", "app", "")).Err()).To(Succeed())
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "delete", "namespaces", "shop", "keel", "later", "--wait=false") })
		// They come first in a list, and push the others off its first page.
		for i := range 110 {
			Expect(c.Create(ctx, cluster.Deployment("keel", fmt.Sprint("idle-", i), 0))).To(Succeed())
		}
		release = install(ctx, cluster.InstallOptions{})
		Expect(release.Upgrade(ctx, "defaults: {enabled: true}", "--set-file", "policy="+filepath.Join(c.Root, "examples/defaults-keel.yaml"))).To(Succeed())
	})

	It("reach existing workloads of every kind, overwriting nothing and rolling nothing out", func(ctx SpecContext) {
		for _, object := range []string{"deployment/old", "statefulset/old-set", "daemonset/old-agent"} {
			Eventually(keel).WithContext(ctx).WithArguments("shop", object).Should(Equal(added))
		}
		Eventually(keel).WithContext(ctx).WithArguments("shop", "deployment/own-mind").Should(Equal("never poll @every 1h"))
		Expect(keel(ctx, "shop", "deployment/opted-out")).To(Equal(none))
		Expect(keel(ctx, "keel", "deployment/keel")).To(Equal(none))
		Expect(keel(ctx, "later", "deployment/app")).To(Equal(none))

		kubectl(ctx, "rollout", "status", "deployment/old", "--namespace=shop")
		Expect(strings.Fields(kubectl(ctx, "get", "replicasets,controllerrevisions", "--namespace=shop", "--output=name"))).To(HaveLen(5), "one for each workload")
		Expect(kubectl(ctx, "get", "statefulsets,daemonsets", "--namespace=shop", "--output=jsonpath={.items[*].metadata.generation}")).To(Equal("1 1"))
	})

	It("are added at admission, even in a namespace of the same manifest", func(ctx SpecContext) {
		Expect(c.Apply(ctx, enrolled("fresh")).Err()).To(Succeed())
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "delete", "namespace", "fresh", "--wait=false") })
		deployment := cluster.Deployment("fresh", "new", 0)
		Expect(c.Client.Create(ctx, deployment, client.DryRunAll)).To(Succeed())
		Expect(deployment.Annotations).To(HaveKeyWithValue("keel.sh/pollSchedule", "@every 1h"))
		Expect(deployment.Spec.Template.Annotations).To(BeEmpty())
	})

	It("give way to a later server-side apply without a conflict", func(ctx SpecContext) {
		Eventually(keel).WithContext(ctx).WithArguments("shop", "deployment/old").Should(Equal(added))
		Expect(c.Apply(ctx, workload("Deployment", "shop", "old", "annotations: {keel.sh/policy: major}"), "--server-side", "--field-manager=helm").Err()).To(Succeed())
		Expect(keel(ctx, "shop", "deployment/old")).To(Equal("major poll @every 1h"))
	})

	It("follow a namespace's label, but not where another webhook would cause a rollout", func(ctx SpecContext) {
		Expect(c.Apply(ctx, workload("Deployment", "later", "a-target", `labels: {inject: "true"}`)).Err()).To(Succeed())
		kubectl(ctx, "rollout", "status", "deployment/a-target", "--namespace=later")
		injectOnUpdate(ctx)

		kubectl(ctx, "label", "namespace", "later", "keel.sh/enrolled=true")
		Eventually(keel).WithContext(ctx).WithArguments("later", "deployment/app").Should(Equal(added))
		Eventually(release.Logs).Should(ContainSubstring("another admission plugin would change its spec"))
		var target appsv1.Deployment
		Expect(c.Client.Get(ctx, client.ObjectKey{Namespace: "later", Name: "a-target"}, &target)).To(Succeed())
		Expect(target.Generation).To(BeEquivalentTo(1))
	})
})

// injectOnUpdate starts a webhook that edits the pod template of a-target whenever it is written.
func injectOnUpdate(ctx context.Context) {
	GinkgoHelper()
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.PatchResponseFromRaw([]byte(`{"spec":{"template":{"spec":{}}}}`), []byte(`{"spec":{"template":{"spec":{"hostname":"injected"}}}}`))
	})})
	DeferCleanup(server.Close)
	ca, err := cert.EncodeCertificates(server.Certificate())
	Expect(err).NotTo(HaveOccurred())
	apply(ctx, fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: injector}
webhooks:
  - name: injector.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: %q, caBundle: %q}
    objectSelector: {matchLabels: {inject: "true"}}
    rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}]
`, server.URL, base64.StdEncoding.EncodeToString(ca)))
	Eventually(kubectl).WithContext(ctx).WithArguments("annotate", "deployment/a-target", "a=b", "--namespace=later", "--dry-run=server", "--output=yaml").
		Should(ContainSubstring("injected"))
}
