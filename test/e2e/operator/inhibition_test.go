package operator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

var _ = Describe("The shipped inhibition", func() {
	It("quiets only the alerts of a node in maintenance, which still close the gate for the others", func(ctx context.Context) {
		read := func(path string) string {
			text, err := os.ReadFile(filepath.Join(c.Root, path))
			Expect(err).NotTo(HaveOccurred())
			return string(text)
		}
		alertmanager, err := cluster.StartAlertmanager(ctx, read("examples/alertmanager-inhibition.yaml"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(alertmanager.Close)
		Expect(c.Prometheus.SendTo(ctx, alertmanager)).To(Succeed())
		// The groups are narrowed to the one rule, whose fellows would each keep a gate unknown for their time.
		rule := regexp.MustCompile(`(?s)      - alert: NodegateNodeInMaintenance\n.*?\n        annotations:`).FindString(read("charts/nodegate/files/alerts.yaml"))
		Expect(c.Prometheus.SetRules(ctx, "groups:\n  - name: nodegate\n    rules:\n"+rule+" {}\n")).To(Succeed())
		Expect(c.Prometheus.Scrape(ctx, "nodegate", release.Replicas[0].MetricsURL)).To(Succeed())
		address := kube.NodeAddress(rig.Node(ctx, "worker-1"))
		for name, labels := range map[string]map[string]string{
			"ByNode": {"node": "worker-1"}, "ByName": {"instance": "worker-1"}, "ByAddress": {"instance": address + ":9100"},
			"OfAnother": {"node": "worker-2"}, "OfTheCluster": nil,
		} {
			Expect(c.Prometheus.Fire(ctx, name, labels)).To(Succeed())
		}
		inhibited := func() (names []string, err error) {
			var alerts []struct{ Labels struct{ Alertname string } }
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, alertmanager.URL+"/api/v2/alerts?active=false", nil)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return nil, err
			}
			defer response.Body.Close()
			err = json.NewDecoder(response.Body).Decode(&alerts)
			for _, alert := range alerts {
				names = append(names, alert.Labels.Alertname)
			}
			return names, err
		}

		Expect(bob.Nodegate(ctx, "contain", "worker-2", "--reason=sick")).To(exit(0))
		Expect(bob.Nodegate(ctx, "override", "worker-1", "--for=1h", "--reason=both")).To(exit(0))
		cordon(ctx, alice, "worker-1")
		Eventually(inhibited).Should(ConsistOf("ByNode", "ByName", "ByAddress"))

		policy := filepath.Join(GinkgoT().TempDir(), "policy.yaml")
		Expect(os.WriteFile(policy, fmt.Appendf(nil, `{apiVersion: nodegate.dev/v1alpha1, kind: Policy, gates: [{name: alerts, alerts: {
  prometheus: {url: %q}, alertmanager: {url: %q}, block: [ByNode, NodegateNodeInMaintenance], targetLabels: [node]}}]}`, c.Prometheus.URL, alertmanager.URL), 0o600)).To(Succeed())
		Expect(c.Nodegate(ctx, "check", "worker-3", "--policy", policy)).To(And(exit(2, "ByNode"), Not(exit(2, "NodegateNodeInMaintenance{"))))

		rig.Kubectl(ctx, "uncordon", "worker-1")
		Eventually(inhibited).Should(BeEmpty())
	})
})
