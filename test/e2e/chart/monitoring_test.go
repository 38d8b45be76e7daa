package chart_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/hack/programs"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
)

type ruleFile struct {
	Groups []struct {
		Rules []struct{ Alert, Expr string }
	}
}

func (f ruleFile) queries() map[string]string {
	queries := map[string]string{}
	for _, group := range f.Groups {
		for _, rule := range group.Rules {
			queries[rule.Alert] = rule.Expr
		}
	}
	return queries
}

func shippedAlerts() map[string]string {
	GinkgoHelper()
	var file ruleFile
	Expect(yaml.Unmarshal([]byte(readFile("charts/nodegate/files/alerts.yaml")), &file)).To(Succeed())
	return file.queries()
}

func dashboardQueries() (queries []string) {
	GinkgoHelper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	Expect(json.Unmarshal([]byte(readFile("charts/nodegate/files/dashboard.json")), &dashboard)).To(Succeed())
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	Expect(queries).NotTo(BeEmpty())
	return queries
}

func serveText(text string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
	DeferCleanup(server.Close)
	return server.URL
}

var _ = Describe("The alert rules", func() {
	It("pass their promtool tests", func(ctx SpecContext) {
		Expect(programs.Fetch(ctx, GinkgoWriter, programs.Promtool)).To(Succeed())
		Expect(cluster.Run(exec.CommandContext(ctx, programs.Promtool.Path("promtool"), "test", "rules", "testdata/alerts.test.yaml")).Err()).To(Succeed())
	})

	It("are each named so as never to close a gate, tested and documented", func() {
		for alert := range shippedAlerts() {
			Expect(alert).To(HavePrefix("Nodegate"))
			Expect(readFile("test/e2e/chart/testdata/alerts.test.yaml")).To(ContainSubstring(`alertname="` + alert + `"`))
			Expect(readFile("docs/runbook.md")).To(ContainSubstring("### " + alert + "\n"))
			Expect(readFile("docs/monitoring.md")).To(ContainSubstring("| `" + alert + "` |"))
		}
	})

	It("are rendered as shipped, beside a ServiceMonitor that finds the Service and the dashboard", func(ctx SpecContext) {
		manifest := render(ctx, everything, "--set=monitoring.rules.disabled={NodegateVersionSkew},monitoring.serviceMonitor.labels.release=kps")
		want := shippedAlerts()
		delete(want, "NodegateVersionSkew")
		Expect(objects[struct{ Spec ruleFile }](manifest, "PrometheusRule")[0].Spec.queries()).To(Equal(want))

		monitor := objects[struct {
			Metadata struct{ Labels map[string]string }
			Spec     struct {
				Selector  struct{ MatchLabels map[string]string }
				Endpoints []struct{ Port string }
			}
		}](manifest, "ServiceMonitor")[0]
		service := objects[corev1.Service](manifest, "Service")[0]
		Expect(monitor.Metadata.Labels).To(HaveKeyWithValue("release", "kps"))
		Expect(service.Spec.Ports).To(ContainElement(HaveField("Name", monitor.Spec.Endpoints[0].Port)))
		for key, value := range monitor.Spec.Selector.MatchLabels {
			Expect(service.Labels).To(HaveKeyWithValue(key, value))
		}
		Expect(objects[corev1.ConfigMap](manifest, "ConfigMap")).To(ContainElement(
			HaveField("Data", HaveKeyWithValue("nodegate.json", readFile("charts/nodegate/files/dashboard.json")))))
	})
})

