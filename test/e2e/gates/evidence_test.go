package gates_test

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

const (
	critical = "block: severity=critical"

	idleRule     = `{alert: Idle, expr: "vector(0) == 1", labels: {severity: critical}}, `
	firingRule   = `{alert: Down, expr: "vector(1)", labels: {severity: critical}}, `
	slowRule     = `{alert: Slow, expr: "vector(1)", for: 8s, labels: {severity: critical}}, `
	watchdogRule = `{alert: Watchdog, expr: "vector(1)", labels: {severity: none}}, `
	twoSeries    = `(label_replace(vector(1), "a", "1", "", "") or label_replace(vector(1), "a", "2", "", ""))`
)

func ruleFile(rules string) string { return "groups: [{name: test, rules: [" + rules + "]}]" }

// brokenRule matches many series to many, which cannot be evaluated.
func brokenRule(severity string) string {
	return "{alert: Broken, expr: '" + twoSeries + " * on() " + twoSeries + "', labels: {severity: " + severity + "}}, "
}

// neverOpensUntil follows the gate until it says want.
func neverOpensUntil(col collector, want string) {
	GinkgoHelper()
	Eventually(func() string {
		state := col.gate()
		Expect(state).NotTo(HavePrefix("open"))
		return state
	}).Should(HavePrefix(want))
}

var _ = Describe("The alerts gate on Prometheus", func() {
	var prometheus *cluster.Prometheus
	BeforeEach(func(ctx SpecContext) {
		var err error
		prometheus, err = cluster.StartPrometheus(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(prometheus.Close)
	})
	gate := func(settings string) collector {
		return collect(oneGate(alertsAt(prometheus.URL, settings)), gates.Options{})
	}

	It("needs rules that can match, and that work if they could block", func(ctx SpecContext) {
		col := gate(critical)
		Expect(col.gate()).To(Equal(quiet))
		Expect(gate("block: cluster=prod").gate()).To(HavePrefix(`unknown: no alerting rule can match cluster="prod"`))
		Expect(gate("block: job=prometheus").gate()).To(Equal(quiet), "a label of the series")

		Expect(prometheus.SetRules(ctx, ruleFile(brokenRule("critical")))).To(Succeed())
		Eventually(col.gate).Should(MatchRegexp("^unknown: the rule Broken fails; .*duplicate series"))
		Expect(prometheus.SetRules(ctx, ruleFile(brokenRule("info")))).To(Succeed())
		Eventually(gate("").gate).Should(HavePrefix("unknown: the rule Broken fails"))
		Eventually(col.gate).Should(Equal(quiet))

		Expect(prometheus.DropStandingRules(ctx)).To(Succeed())
		Expect(prometheus.SetRules(ctx, "")).To(Succeed())
		Eventually(col.gate).Should(HavePrefix("unknown: Prometheus lists no alerting rules"))
	})

	It("does not open between a restart and the return of an alert", func(ctx SpecContext) {
		Expect(prometheus.SetRules(ctx, ruleFile(slowRule))).To(Succeed())
		col := gate(critical)
		Eventually(col.gate).Should(HavePrefix("closed: Slow"))
		prometheus.Stop()
		neverOpensUntil(col, "unknown: Prometheus at")

		Expect(prometheus.StartWithoutData(ctx)).To(Succeed())
		neverOpensUntil(col, "unknown: Slow was firing and is pending again")
		neverOpensUntil(col, "closed: Slow")

		By("nor when its rule moves to another group")
		Expect(prometheus.SetRules(ctx, strings.Replace(ruleFile(slowRule), "name: ", "name: moved-", 1))).To(Succeed())
		neverOpensUntil(col, "unknown: Slow was firing and is pending again")
		neverOpensUntil(col, "closed: Slow")
	})
})

var _ = Describe("The alerts gate on VictoriaMetrics", func() {
	start := func(ctx context.Context, options cluster.VictoriaMetricsOptions) (*cluster.VictoriaMetrics, collector) {
		server, err := cluster.StartVictoriaMetrics(ctx, options)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Close)
		return server, collect(oneGate(alertsAt(server.URL, critical)), gates.Options{})
	}

	It("follows a vmalert that stores nothing, through restarts", func(ctx SpecContext) {
		server, col := start(ctx, cluster.VictoriaMetricsOptions{Proxy: true, Rules: ruleFile(idleRule + watchdogRule)})
		Eventually(col.gate).Should(Equal(quiet))
		restart := func(rules string) {
			server.StopVmalert()
			Eventually(col.gate).Should(HavePrefix("unknown: /api/v1/rules must show"))
			Expect(server.StartVmalert(ctx, ruleFile(rules))).To(Succeed())
		}
		restart(slowRule + watchdogRule)
		neverOpensUntil(col, "closed: Slow")
		restart(slowRule)
		neverOpensUntil(col, "closed: Slow")
		restart(brokenRule("critical"))
		neverOpensUntil(col, "unknown: the rule Broken fails")
		restart(idleRule + brokenRule("info"))
		Eventually(col.gate).Should(Equal(quiet))
	})

	It("can close without the proxy to vmalert, but not open", func(ctx SpecContext) {
		_, col := start(ctx, cluster.VictoriaMetricsOptions{RemoteWrite: true, Rules: ruleFile(firingRule)})
		neverOpensUntil(col, "closed: Down")

		server, _ := start(ctx, cluster.VictoriaMetricsOptions{RemoteWrite: true, Rules: ruleFile(idleRule + watchdogRule)})
		col = collect(oneGate(alertsAt(server.URL, "heartbeat: Watchdog")), gates.Options{})
		neverOpensUntil(col, "unknown: Prometheus lists no alerting rules. Ask the server that evaluates them: VictoriaMetrics needs -vmalert.proxyURL")
		Consistently(col.gate, time.Second).Should(HavePrefix("unknown"))
	})
})
