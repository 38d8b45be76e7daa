package gates_test

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nodegate/nodegate/gates"
)

var _ = Describe("The example policy for reboots", func() {
	It("holds kured and our own reboots to each of its conditions", func(ctx SpecContext) {
		text, err := os.ReadFile(filepath.Join(c.Root, "examples/policy-reboots.yaml"))
		Expect(err).NotTo(HaveOccurred())
		here := strings.NewReplacer(`"http://prometheus.monitoring:9090"}`, `"`+c.Prometheus.URL+`"}`+"\n      interval: 200ms", "calico-system", namespace)
		calico := runDaemonSet(ctx, "calico-node")
		for _, name := range []string{"Watchdog", "RebootRequired", "KuredNodeWasNotDrained", "InfoInhibitor"} {
			fire(ctx, name, nil)
		}
		// 02:00 in London, in summer.
		night := time.Date(time.Now().Year()+2, time.July, 1, 1, 0, 0, 0, time.UTC)
		clock := clocktesting.NewFakePassiveClock(night)
		col := collect(parse(here.Replace(string(text))), gates.Options{Clock: clock})

		holding := func(g Gomega, request gates.Request) string {
			policy, snapshot := col.Current()
			verdict := gates.Decide(policy, snapshot, request, clock.Now())
			var held []string
			for _, result := range verdict.Gates {
				g.Expect(result.State).NotTo(Equal(gates.Unknown), result.Evidence)
				if result.State == gates.Closed {
					held = append(held, result.Name)
				}
			}
			g.Expect(verdict.Allowed).To(Equal(held == nil))
			return strings.Join(held, " ")
		}
		expectHeldBy := func(names string) {
			GinkgoHelper()
			Eventually(func(g Gomega) {
				target, found := col.Node("worker-1")
				g.Expect(found).To(BeTrue())
				g.Expect(holding(g, gates.Request{Operation: gates.OperationCordon, User: "system:serviceaccount:kube-system:kured", Node: target})).To(Equal(names))
				g.Expect(holding(g, gates.Request{Operation: gates.OperationReboot, Node: target})).To(Equal(names))
			}).Should(Succeed())
		}
		expectHeldBy("")

		By("an alert")
		fire(ctx, "EtcdNoLeader", nil)
		expectHeldBy("alerts")
		Expect(c.Prometheus.Resolve(ctx, "EtcdNoLeader")).To(Succeed())

		By("another node's maintenance")
		kubectl(ctx, "cordon", "worker-2")
		expectHeldBy("one-at-a-time")
		kubectl(ctx, "uncordon", "worker-2")

		By("a node that is down, and the day after its return")
		Expect(c.SetReady(ctx, "cp-1", false)).To(Succeed())
		expectHeldBy("nodes one-at-a-time day-apart")
		Expect(c.SetReady(ctx, "cp-1", true)).To(Succeed())
		expectHeldBy("day-apart")
		clock.SetTime(night.Add(24*time.Hour - time.Second))
		expectHeldBy("day-apart night")
		clock.SetTime(night.Add(24 * time.Hour))
		expectHeldBy("")

		By("calico, and the end of the night")
		makeUnready(ctx, calico["worker-3"])
		expectHeldBy("calico")
		clock.SetTime(night.Add(28 * time.Hour))
		expectHeldBy("calico night")
	})
})