var _ = Describe("A real Prometheus that scrapes a run", Ordered, func() {
	var (
		release   *cluster.Release
		namespace string
	)
	alert := func(ctx context.Context, name string) AsyncAssertion {
		return Eventually(c.Prometheus.Query).WithContext(ctx).WithArguments(shippedAlerts()[name])
	}

	// Once isAiling is set, cp-1 needs a reboot and worker-2 cannot be asked.
	var isAiling atomic.Bool
	probe := func(_ context.Context, step cluster.Step) cluster.StepResult {
		if isAiling.Load() && step.Node == "worker-2" {
			return cluster.StepResult{ExitCode: host.ExitFailed}
		}
		return cluster.StepResult{Message: host.Report{Facts: &host.Facts{RebootRequired: isAiling.Load()}}.Encode()}
	}

	BeforeAll(func(ctx SpecContext) {
		Expect(c.Apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: nodegate}}").Err()).To(Succeed())
		apply(ctx, "{apiVersion: v1, kind: Secret, metadata: {namespace: nodegate, name: notify}, stringData: {url: not-a-url}}")
		release = install(ctx, cluster.InstallOptions{Values: "notifications: {secretName: notify}\n" +
			cluster.PolicyValues("gates: [{name: nodes, nodesReady: {}}, {name: one, budget: {maxUnavailable: 1}}, {name: recovered, workloadsRecovered: {stableFor: 1ms, ignoreNamespaces: [nodegate]}}]")})
		Expect(c.Prometheus.SetRules(ctx, readFile("charts/nodegate/files/alerts.yaml"))).To(Succeed())
		Expect(c.Prometheus.Scrape(ctx, "nodegate", release.Replicas[0].MetricsURL)).To(Succeed())
		DeferCleanup(func(ctx SpecContext) { Expect(c.Prometheus.SetRules(ctx, "")).To(Succeed()) })
		cordon(ctx, "worker-2")
		uncordon(ctx, "worker-2")

		var index strings.Builder
		for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
			fmt.Fprintf(&index, "Package: %s\nVersion: 1.34.3-1.1\nArchitecture: amd64\n\n", name)
		}
		apply(ctx, fmt.Sprintf(`{apiVersion: nodegate.dev/v1alpha1, kind: UpgradeSchedule, metadata: {name: report},
  spec: {schedule: "@daily", mode: Report, repository: "%s/{minor}/"}}`, serveText(index.String())))
		c.HandleSteps(probe)
		apply(ctx, `{apiVersion: nodegate.dev/v1alpha1, kind: UpgradeSchedule, metadata: {name: reboots}, spec: {schedule: "@every 1000h", mode: Reboots}}`)

		var err error
		namespace, err = c.NewNamespace(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func(ctx SpecContext) { kubectl(ctx, "delete", "deployments,pdb", "--all", "--namespace", namespace) })
		stuck := cluster.Deployment(namespace, "stuck", 1)
		cluster.Prefer(&stuck.Spec.Template.Spec, "worker-1")
		Expect(c.Create(ctx, stuck)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "stuck", 1)).To(HaveLen(1))

		c.HandleSteps(func(ctx context.Context, step cluster.Step) cluster.StepResult {
			defer GinkgoRecover()
			if step.Name == "probe" {
				return probe(ctx, step)
			}
			switch step.Node {
			case "cp-1": // Any earlier, and preflight would refuse the run.
				Expect(c.Create(ctx, cluster.MinAvailable(namespace, "stuck", "1"))).To(Succeed())
			case "worker-1":
				return cluster.StepResult{ExitCode: 1, Message: "no space left"}
			}
			return c.SimulateStep(ctx, step)
		})
		DeferCleanup(func(ctx SpecContext) {
			c.HandleSteps(nil)
			for _, node := range []string{"cp-1", "worker-1", "worker-2"} {
				Expect(c.SetKubeletVersion(ctx, node, oldVersion)).To(Succeed())
				uncordon(ctx, node)
			}
		})
		// They outlast an uninstall, and the next install would act on them.
		DeferCleanup(func(ctx SpecContext) {
			c.Kubectl(ctx, "uncordon", "worker-2")
			kubectl(ctx, "delete", "upgradeschedules,clusterupgrades,noderequests,gateoverrides", "--all")
		})
		apply(ctx, `apiVersion: nodegate.dev/v1alpha1
kind: ClusterUpgrade
metadata: {name: watched}
spec:
  version: `+cluster.Version+`
  drain: {timeout: 3s, onBlocked: [wait]}
  snapshot: {skip: true}
  executor:
    job: {template: {spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: work, image: example.com/work}]}}}}}`)
	})

	It("sees its blocked drain and its missing snapshot, and then its failure", func(ctx SpecContext) {
		ofTheRun := ConsistOf(HaveField("Metric", HaveKeyWithValue(BeEquivalentTo("run"), BeEquivalentTo("watched"))))
		alert(ctx, "NodegateDrainBlocked").Should(ofTheRun)
		alert(ctx, "NodegateRunWithoutSnapshot").Should(ofTheRun)
		alert(ctx, "NodegateRunFailed").Should(BeEmpty())

		kubectl(ctx, "delete", "pdb", "stuck", "--namespace", namespace)
		Expect(c.Nodegate(ctx, "retry", "watched").Err()).To(Succeed())
		alert(ctx, "NodegateRunFailed").Should(ofTheRun)
	})

	It("meets no other alert's condition", func(ctx SpecContext) {
		for name := range shippedAlerts() {
			switch name {
			case "NodegateRunFailed", "NodegateRunWithoutSnapshot", "NodegateNotificationsFailing":
				alert(ctx, name).Should(HaveLen(1), name)
			case "NodegateNodeInMaintenance":
				alert(ctx, name).Should(HaveLen(2), "the failed node, by its name and by its address")
			default:
				alert(ctx, name).Should(BeEmpty(), name)
			}
		}
	})

	It("sees that a paused run holds up a schedule of reboots", func(ctx SpecContext) {
		apply(ctx, "{apiVersion: nodegate.dev/v1alpha1, kind: ClusterUpgrade, metadata: {name: forgotten}, spec: {reboot: Always, paused: true}}")
		alert(ctx, "NodegateRebootsStarved").Should(HaveLen(1))
	})

	It("sees pending reboots, a probe that fails, a containment and requests", func(ctx SpecContext) {
		isAiling.Store(true)
		kubectl(ctx, "patch", "upgradeschedule/reboots", "--type=merge", `--patch={"spec":{"checkEvery":"2h"}}`)
		alert(ctx, "NodegateRebootsUnknown").Should(HaveLen(1))
		Eventually(c.Prometheus.Query).WithContext(ctx).WithArguments("nodegate_pending_reboots == 1").Should(HaveLen(1))

		Expect(c.Nodegate(ctx, "contain", "cp-1", "--reason=sick").Err()).To(Succeed())
		Expect(c.Nodegate(ctx, "override", "worker-2", "--for=1h", "--reason=new disk").Err()).To(Succeed())
		bare := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "bare"}, Spec: cluster.PodTemplate("bare").Spec}
		bare.Spec.NodeName = "worker-2"
		Expect(c.Create(ctx, bare)).To(Succeed())
		Expect(c.Apply(ctx, "{apiVersion: nodegate.dev/v1alpha1, kind: NodeRequest, metadata: {name: disk}, spec: {node: worker-2, reason: new disk}}").Err()).To(Succeed())
		alert(ctx, "NodegateRequestStuck").Should(HaveLen(1))
		Expect(c.Client.Delete(ctx, bare)).To(Succeed())
		Eventually(c.Prometheus.Query).WithContext(ctx).WithArguments(`nodegate_request_phase_timestamp_seconds{phase="Drained"}`).Should(HaveLen(1))
	})

	It("has data for every panel of the dashboard", func(ctx SpecContext) {
		for _, query := range dashboardQueries() {
			Eventually(c.Prometheus.Query).WithContext(ctx).WithArguments(query).ShouldNot(BeEmpty(), query)
		}
	})

	It("has exactly the documented metrics", func(ctx SpecContext) {
		var documented, scraped []string
		for _, row := range regexp.MustCompile("(?m)^\\| `(nodegate_\\w+)`").FindAllStringSubmatch(readFile("docs/monitoring.md"), -1) {
			documented = append(documented, row[1])
		}
		names, err := c.Prometheus.Query(ctx, `count by (__name__) ({__name__=~"nodegate_.+"})`)
		Expect(err).NotTo(HaveOccurred())
		for _, name := range names {
			scraped = append(scraped, string(name.Metric["__name__"]))
		}
		Expect(scraped).To(ConsistOf(documented))
	})

	It("sees the webhook die, and has by then had a series for every selector of every rule", func(ctx SpecContext) {
		release.Replicas[0].Kill()
		DeferCleanup(release.Replicas[0].Start)
		alert(ctx, "NodegateWebhookDown").Should(HaveLen(1))

		By("letting the API server count a call that fails closed and one that fails open")
		uncordon(ctx, "cp-1")
		Expect(c.Kubectl(ctx, "cordon", "cp-1").Output()).To(ContainSubstring("failed calling webhook"))
		kubectl(ctx, "annotate", "configmap", "nodegate-policy", "touched=true", "--namespace=nodegate")
		counters := regexp.MustCompile(`(?m)^apiserver_admission_webhook_\w+_count\{.*\n`).FindAllString(kubectl(ctx, "get", "--raw=/metrics"), -1)
		Expect(c.Prometheus.Scrape(ctx, "apiserver", serveText(strings.Join(counters, "")))).To(Succeed())

		for name, query := range shippedAlerts() {
			for _, selector := range regexp.MustCompile(`(nodegate|apiserver)_\w+(\{[^}]*\})?`).FindAllString(query, -1) {
				Expect(c.Prometheus.Query(ctx, "count_over_time("+selector+"[1h])")).NotTo(BeEmpty(), "%s in %s", selector, name)
			}
		}
	})
})
