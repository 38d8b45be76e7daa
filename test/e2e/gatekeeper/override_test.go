package gatekeeper_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

var _ = Describe("An override", func() {
	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
	})

	It("opens the gates for its node at once, and each use is an Event", func(ctx SpecContext) {
		web := runPod(ctx, "web", "worker-1")
		Expect(bob.cordon(ctx, "worker-1")).To(beRefused(`nodegate override worker-1 --gates shut --for 1h --reason "<why>"`))
		result := alice.Nodegate(ctx, "override", "worker-1", "--gates", "shut", "--for", "1h", "--reason", "kernel CVE")
		Expect(result.Output()).To(say("holds shut open for worker-1 until", "kubectl delete gateoverride override-"))

		Expect(alice.Nodegate(ctx, "check", "worker-1").Stdout).To(say("overridden by alice (kernel CVE)"))
		Expect(bob.drain(ctx, "worker-1").Err()).To(Succeed())
		Expect(getNode(ctx, "worker-1").Spec.Unschedulable).To(BeTrue())
		Expect(untouched(ctx, web)).To(BeFalse())
		Eventually(events(ctx, "worker-1", "OverrideUsed")).Should(ConsistOf(say("cordon by bob", `from alice: "kernel CVE"`)))
		bob.awaitGates(ctx, "worker-2", gates.Closed)
	})

	It("begins and expires by itself", func(ctx SpecContext) {
		soon := func() string { return time.Now().Add(2 * time.Second).Format(time.RFC3339) }
		created := alice.Nodegate(ctx, "override", "--all", "--from", soon(), "--for", "1h", "--reason", "brief")
		state := configMapData(ctx, "nodegate-state")
		Eventually(state).Should(HaveKeyWithValue("state", "open"))
		Expect(alice.Nodegate(ctx, "check", "--at", time.Now().Add(-30*time.Minute).Format(time.RFC3339)).ExitCode).To(Equal(2))

		name, _, _ := strings.Cut(created.Stdout, " ")
		Expect(alice.Kubectl(ctx, "patch", name, "--type=merge", "--patch", `{"spec":{"until":"`+soon()+`"}}`).Err()).To(Succeed())
		Eventually(state).Should(HaveKeyWithValue("state", "closed"))
		alice.awaitGates(ctx, "worker-1", gates.Closed)
	})

	It("loses to a freeze", func(ctx SpecContext) {
		Expect(alice.Nodegate(ctx, "override", "--all", "--for", "1d", "--reason", "hurry").Err()).To(Succeed())
		Expect(bob.Nodegate(ctx, "freeze", "--until", "2099-01-04T00:00:00Z", "--reason", "holidays").Stdout).To(say("holds all gates closed for all nodes"))
		alice.awaitGates(ctx, "worker-1", gates.Closed, "frozen by bob (holidays)", "opens at 2099-01-04T00:00:00Z")
		Expect(alice.cordon(ctx, "worker-1")).To(beRefused("kubectl delete gateoverride freeze-"))
	})

	It("bears the name of whoever last wrote its spec, whatever they claim", func(ctx SpecContext) {
		override := &v1alpha1.GateOverride{ObjectMeta: metav1.ObjectMeta{Name: "forged"}, Spec: v1alpha1.GateOverrideSpec{
			State: v1alpha1.OverrideOpen, Until: metav1.NewTime(time.Now().Add(time.Hour)), Reason: "why", Author: "bob",
		}}
		Expect(alice.Create(ctx, override)).To(Succeed())
		Expect(override.Spec.Author).To(Equal("alice"))

		override.Labels = map[string]string{"ticket": "42"}
		Expect(bob.Client.Update(ctx, override)).To(Succeed())
		Expect(override.Spec.Author).To(Equal("alice"))

		override.Spec.Until.Time = override.Spec.Until.Add(time.Hour)
		Expect(bob.Client.Update(ctx, override)).To(Succeed())
		Expect(override.Spec.Author).To(Equal("bob"))

		override.Spec.Author = "alice"
		Expect(bob.Client.Update(ctx, override)).To(Succeed())
		Expect(override.Spec.Author).To(Equal("bob"))
	})

	It("draws a warning when it is applied with names that do not exist", func(ctx SpecContext) {
		const freeze = `{apiVersion: nodegate.dev/v1alpha1, kind: GateOverride, metadata: {name: typo}, spec: {state: Closed, until: "2099-01-04T00:00:00Z", reason: why, %s}}`
		mistyped := c.Apply(ctx, fmt.Sprintf(freeze, "gates: [shot, claim], nodes: [worker-9]"))
		Expect(mistyped).To(And(HaveField("ExitCode", 0), HaveField("Stderr", say(`no gate "shot"`, `no gate "claim"`, `no node "worker-9"`))))
		Expect(c.Apply(ctx, fmt.Sprintf(freeze, "gates: [shut], nodes: [worker-1]"))).To(And(HaveField("ExitCode", 0), HaveField("Stderr", "")))
	})

	It("is not made from a mistyped command, or without the permission", func(ctx SpecContext) {
		for problem, args := range map[string][]string{
			`the policy has no gate "shot"; it has shut`: {"worker-1", "--gates=shot"},
			`"worker-9" not found`:                       {"worker-9"},
			"either name the nodes or pass --all":        {},
		} {
			result := alice.Nodegate(ctx, append([]string{"override", "--for=1h", "--reason=x"}, args...)...)
			Expect(result).To(And(HaveField("ExitCode", 1), HaveField("Stderr", say(problem))))
		}
		Expect(alice.Nodegate(ctx, "freeze", "--gates=claim", "--for=1h", "--reason=x").Stderr).To(say(`the policy has no gate "claim"`))
		Expect(patcher(ctx).Nodegate(ctx, "override", "worker-1", "--for=1h", "--reason=x").Stderr).To(say("forbidden"))
		Expect(c.Kubectl(ctx, "get", "gateoverrides", "-o", "name").Stdout).To(BeEmpty())
	})
})
