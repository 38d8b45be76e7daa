package gates_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

const quiet = "open: no blocking alert"

func alertsAt(url, settings string) string {
	return fmt.Sprintf("alerts: {prometheus: {url: %q}, interval: 200ms, %s}", url, settings)
}

func alerts(settings string) string { return alertsAt(c.Prometheus.URL, settings) }

var _ = Describe("The alerts gate", func() {
	It("closes while an alert fires, and signals the change", func(ctx SpecContext) {
		col := collect(oneGate(alerts("")), gates.Options{})
		Expect(col.gate()).To(Equal(quiet))
		Eventually(col.Changes()).Should(Receive())

		fire(ctx, "CephOSDDown", map[string]string{"osd": "12"})
		Eventually(col.Changes()).Should(Receive())
		Eventually(col.gate).Should(Equal(`closed: CephOSDDown{osd="12"} is firing`))

		Expect(c.Prometheus.Resolve(ctx, "CephOSDDown")).To(Succeed())
		Eventually(col.gate).Should(Equal(quiet))
	})

	It("passes over a pending alert unless asked", func(ctx SpecContext) {
		Expect(c.Prometheus.Pend(ctx, "Slow", nil)).To(Succeed())
		DeferCleanup(func(ctx SpecContext) error { return c.Prometheus.Resolve(ctx, "Slow") })
		Eventually(collect(oneGate(alerts("")), gates.Options{}).gate).Should(Equal(quiet))
		Expect(readOnce(ctx, c.Clientset, alerts("includePending: true"))).To(MatchRegexp(`^closed: Slow\S+ is pending`))
	})

	It("tells alerts of one name apart by label, under a policy that changes live", func(ctx SpecContext) {
		fire(ctx, "Watchdog", nil)
		fire(ctx, "DiskFull", map[string]string{"team": "sandbox"})
		col := collect(oneGate(alerts("ignore: team=sandbox")), gates.Options{})
		Eventually(col.gate).Should(Equal(quiet))

		fire(ctx, "DiskFull", map[string]string{"team": "platform"})
		Eventually(col.gate).Should(Equal(`closed: DiskFull{team="platform"} is firing`))

		col.SetPolicy(oneGate(alerts("block: team=payments")))
		Eventually(col.gate).Should(Equal(quiet))
	})

	It("holds from when Prometheus goes down until it has been up long enough", func(ctx SpecContext) {
		prometheus, err := cluster.StartPrometheus(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(prometheus.Close)
		const minUptime = 10 * time.Second
		col := collect(oneGate(alertsAt(prometheus.URL, "heartbeat: Watchdog, minUptime: "+minUptime.String())), gates.Options{})
		Eventually(col.gate).Should(HavePrefix("unknown: the heartbeat alert Watchdog is not firing"))
		Expect(prometheus.Fire(ctx, "Watchdog", nil)).To(Succeed())
		Eventually(col.gate).Should(Equal(quiet))

		prometheus.Stop()
		Eventually(col.gate).Should(MatchRegexp(`^unknown: Prometheus at \S+: connect: connection refused$`))

		restarted := time.Now()
		Expect(prometheus.Start(ctx)).To(Succeed())
		Expect(readOnce(ctx, c.Clientset, alertsAt(prometheus.URL, "minUptime: 1h"))).To(ContainSubstring("less than 1h ago, and its alerts may not be back"))
		Eventually(col.gate).Should(Equal(quiet))
		Expect(time.Now()).To(BeTemporally(">", restarted.Add(minUptime)))
	})

	It("honours a silence while it lasts, also across a restart of Alertmanager", func(ctx SpecContext) {
		alertmanager, err := cluster.StartAlertmanager(ctx, "")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(alertmanager.Close)
		fire(ctx, "DiskFull", map[string]string{"team": "db"})
		col := collect(oneGate(alerts(fmt.Sprintf("alertmanager: {url: %q}, externalLabels: {cluster: prod}", alertmanager.URL))), gates.Options{})
		Expect(col.gate()).To(HavePrefix("closed: DiskFull"))

		var silence struct{ SilenceID string }
		call(ctx, http.MethodPost, alertmanager.URL+"/api/v2/silences", fmt.Sprintf(`{
			"matchers": [{"name": "team", "value": "db|web", "isRegex": true}, {"name": "cluster", "value": "prod", "isRegex": false}],
			"startsAt": %q, "endsAt": %q, "createdBy": "test", "comment": "test"}`,
			time.Now().Format(time.RFC3339), time.Now().Add(time.Hour).Format(time.RFC3339)), &silence)
		Eventually(col.gate).Should(Equal(quiet))
		Expect(readOnce(ctx, c.Clientset, alerts(""))).To(HavePrefix("closed"), "without alertmanager, silences do not count")

		alertmanager.Stop()
		Eventually(col.gate).Should(HavePrefix("unknown: Alertmanager at"))
		Expect(alertmanager.Start(ctx)).To(Succeed())
		Eventually(col.gate).Should(Equal(quiet))

		call(ctx, http.MethodDelete, alertmanager.URL+"/api/v2/silence/"+silence.SilenceID, "", nil)
		Eventually(col.gate).Should(HavePrefix("closed: DiskFull"))
	})
})

var _ = DescribeTable("The promql gate", func(ctx SpecContext, query, closedWhen, want string) {
	settings := fmt.Sprintf("promql: {prometheus: {url: %q}, query: %q, closedWhen: %s}", c.Prometheus.URL, query, closedWhen)
	Expect(readOnce(ctx, c.Clientset, settings)).To(MatchRegexp(want))
},
	Entry("closes on a sample whose value is zero", "vector(0) == 0", "present", "^closed: the result is present$"),
	Entry("reads a scalar", "1 + 1", "zero", "^open"),
	Entry("keeps the query's text", `label_replace(vector(1), "a", "b&c=d #", "", "")`, "nonZero", `^closed: {a="b&c=d #"} is not zero$`),
	Entry("does not take nothing for healthy", "no_such_metric", "nonZero", "^unknown: the query returns nothing$"),
	Entry("nor NaN", "0 / 0", "zero", "^unknown: the result is not a number$"),
	Entry("nor a range", "up[1m]", "zero", "^unknown: .*neither an instant vector nor a scalar$"),
	Entry("passes on a syntax error", "up{", "zero", "^unknown: .*HTTP 400 Bad Request: .*parse error"),
)

func call(ctx context.Context, method, url, body string, answer any) {
	GinkgoHelper()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	Expect(response).To(HaveHTTPStatus(http.StatusOK))
	if answer != nil {
		Expect(json.NewDecoder(response.Body).Decode(answer)).To(Succeed())
	}
}
