package gates_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("Gates on nodes", func() {
	It("count a node that is Ready but cordoned, until it is uncordoned", func(ctx SpecContext) {
		col := collect(oneGate("budget: {maxUnavailable: 1}"), gates.Options{})
		kubectl(ctx, "cordon", "worker-2")
		Eventually(col.gate).Should(Equal("closed: 1 node may be out, and worker-2 is cordoned"))
		Expect(col.Blocker("worker-1").IsBlocked()).To(BeTrue())
		kubectl(ctx, "uncordon", "worker-2")
		Eventually(col.Blocker("worker-1").IsBlocked).Should(BeFalse())
	})

	It("follow conditions, the ignore label and a node's removal", func(ctx SpecContext) {
		addNode(ctx, "sick", nil)
		col := collect(oneGate("nodesReady: {conditions: DiskPressure}"), gates.Options{})
		Expect(c.SetCondition(ctx, "sick", corev1.NodeDiskPressure, corev1.ConditionTrue)).To(Succeed())
		Eventually(col.gate).Should(Equal("closed: sick has DiskPressure (0 allowed)"))
		kubectl(ctx, "label", "node", "sick", gates.IgnoreLabel+"=true")
		Eventually(col.gate).Should(Equal("open: 4 of 4 nodes healthy"))
		Expect(c.RemoveNodes(ctx, "sick")).To(Succeed())
		Eventually(func() bool { _, found := col.Node("sick"); return found }).Should(BeFalse())
	})

	It("are unknown to a user who may not read nodes", func(ctx SpecContext) {
		nobody, err := c.As("nobody")
		Expect(err).NotTo(HaveOccurred())
		Expect(readOnce(ctx, nobody.Clientset, "nodesReady: {}")).To(HavePrefix("unknown: cannot read nodes: nodes is forbidden"))
	})

	It("age while the API server is away, and catch up when it returns", func(ctx SpecContext) {
		col := collect(oneGate("budget: {}"), gates.Options{})
		c.StopAPIServer()
		Eventually(func() time.Duration {
			policy, snapshot := col.Current()
			return time.Duration(gates.Survey(policy, snapshot, nil, time.Now())[0].DataAge)
		}).Should(BeNumerically(">", 3*time.Second), "a live watch dates its data anew every two seconds")
		Expect(readOnce(ctx, c.Clientset, "budget: {}")).To(HavePrefix("unknown: cannot read nodes"))

		Expect(c.StartAPIServer(ctx)).To(Succeed())
		kubectl(ctx, "cordon", "worker-2")
		Eventually(col.gate).Should(HavePrefix("closed"))
		kubectl(ctx, "uncordon", "worker-2")
	})
})

var _ = Describe("The soak gate", func() {
	const settled = "open: no node has changed"
	var store gates.HistoryStore
	replica := func() collector {
		return collect(oneGate("soak: {duration: 24h, nodes: soaking}"), gates.Options{History: store})
	}
	stored := func(ctx SpecContext) (map[string]cluster.NodeChange, error) { return cluster.ReadHistory(ctx, store) }
	BeforeEach(func(ctx SpecContext) {
		store = gates.ConfigMapHistory(c.Clientset, namespace, "history")
		addNode(ctx, "fresh", map[string]string{"soaking": ""})
	})

	It("is open for nodes that are merely new", func(ctx SpecContext) {
		col := replica()
		Expect(col.gate()).To(Equal(settled))
		addNode(ctx, "fresher", map[string]string{"soaking": ""})
		Eventually(stored).WithContext(ctx).Should(HaveKey("fresher"))
		Expect(col.gate()).To(Equal(settled))
	})

	It("sees a reboot that left Ready alone; two replicas and their successor agree on when", func(ctx SpecContext) {
		first, second := replica(), replica()
		Expect(c.Reboot(ctx, "fresh")).To(Succeed())
		var agreed string
		Eventually(func(g Gomega) {
			history, err := stored(ctx)
			g.Expect(err).NotTo(HaveOccurred())
			agreed = "closed: fresh rebooted at " + history["fresh"].ChangedAt.Format(time.RFC3339) + ", less than 24h ago"
			g.Expect([]string{first.gate(), second.gate()}).To(HaveEach(agreed))
		}).Should(Succeed())

		first.stop()
		second.stop()
		Expect(replica().gate()).To(Equal(agreed))
	})

	It("sees an upgrade that happened while no replica ran", func(ctx SpecContext) {
		first := replica()
		Eventually(stored).WithContext(ctx).Should(HaveKey("fresh"))
		first.stop()
		Expect(c.SetKubeletVersion(ctx, "fresh", "v1.34.9")).To(Succeed())
		Eventually(replica().gate).Should(HavePrefix("closed: fresh got a new kubelet"))
	})
})
