package cluster_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/common/model"

	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("The API server", func() {
	It("gives a user only what is granted", func(ctx SpecContext) {
		ana, err := c.As("ana", "ops")
		Expect(err).NotTo(HaveOccurred())
		Expect(ana.Kubectl(ctx, "get", "nodes").Stderr).To(ContainSubstring(`User "ana" cannot list`))
		Expect(c.Grant(ctx, "cluster-admin", "ana")).To(Succeed())
		Eventually(func() string { return ana.Kubectl(ctx, "get", "nodes").Stdout }).Should(ContainSubstring("cp-1"))
	})

	It("knows a service account by its token", func(ctx SpecContext) {
		robot, err := c.AsServiceAccount(ctx, namespace, "robot")
		Expect(err).NotTo(HaveOccurred())
		Expect(robot.Kubectl(ctx, "auth", "whoami").Stdout).To(ContainSubstring("system:serviceaccount:" + namespace + ":robot"))
	})

	It("reaches an exposed server through its proxy", func(ctx SpecContext) {
		Expect(c.Expose(ctx, namespace, "prometheus", 9090, c.Prometheus.URL)).To(Succeed())
		Eventually(func() string {
			return c.Kubectl(ctx, "get", "--raw", "/api/v1/namespaces/"+namespace+"/services/prometheus:9090/proxy/-/ready").Output()
		}).Should(ContainSubstring("is Ready"))
	})

	It("comes back, with its controllers, after a stop", func(ctx SpecContext) {
		c.StopAPIServer()
		Expect(c.Kubectl(ctx, "get", "nodes").Stderr).To(ContainSubstring("refused"))
		Expect(c.StartAPIServer(ctx)).To(Succeed())
		Expect(c.Create(ctx, cluster.Deployment(namespace, "web", 1))).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "web", 1)).To(HaveLen(1))
	})
})

var _ = Describe("Prometheus", func() {
	It("fires an alert with any text in its labels, across a restart, until it is resolved", func(ctx SpecContext) {
		const text = "{{ \"quoted\" }} \x1b[31m"
		Expect(c.Prometheus.Fire(ctx, "DiskFull", map[string]string{"note": text})).To(Succeed())
		c.Prometheus.Stop()
		Expect(c.Prometheus.Query(ctx, "ALERTS")).Error().To(MatchError(ContainSubstring("refused")))
		Expect(c.Prometheus.Start(ctx)).To(Succeed())
		Expect(c.Prometheus.Pend(ctx, "Slow", nil)).To(Succeed())
		Expect(c.Prometheus.Query(ctx, `ALERTS{alertstate="firing"}`)).To(ConsistOf(
			HaveField("Metric", HaveKeyWithValue(model.LabelName("note"), model.LabelValue(text)))))

		Expect(c.Prometheus.Resolve(ctx, "DiskFull")).To(Succeed())
		Expect(c.Prometheus.Resolve(ctx, "Slow")).To(Succeed())
		Expect(c.Prometheus.Query(ctx, "ALERTS")).To(BeEmpty())
	})

	It("sends its alerts to an Alertmanager, and scrapes it", func(ctx SpecContext) {
		alertmanager, err := cluster.StartAlertmanager(ctx, "")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(alertmanager.Close)
		Expect(c.Prometheus.SendTo(ctx, alertmanager)).To(Succeed())
		Expect(c.Prometheus.Fire(ctx, "Sent", nil)).To(Succeed())
		DeferCleanup(c.Prometheus.Resolve, "Sent")
		Expect(c.Prometheus.Scrape(ctx, "alertmanager", alertmanager.URL)).To(Succeed())
		Eventually(c.Prometheus.Query).WithArguments(ctx, `alertmanager_alerts{state="active"} == 1`).Should(HaveLen(1))
	})
})
